#pragma once

#include "dispatch/arguments.h"

namespace torch_ops {

// Makes the derivative of a result that stands in for stock's behave as stock's does.
Tensor with_stock_derivative(Tensor result);
std::tuple<Tensor, Tensor> with_stock_derivative(std::tuple<Tensor, Tensor> results);

}  // namespace torch_ops
