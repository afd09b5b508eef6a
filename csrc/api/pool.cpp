#include "torch_ops/pool.h"

#include "api/handles.h"

namespace torch_ops {
namespace {

using Ints = at::IntArrayRef;

// An operator that takes `Before`, then the fields of a PoolWindow, and then `After`.
template <class Result, class Before = std::tuple<>, class... After>
class WindowOperator;

template <class Result, class... Before, class... After>
class WindowOperator<Result, std::tuple<Before...>, After...> {
 public:
  explicit WindowOperator(const char* name)
      : handle_(typed_operator<Result, Before..., Ints, Ints, Ints, Ints, bool, std::string_view,
                               After...>(name)) {}

  Result call(const Tensor& input, Before... before, const PoolWindow& window,
              After... after) const {
    return handle_.call(input, before..., window.kernel_size, window.stride, window.padding,
                        window.dilation, window.ceil_mode, spelled(window.auto_pad), after...);
  }

 private:
  c10::TypedOperatorHandle<Result(const Tensor&, Before..., Ints, Ints, Ints, Ints, bool,
                                  std::string_view, After...)>
      handle_;
};

template <class... Before>
using AverageOperator =
    WindowOperator<Tensor, std::tuple<Before...>, std::optional<bool>, std::optional<int64_t>>;

}  // namespace

Tensor max_pool(const Tensor& input, const PoolWindow& window) {
  static const WindowOperator<Tensor> op("torch_ops::max_pool");
  return op.call(input, window);
}

TwoTensors max_pool_with_indices(const Tensor& input, const PoolWindow& window) {
  static const WindowOperator<TwoTensors> op("torch_ops::max_pool_with_indices");
  return op.call(input, window);
}

Tensor min_pool(const Tensor& input, const PoolWindow& window) {
  static const WindowOperator<Tensor> op("torch_ops::min_pool");
  return op.call(input, window);
}

TwoTensors min_pool_with_indices(const Tensor& input, const PoolWindow& window) {
  static const WindowOperator<TwoTensors> op("torch_ops::min_pool_with_indices");
  return op.call(input, window);
}

Tensor depthwise_max_pool(const Tensor& input, int64_t kernel_size, int64_t dim) {
  static const auto op = typed_operator<Tensor, int64_t, int64_t>("torch_ops::depthwise_max_pool");
  return op.call(input, kernel_size, dim);
}

Tensor max_pool_grad(const Tensor& grad, const Tensor& indices, const Tensor& input) {
  static const auto op =
      typed_operator<Tensor, const Tensor&, const Tensor&>("torch_ops::max_pool_grad");
  return op.call(grad, indices, input);
}

Tensor max_pool_grad_grad(const Tensor& grad, const Tensor& indices) {
  static const auto op = typed_operator<Tensor, const Tensor&>("torch_ops::max_pool_grad_grad");
  return op.call(grad, indices);
}

Tensor avg_pool(const Tensor& input, const PoolWindow& window, const PoolDivisor& divisor) {
  static const AverageOperator<> op("torch_ops::avg_pool");
  return op.call(input, window, divisor.count_include_pad, divisor.divisor_override);
}

Tensor quantized_avg_pool(const Tensor& input, Quantization of_input, Quantization of_output,
                          const PoolWindow& window, const PoolDivisor& divisor) {
  static const AverageOperator<double, int64_t, double, int64_t> op(
      "torch_ops::quantized_avg_pool");
  return op.call(input, of_input.scale, of_input.zero_point, of_output.scale, of_output.zero_point,
                 window, divisor.count_include_pad, divisor.divisor_override);
}

Tensor lp_pool(const Tensor& input, double p, const PoolWindow& window) {
  static const WindowOperator<Tensor, std::tuple<double>> op("torch_ops::lp_pool");
  return op.call(input, p, window);
}

Tensor adaptive_avg_pool(const Tensor& input, Ints output_size) {
  static const auto op = typed_operator<Tensor, Ints>("torch_ops::adaptive_avg_pool");
  return op.call(input, output_size);
}

Tensor adaptive_max_pool(const Tensor& input, Ints output_size) {
  static const auto op = typed_operator<Tensor, Ints>("torch_ops::adaptive_max_pool");
  return op.call(input, output_size);
}

TwoTensors adaptive_max_pool_with_indices(const Tensor& input, Ints output_size) {
  static const auto op =
      typed_operator<TwoTensors, Ints>("torch_ops::adaptive_max_pool_with_indices");
  return op.call(input, output_size);
}

Tensor max_unpool(const Tensor& input, const Tensor& indices, Ints output_size) {
  static const auto op = typed_operator<Tensor, const Tensor&, Ints>("torch_ops::max_unpool");
  return op.call(input, indices, output_size);
}

}  // namespace torch_ops
