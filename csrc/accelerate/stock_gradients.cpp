// The stand-ins' derivatives, also in stock's operators: a gradient's subclass may know no others.
#include "accelerate/stock_gradients.h"

#include <ATen/ops/_adaptive_avg_pool2d.h>
#include <ATen/ops/_adaptive_avg_pool2d_backward.h>
#include <ATen/ops/_adaptive_avg_pool3d.h>
#include <ATen/ops/_adaptive_avg_pool3d_backward.h>
#include <ATen/ops/adaptive_max_pool2d_backward.h>
#include <ATen/ops/adaptive_max_pool3d_backward.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool2d_backward.h>
#include <ATen/ops/avg_pool3d.h>
#include <ATen/ops/avg_pool3d_backward.h>
#include <ATen/ops/index_select_backward.h>
#include <ATen/ops/max_pool2d_with_indices_backward.h>
#include <ATen/ops/max_pool3d_with_indices_backward.h>

#include "accelerate/switch.h"
#include "autograd/adjoint_node.h"
#include "ops/pool/pooling.h"

namespace torch_ops {
namespace {

Tensor of_index_select(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  const int64_t axis = arguments.integer("axis");
  at::DimVector shape(grad.sizes());
  shape[axis] = arguments.integers("axis_sizes")[0];
  return at::index_select_backward(grad, shape, axis, arguments.tensor("indices"));
}

// `input` has only the shape and the layout of the pool's.
Tensor of_average(Arguments& arguments, const Tensor& input, bool is_3d) {
  const Tensor& grad = arguments.data();
  if (is_adaptive(arguments))
    return (is_3d ? at::_adaptive_avg_pool3d_backward : at::_adaptive_avg_pool2d_backward)(grad,
                                                                                           input);
  return (is_3d ? at::avg_pool3d_backward : at::avg_pool2d_backward)(
      grad, input, arguments.integers("kernel_size"), arguments.integers("stride"),
      arguments.integers("padding"), arguments.flag("ceil_mode"),
      arguments.flag("count_include_pad"), arguments["divisor_override"].toOptional<int64_t>());
}

Tensor indices_of(Arguments& arguments, c10::ArrayRef<Named> given = {}) {
  const char* name = is_adaptive(arguments) ? "_adaptive_window_indices" : "_window_indices";
  return arguments.forward(find_operator(name), arguments.tensor("offsets"), given)[0];
}

Tensor of_maximum(Arguments& arguments, const Tensor& input, size_t rank) {
  const Tensor& grad = arguments.data();
  const Tensor indices = indices_of(arguments);
  if (is_adaptive(arguments)) {
    return (rank == 3 ? at::adaptive_max_pool3d_backward : at::adaptive_max_pool2d_backward)(
        grad, input, indices);
  }
  // Stock pools a line as an image of one row.
  const auto image = [&](const Tensor& tensor) {
    return rank == 1 ? tensor.unsqueeze(-2) : tensor;
  };
  const auto list = [&](const char* name, int64_t of_rows) {
    at::DimVector values = arguments.integers(name);
    if (rank == 1) values.insert(values.begin(), of_rows);
    return values;
  };
  const Tensor result =
      (rank == 3 ? at::max_pool3d_with_indices_backward : at::max_pool2d_with_indices_backward)(
          image(grad), image(input), list("kernel_size", 1), list("stride", 1), list("padding", 0),
          list("dilation", 1), arguments.flag("ceil_mode"), image(indices));
  return rank == 1 ? result.squeeze(-2) : result;
}

// The maps themselves, which a second derivative applies.
Tensor stock_map(Arguments& arguments) {
  const Tensor& x = arguments.data();
  if (arguments.find("indices") != nullptr)
    return x.index_select(arguments.integer("axis"), arguments.tensor("indices"));
  const at::DimVector window =
      arguments.integers(is_adaptive(arguments) ? "output_size" : "kernel_size");
  if (arguments.find("offsets") != nullptr) {
    const Tensor indices = indices_of(arguments, describe_pooled_input(arguments));
    const int64_t first = -std::ssize(window);
    return x.flatten(first).gather(-1, indices.flatten(first)).view(indices.sizes());
  }
  const bool is_3d = window.size() == 3;
  if (is_adaptive(arguments))
    return (is_3d ? at::_ops::_adaptive_avg_pool3d::call : at::_ops::_adaptive_avg_pool2d::call)(
        x, arguments.sizes("output_size"));
  return (is_3d ? at::avg_pool3d : at::avg_pool2d)(
      x, window, arguments.integers("stride"), arguments.integers("padding"),
      arguments.flag("ceil_mode"), arguments.flag("count_include_pad"),
      arguments["divisor_override"].toOptional<int64_t>());
}

Tensor in_stock_operators(Arguments& arguments) {
  if (arguments.find("axis_sizes") != nullptr) return of_index_select(arguments);
  if (arguments.find("input_size") == nullptr) return stock_map(arguments);
  const Tensor& grad = arguments.data();
  const Sizes spatial = arguments.sizes("input_size");
  Sizes shape(grad.sym_sizes().slice(0, grad.dim() - spatial.size()));
  shape.append(spatial);
  const Tensor input = allocate(grad, shape, grad.scalar_type(), arguments.flag("channels_last"));
  return arguments.find("offsets") != nullptr ? of_maximum(arguments, input, spatial.size())
                                              : of_average(arguments, input, spatial.size() == 3);
}

Tensor stand_in_backward(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  if (grad.key_set().has(c10::DispatchKey::Python)) return in_stock_operators(arguments);
  Tensor result = arguments.forward(arguments.handle(), grad)[0];
  change_backward(result, {stand_in_backward});
  if (grad.is_cpu()) end_backward_step();
  return result;
}

}  // namespace

Tensor with_stock_derivative(Tensor result, bool is_pool) {
  change_backward(result, {stand_in_backward, /*stays_in_graph=*/is_pool});
  return result;
}

std::tuple<Tensor, Tensor> with_stock_derivative(std::tuple<Tensor, Tensor> results) {
  with_stock_derivative(std::get<0>(results));
  return results;
}

}  // namespace torch_ops
