// The one autograd node. A torch::autograd::Function would be less code, but it cannot do forward
// mode or run under torch.func.
#pragma once

#include "dispatch/arguments.h"

namespace torch_ops {

// Makes the gradient of `input` be the result of `adjoint`. `arguments` is its stack, whose data
// will be replaced by the gradient of `output`.
void attach_adjoint(const Tensor& input, const Tensor& output, std::string name,
                    const c10::OperatorHandle& adjoint, Stack arguments);

// If `output` has just been given an adjoint, that becomes like stock's. A gradient that is a
// tensor subclass goes to `stock_adjoint`. Under create_graph, the gradient of a pool's input has a
// derivative of zero with respect to that input, instead of having none.
void imitate_stock(const Tensor& output, Tensor (*stock_adjoint)(Arguments&));

}  // namespace torch_ops
