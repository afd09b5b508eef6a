#pragma once

#include "dispatch/checks.h"

namespace torch_ops {

// Tracers, modes, transforms, subclasses and lazy views all add a key to these.
inline constexpr c10::DispatchKeySet kPlainKeys =
    c10::DispatchKeySet{c10::DispatchKey::CPU, c10::DispatchKey::CUDA} | c10::default_included_set |
    c10::autograd_dispatch_keyset | c10::autocast_dispatch_keyset;

C10_ALWAYS_INLINE bool is_plain(const Tensor& tensor) {
  return kPlainKeys.isSupersetOf(tensor.key_set()) && (tensor.is_cpu() || tensor.is_cuda());
}

// Whether the dispatcher would take an operator on this tensor straight to its device's kernel.
inline bool goes_straight_to_kernel(const Tensor& tensor) {
  return is_plain(tensor) &&
         kPlainKeys.isSupersetOf(c10::impl::tls_local_dispatch_key_set().included_);
}

}  // namespace torch_ops
