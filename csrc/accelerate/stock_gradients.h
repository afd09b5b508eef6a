#pragma once

#include "dispatch/arguments.h"

namespace torch_ops {

// Makes the derivative of a result that stands in for stock's behave as stock's does. A pool's
// gradient stays in the graph of its input, although it does not depend on it.
Tensor with_stock_derivative(Tensor result, bool is_pool = true);
std::tuple<Tensor, Tensor> with_stock_derivative(std::tuple<Tensor, Tensor> results);

}  // namespace torch_ops
