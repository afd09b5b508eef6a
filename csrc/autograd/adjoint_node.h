// The one autograd node. A torch::autograd::Function would be less code, but it cannot do forward
// mode or run under torch.func.
#pragma once

#include "dispatch/arguments.h"

namespace torch_ops {

// Makes the gradient of `input` be the result of `adjoint`. `arguments` is its stack, whose data
// will be replaced by the gradient of `output`.
void attach_adjoint(const Tensor& input, const Tensor& output, std::string name,
                    const c10::OperatorHandle& adjoint, Stack arguments);

}  // namespace torch_ops
