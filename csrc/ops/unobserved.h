#pragma once

#include "dispatch/checks.h"

namespace torch_ops {

// Whether the dispatcher would take an operator on this tensor straight to the CPU's or the GPU's
// kernel. Tracers, modes, transforms, subclasses and lazy views all add a key.
inline bool goes_straight_to_kernel(const Tensor& tensor) {
  constexpr c10::DispatchKeySet kHarmless =
      c10::DispatchKeySet{c10::DispatchKey::CPU, c10::DispatchKey::CUDA} |
      c10::default_included_set | c10::autograd_dispatch_keyset | c10::autocast_dispatch_keyset;
  return (tensor.is_cpu() || tensor.is_cuda()) &&
         kHarmless.isSupersetOf(tensor.key_set() |
                                c10::impl::tls_local_dispatch_key_set().included_);
}

}  // namespace torch_ops
