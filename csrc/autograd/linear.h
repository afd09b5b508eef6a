// Every derivative in the library. Each differentiable operator is linear in its data, or
// is once it has chosen where to read. So forward mode is the map applied to the tangent, and
// backward is its adjoint applied to the gradient. Both are operators that go through the
// dispatcher and have these same rules, which gives every higher order. The general way to take
// an Lp norm is the exception: its record names both of its derivatives.
#pragma once

#include <torch/library.h>

#include "dispatch/record.h"

namespace torch_ops {

inline const Tensor& tangent_of(const Tensor& input) {
  return input._fw_grad(/*level=*/0);
}

inline bool wants_gradient(const Tensor& input) {
  return c10::GradMode::is_enabled() && input.requires_grad();
}

// In either mode.
bool wants_derivative(const Tensor& input);

// Gives the operator the derivative that its record names. All the records have been defined.
void register_derivative(torch::Library& library, const Record& record,
                         std::span<const Record> records);

}  // namespace torch_ops
