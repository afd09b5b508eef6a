#include "ops/index/shortcut.h"

#include "autograd/linear.h"
#include "ops/index/moves.h"
#include "ops/layout.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

// Whether the dispatcher would take an operator on this tensor straight to the CPU's or the GPU's
// kernel. Tracers, modes, transforms, subclasses and lazy views all add a key.
bool goes_straight_to_kernel(const Tensor& tensor) {
  constexpr c10::DispatchKeySet kHarmless =
      c10::DispatchKeySet{c10::DispatchKey::CPU, c10::DispatchKey::CUDA} |
      c10::default_included_set | c10::autograd_dispatch_keyset | c10::autocast_dispatch_keyset;
  return (tensor.is_cpu() || tensor.is_cuda()) &&
         kHarmless.isSupersetOf(tensor.key_set() |
                                c10::impl::tls_local_dispatch_key_set().included_);
}

}  // namespace

std::optional<Tensor> gather_while_checking(const Indexing& indexing, const Tensor& params,
                                            c10::SymIntArrayRef result_shape) {
  // A derivative keeps the check's copy of the indices, which leaves the caller free to reuse them.
  if (!goes_straight_to_kernel(params) || !goes_straight_to_kernel(indexing.indices) ||
      wants_derivative(params)) {
    return {};
  }
  Tensor result = allocate(params, result_shape, params.scalar_type());
  if (needs_kernel(result) &&
      gather_into(result, indexing.for_kernels(), params, /*checks=*/true)) {
    return result;
  }
  return {};
}

}  // namespace torch_ops
