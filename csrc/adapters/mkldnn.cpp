// Tensors in mkldnn's opaque layout. They have no data pointer, so they go through dense copies.
#include "adapters/adapters.h"

namespace torch_ops {
namespace {

// Only the first result is data. Saved offsets stay dense.
Results through_dense(Arguments& arguments) {
  Stack stack = arguments.passed_to(arguments.handle(), arguments.data());
  for (IValue& value : stack) {
    if (value.isTensor() && value.toTensor().is_mkldnn()) value = value.toTensor().to_dense();
  }
  Results results = call(arguments.handle(), std::move(stack));
  results[0] = results[0].to_mkldnn();
  return results;
}

Results refuse_mkldnn(Arguments& arguments) {
  TORCH_CHECK_TYPE(false, arguments.op(), kNoMkldnn);
}

}  // namespace

void register_mkldnn(torch::Library& library, const Record& record) {
  if (record.is_composite()) return;
  implement(library, record, record.takes_mkldnn ? through_dense : refuse_mkldnn,
            {c10::DispatchKey::MkldnnCPU});
}

}  // namespace torch_ops
