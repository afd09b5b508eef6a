// The one autograd node. A torch::autograd::Function would be less code, but it cannot do forward
// mode or run under torch.func.
#pragma once

#include "dispatch/arguments.h"

namespace torch_ops {

// The call that will give `input` its gradient.
struct AdjointCall {
  Tensor input;
  c10::OperatorHandle op;
  Stack arguments;
  size_t gradient_position;  // of the argument that the output's gradient will replace
};

// Gives `output` a node with an edge for each call. The node saves only what those calls take.
void attach_adjoints(const Tensor& output, std::string name, std::vector<AdjointCall> calls);

// For a node of one adjoint, which takes the gradient as its data.
struct Backward {
  Tensor (*run)(Arguments&) = nullptr;  // in place of a call of the adjoint, with its arguments
  // Under create_graph, whether the input's gradient has a derivative of zero with respect to that
  // input, instead of having none.
  bool stays_in_graph = false;
};

// Does nothing unless `output` has just been given an adjoint.
void change_backward(const Tensor& output, Backward backward);

}  // namespace torch_ops
