// The derivatives of the operators on edges that are not just another of those operators.
#pragma once

#include "dispatch/arguments.h"

namespace torch_ops {

// It is sparse if that was asked for.
Results run_params_gradient(Arguments& arguments);

// A softmax gate is exp(gate_params * gate_weights - gate_results). So its derivative by either of
// the first two is the gate itself, times the other. That is the same sum with other params and
// weights, whichever of the three operators it is. The other gates are constant.
Results run_gate_params_gradient(Arguments& arguments);
Results run_gate_weights_gradient(Arguments& arguments);
Tensor along_gate_params(Arguments& arguments, const Tensor& tangent);
Tensor along_gate_weights(Arguments& arguments, const Tensor& tangent);

}  // namespace torch_ops
