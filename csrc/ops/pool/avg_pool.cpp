// Average pooling, of floats and of 8-bit codes.
#include <cfloat>
#include <cmath>

#include "ops/dtypes.h"
#include "ops/pool/pooling.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

Results run_avg_pool(Arguments& arguments) {
  const Tensor& input = arguments.data();
  Window window(arguments);
  window.read_divisor(arguments);
  const auto pooling = Pooling::of_input(window, input);

  const Tensor output = pooling.new_output(input, input.scalar_type());
  if (needs_kernel(output)) {
    kernels_for(input).avg_pool(pooling.geometry(), element_of(input),
                                pooling.dense(input).const_data_ptr(), output.mutable_data_ptr());
  }
  return {output};
}

Results run_avg_pool_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  Window window(arguments);
  window.read_divisor(arguments);
  const auto pooling = Pooling::of_output(window, "grad", grad, arguments);

  const Tensor grad_input = pooling.new_grad_input(grad);
  if (needs_kernel(grad)) {
    kernels_for(grad).avg_pool_adjoint(pooling.geometry(), element_of(grad),
                                       pooling.dense(grad).const_data_ptr(),
                                       grad_input.mutable_data_ptr());
  }
  return {grad_input};
}

// A scale is used as a float32.
std::pair<float, int32_t> read_quantization(Arguments& arguments, std::string_view scale_name,
                                            std::string_view zero_point_name) {
  const double scale = arguments[scale_name].toDouble();
  const int64_t zero_point = arguments.integer(zero_point_name);
  const int64_t lowest = arguments.data().scalar_type() == at::kChar ? INT8_MIN : 0;
  CHECK_ARGUMENT(arguments.op(), scale >= FLT_MIN && scale <= FLT_MAX, scale_name,
                 " must be positive and finite in float32, but got ", scale);
  CHECK_ARGUMENT(arguments.op(), zero_point >= lowest && zero_point <= lowest + UINT8_MAX,
                 zero_point_name, " must be from ", lowest, " to ", lowest + UINT8_MAX,
                 ", but got ", zero_point);
  return {static_cast<float>(scale), static_cast<int32_t>(zero_point)};
}

Results run_quantized_avg_pool(Arguments& arguments) {
  const Tensor& input = arguments.data();
  const auto [scale, zero_point] = read_quantization(arguments, "scale", "zero_point");
  const auto [output_scale, output_zero_point] =
      read_quantization(arguments, "output_scale", "output_zero_point");
  const Requantization rule{scale / output_scale, zero_point, output_zero_point};
  CHECK_ARGUMENT(arguments.op(), std::isfinite(rule.scale_ratio), "scale ", scale,
                 " over output_scale ", output_scale, " overflows float32");
  Window window(arguments);
  window.read_divisor(arguments);
  const auto pooling = Pooling::of_input(window, input);

  const Tensor output = pooling.new_output(input, input.scalar_type());
  if (needs_kernel(output)) {
    kernels_for(input).quantized_avg_pool(pooling.geometry(), rule, element_of(input),
                                          pooling.dense(input).const_data_ptr(),
                                          output.mutable_data_ptr());
  }
  return {output};
}

constexpr Dtypes kAveragedDtypes{
    kFloats.holds,
    "the dtype must be float16, bfloat16, float32 or float64 (quantized_avg_pool averages uint8 "
    "and int8)"};

constexpr Dtypes kCodeDtypes{
    [](at::ScalarType dtype) { return dtype == at::kByte || dtype == at::kChar; },
    "the dtype must be uint8 or int8"};

}  // namespace

Records avg_pool_records() {
  const std::string average = c10::str(kWindowSchema, ", ", kDivisorSchema);
  const std::string adaptive = kAdaptiveSchema;
  const std::string scales =
      "float scale, int zero_point, float output_scale, int output_zero_point, ";
  return {
      {.schema = "avg_pool(Tensor input, " + average + ") -> Tensor",
       .run = run_avg_pool,
       .dtypes = kAveragedDtypes,
       .split = Split::planes,
       .derivative = linear_in("input", "_avg_pool_adjoint", describe_pooled_input),
       .layout_of = "input",
       .quantized = Quantized::averaging,
       .takes_mkldnn = true},
      {.schema =
           "_avg_pool_adjoint(Tensor grad, " + with_input_description(average) + ") -> Tensor",
       .run = run_avg_pool_adjoint,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = linear_in("grad", "avg_pool"),
       .layout_of = "channels_last",
       .takes_mkldnn = true},
      {.schema = "quantized_avg_pool(Tensor input, " + scales + average + ") -> Tensor",
       .run = run_quantized_avg_pool,
       .dtypes = kCodeDtypes,
       .split = Split::planes,
       .derivative = NotDifferentiable{},
       .layout_of = "input"},
      {.schema = "adaptive_avg_pool(Tensor input, " + adaptive + ") -> Tensor",
       .run = run_avg_pool,
       .dtypes = kAveragedDtypes,
       .split = Split::planes,
       .derivative = linear_in("input", "_adaptive_avg_pool_adjoint", describe_pooled_input),
       .layout_of = "input",
       .quantized = Quantized::averaging,
       .takes_mkldnn = true},
      {.schema = "_adaptive_avg_pool_adjoint(Tensor grad, " + with_input_description(adaptive) +
                 ") -> Tensor",
       .run = run_avg_pool_adjoint,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = linear_in("grad", "adaptive_avg_pool"),
       .layout_of = "channels_last",
       .takes_mkldnn = true},
      {.schema = "_quantized_adaptive_avg_pool(Tensor input, " + scales + adaptive + ") -> Tensor",
       .run = run_quantized_avg_pool,
       .dtypes = kCodeDtypes,
       .split = Split::planes,
       .derivative = NotDifferentiable{},
       .layout_of = "input",
       .known_as = "adaptive_avg_pool"},
  };
}

}  // namespace torch_ops
