// The one autograd node. A torch::autograd::Function would be less code, but it cannot do forward
// mode or run under torch.func.
#pragma once

#include "dispatch/boxed.h"

namespace torch_ops {

// Makes the gradient of `input` be `adjoint(gradient of output, arguments...)`.
void attach_adjoint(const Tensor& input, const Tensor& output, std::string name,
                    const c10::OperatorHandle& adjoint, Stack arguments);

}  // namespace torch_ops
