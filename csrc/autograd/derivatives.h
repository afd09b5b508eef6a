// Every derivative in the library. Nearly all operators are linear in each differentiable argument,
// or are once they have chosen where to read. So forward mode applies the operator to each tangent,
// and the backward pass applies each argument's adjoint to the gradient. Adjoints are operators
// with these same rules, which gives every higher order.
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
