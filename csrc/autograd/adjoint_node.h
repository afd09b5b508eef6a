// The one autograd node. A torch::autograd::Function would be less code, but it cannot do forward
// mode or run under torch.func.
#pragma once

#include "dispatch/arguments.h"

namespace torch_ops {

// Makes the gradient of `input` be the result of `adjoint`. `arguments` is its stack, whose data
// will be replaced by the gradient of `output`.
void attach_adjoint(const Tensor& input, const Tensor& output, std::string name,
                    const c10::OperatorHandle& adjoint, Stack arguments);

struct Backward {
  Tensor (*run)(Arguments&) = nullptr;  // in place of a call of the adjoint, with its arguments
  // Under create_graph, whether the input's gradient has a derivative of zero with respect to that
  // input, instead of having none.
  bool stays_in_graph = false;
};

// Does nothing unless `output` has just been given an adjoint.
void change_backward(const Tensor& output, Backward backward);

}  // namespace torch_ops
