// Tensors in mkldnn's opaque layout. They have no data pointer, so they go through dense copies.
#include "dispatch/boxed.h"

namespace torch_ops {
namespace {

// Only the first result is data. Saved offsets stay dense.
Results through_dense(Arguments& arguments) {
  Stack stack = arguments.values().vec();
  for (IValue& value : stack) {
    if (value.isTensor() && value.toTensor().is_mkldnn()) value = value.toTensor().to_dense();
  }
  Results results = call(find_operator(arguments.op()), std::move(stack));
  results[0] = results[0].to_mkldnn();
  return results;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_ops, m) {
  for (const char* op : {"max_pool", "_max_pool_with_offsets", "_window_select",
                         "_window_select_adjoint", "avg_pool", "_avg_pool_adjoint"}) {
    implement(m, op, through_dense, {c10::DispatchKey::MkldnnCPU});
  }
}

}  // namespace torch_ops
