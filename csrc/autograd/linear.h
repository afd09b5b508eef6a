// Every derivative in the library. Each differentiable operator is linear in its first argument, or
// is once it has chosen where to read. So forward mode is the map applied to the tangent, and
// backward is its adjoint applied to the gradient. Both are operators that go through the
// dispatcher and have these same rules, which gives every higher order.
#pragma once

#include "dispatch/boxed.h"

namespace torch_ops {

// The adjoint takes the gradient, the rest of the map's arguments, and then whatever
// `describe_input` makes of the map's arguments: facts about the input that a gradient lacks.
struct LinearMap {
  const char* map;
  const char* adjoint;
  Stack (*describe_input)(c10::ArrayRef<IValue> arguments);
};

// Gives the map its derivatives. For an adjoint that is composite, and so has its own.
void register_linear(torch::Library& library, const LinearMap& linear);

// Gives the map and its adjoint their derivatives.
void register_adjoint_pair(torch::Library& library, const LinearMap& linear);

// For `op(x, rest...)` that picks elements of x. `recording` returns that result and the choices
// made, such that the result is `select.map(x, choices, rest...)`. It stands in for `op` only when
// a derivative is wanted.
void register_selection(torch::Library& library, const char* op, const char* recording,
                        const LinearMap& select);

// For operators on integers.
void register_not_differentiable(torch::Library& library, const char* op);

}  // namespace torch_ops
