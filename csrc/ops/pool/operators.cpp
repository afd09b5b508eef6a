// Max, average and depthwise pooling: schemas, implementations and derivatives.
#include <cfloat>
#include <cmath>
#include <numeric>

#include "autograd/linear.h"
#include "ops/dense.h"
#include "ops/pool/window.h"
#include "ops/untracked.h"

namespace torch_ops {
namespace {

// Both ends of one pooling call, whichever way the data flows.
struct Pooling {
  const Window& window;
  Sizes input_shape;
  Sizes output_shape;
  bool channels_last;

  static Pooling of_input(const Window& window, const Tensor& input) {
    const auto shape = input.sym_sizes();
    return {window, Sizes(shape), window.output_shape(shape), window.reads_channels_last(input)};
  }

  // Reads the arguments that with_input_description() adds.
  static Pooling of_output(const Window& window, std::string_view name, const Tensor& output,
                           Arguments& arguments) {
    Sizes input_shape = window.input_shape(name, output, arguments.sizes());
    const bool channels_last = arguments.flag() && output.dim() == window.rank() + 2;
    return {window, std::move(input_shape), Sizes(output.sym_sizes()), channels_last};
  }

  PoolGeometry literal_geometry() const {
    return window.geometry(input_shape, output_shape, channels_last);
  }

  PoolGeometry geometry() const { return simplified(literal_geometry()); }

  Tensor new_output(const Tensor& like, at::ScalarType dtype) const {
    return allocate(like, output_shape, dtype, channels_last);
  }

  Tensor new_input(const Tensor& like) const {
    return allocate(like, input_shape, like.scalar_type(), channels_last);
  }

  Tensor dense(const Tensor& tensor) const { return densify(tensor, channels_last); }

  void check_offsets(std::string_view op, const Tensor& offsets) const {
    TORCH_CHECK_TYPE(offsets.scalar_type() == window.offset_dtype(), op, ": offsets must be ",
                     name_of(window.offset_dtype()), " for this kernel_size, but are ",
                     name_of(offsets.scalar_type()));
    check_shape(op, "offsets", offsets, output_shape);
  }
};

// Adds what an adjoint cannot infer, apart from the batch and channel sizes, so that it works on
// shards. Nothing is keyword-only, because DTensor in PyTorch 2.11 cannot hash such a list.
std::string with_input_description(std::string schema) {
  return schema.erase(schema.find("*, "), 3) + ", SymInt[] input_size=[], bool channels_last=False";
}

template <size_t kKernelSizeArgument>
Stack describe_input(c10::ArrayRef<IValue> arguments) {
  const Tensor& input = arguments[0].toTensor();
  const auto rank = static_cast<int64_t>(arguments[kKernelSizeArgument].toListRef().size());
  return {input.sym_sizes().slice(input.dim() - rank),
          input.dim() == rank + 2 && is_channels_last(input)};
}

Element ordered_element(std::string_view op, const Tensor& input) {
  const auto element = element_of(input.scalar_type());
  TORCH_CHECK_TYPE(element, op,
                   ": the dtype must be float16, bfloat16, float32, float64, a signed ",
                   "integer, uint8 or bool, but is ", name_of(input.scalar_type()));
  return *element;
}

Element float_element(std::string_view op, const Tensor& input) {
  const auto element = element_of(input.scalar_type());
  TORCH_CHECK_TYPE(element && input.is_floating_point(), op, ": the dtype must be float16, ",
                   "bfloat16, float32 or float64, but is ", name_of(input.scalar_type()));
  return *element;
}

template <bool kWithOffsets>
Results max_pool(Arguments& call) {
  // Users reach the offset-saving form by calling max_pool on a tensor that needs a gradient.
  Arguments arguments("max_pool", call.values());
  const Tensor& input = arguments.tensor();
  const Window window(arguments);
  const Element element = ordered_element(arguments.op(), input);
  const auto pooling = Pooling::of_input(window, input);

  Results results{pooling.new_output(input, input.scalar_type())};
  if (kWithOffsets) results.push_back(pooling.new_output(input, window.offset_dtype()));
  if (needs_kernel(results[0])) {
    kernels_for(input).max_pool(pooling.geometry(), element, pooling.dense(input).const_data_ptr(),
                                results[0].mutable_data_ptr(),
                                kWithOffsets ? results[1].mutable_data_ptr() : nullptr);
  }
  return results;
}

Results window_select(Arguments& arguments) {
  const Tensor& input = arguments.tensor();
  const Tensor& offsets = arguments.tensor();
  const Window window(arguments);
  const Element element = float_element(arguments.op(), input);
  const auto pooling = Pooling::of_input(window, input);
  pooling.check_offsets(arguments.op(), offsets);

  const Tensor output = pooling.new_output(input, input.scalar_type());
  if (needs_kernel(output)) {
    kernels_for(input).window_select(
        pooling.geometry(), element, pooling.dense(input).const_data_ptr(),
        pooling.dense(offsets).const_data_ptr(), output.mutable_data_ptr());
  }
  return {output};
}

Results window_select_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.tensor();
  const Tensor& offsets = arguments.tensor();
  const Window window(arguments);
  const Element element = float_element(arguments.op(), grad);
  const auto pooling = Pooling::of_output(window, "grad", grad, arguments);
  pooling.check_offsets(arguments.op(), offsets);

  const Tensor grad_input = pooling.new_input(grad);
  if (needs_kernel(grad_input)) {
    kernels_for(grad).window_select_adjoint(
        pooling.geometry(), element, pooling.dense(grad).const_data_ptr(),
        pooling.dense(offsets).const_data_ptr(), grad_input.mutable_data_ptr());
  }
  return {grad_input};
}

Results window_indices(Arguments& arguments) {
  const Tensor& offsets = arguments.tensor();
  const Window window(arguments);
  const auto pooling = Pooling::of_output(window, "offsets", offsets, arguments);
  pooling.check_offsets(arguments.op(), offsets);

  const Tensor indices = pooling.new_output(offsets, at::kLong);
  if (needs_kernel(indices)) {
    kernels_for(offsets).window_indices(pooling.literal_geometry(),
                                        pooling.dense(offsets).const_data_ptr(),
                                        indices.mutable_data_ptr<int64_t>());
  }
  return {indices};
}

Results max_pool_with_indices(Arguments& arguments) {
  static const auto with_offsets = find_operator("_max_pool_with_offsets");
  static const auto to_indices = find_operator("_window_indices");
  // Checked here as well, so that an error names this operator.
  const Tensor& input = arguments.tensor();
  Window(arguments).output_shape(input.sym_sizes());
  ordered_element(arguments.op(), input);

  const auto values = arguments.values();
  Results results = call(with_offsets, values.vec());
  results[1] =
      call(to_indices, joined({{results[1]}, values.slice(1), describe_input<1>(values)}))[0];
  return results;
}

// A 2-D max pool of the input seen, in memory order, as (batch, before, size, after).
// The batch axis stays apart so that it can be sharded.
Results depthwise_max_pool(Arguments& arguments) {
  static const auto pool = find_operator("max_pool");
  const std::string_view op = arguments.op();
  const Tensor& input = arguments.tensor();
  const int64_t group = arguments.integer();
  const int64_t given_dim = arguments.integer();
  const int64_t rank = input.dim();
  ordered_element(op, input);
  CHECK_ARGUMENT(op, given_dim >= -rank && given_dim < rank, "dim ", given_dim,
                 " is out of range for an input of shape ", input.sym_sizes());
  const int64_t dim = given_dim < 0 ? given_dim + rank : given_dim;
  CHECK_ARGUMENT(op, group >= 1 && group <= kMaxWindowCells, "kernel_size must be from 1 to ",
                 kMaxWindowCells, ", but got ", group);
  CHECK_ARGUMENT(op, (input.sym_size(dim) % group).sym_eq(0), "kernel_size ", group,
                 " must divide the size of dim ", given_dim, ", which is ", input.sym_size(dim));

  const bool channels_last = is_channels_last(input);
  const Tensor ordered = (channels_last ? input.movedim(1, -1) : input).contiguous();
  const int64_t axis = !channels_last || dim == 0 ? dim : dim == 1 ? rank - 1 : dim - 1;
  Sizes shape(ordered.sym_sizes());
  const auto product = [](auto first, auto last) {
    return std::accumulate(first, last, SymInt(1), std::multiplies<>());
  };
  const auto grouped = shape.begin() + axis;
  const auto unbatched = shape.begin() + std::min<int64_t>(axis, 1);
  const Tensor planes =
      ordered.reshape_symint({product(shape.begin(), unbatched), product(unbatched, grouped),
                              *grouped, product(grouped + 1, shape.end())});

  // The groups divide evenly, so "same" pads nothing; unlike "valid", it accepts a size of 0.
  const std::vector<int64_t> none;
  const Tensor pooled =
      call(pool, {planes, std::vector<int64_t>{group, 1}, none, none, none, false, "same"})[0];
  shape[axis] = shape[axis] / group;
  const Tensor result = pooled.reshape_symint(shape);
  return {untracked(channels_last ? result.movedim(-1, 1) : result)};
}

Results avg_pool(Arguments& arguments) {
  const Tensor& input = arguments.tensor();
  Window window(arguments);
  window.read_divisor(arguments);
  const Element element = float_element(arguments.op(), input);
  const auto pooling = Pooling::of_input(window, input);

  const Tensor output = pooling.new_output(input, input.scalar_type());
  if (needs_kernel(output)) {
    kernels_for(input).avg_pool(pooling.geometry(), element, pooling.dense(input).const_data_ptr(),
                                output.mutable_data_ptr());
  }
  return {output};
}

Results avg_pool_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.tensor();
  Window window(arguments);
  window.read_divisor(arguments);
  const Element element = float_element(arguments.op(), grad);
  const auto pooling = Pooling::of_output(window, "grad", grad, arguments);

  const Tensor grad_input = pooling.new_input(grad);
  if (needs_kernel(grad_input)) {
    kernels_for(grad).avg_pool_adjoint(pooling.geometry(), element,
                                       pooling.dense(grad).const_data_ptr(),
                                       grad_input.mutable_data_ptr());
  }
  return {grad_input};
}

// Reads a scale and a zero point. The scale is used as a float32.
std::pair<float, int32_t> read_quantization(Arguments& arguments, std::string_view prefix,
                                            Element element) {
  const double scale = arguments.next().toDouble();
  const int64_t zero_point = arguments.integer();
  const int64_t lowest = element == Element::int8 ? INT8_MIN : 0;
  CHECK_ARGUMENT(arguments.op(), scale >= FLT_MIN && scale <= FLT_MAX, prefix,
                 "scale must be positive and finite in float32, but got ", scale);
  CHECK_ARGUMENT(arguments.op(), zero_point >= lowest && zero_point <= lowest + UINT8_MAX, prefix,
                 "zero_point must be from ", lowest, " to ", lowest + UINT8_MAX, ", but got ",
                 zero_point);
  return {static_cast<float>(scale), static_cast<int32_t>(zero_point)};
}

Results quantized_avg_pool(Arguments& arguments) {
  const Tensor& input = arguments.tensor();
  const at::ScalarType dtype = input.scalar_type();
  TORCH_CHECK_TYPE(dtype == at::kByte || dtype == at::kChar, arguments.op(),
                   ": the dtype must be uint8 or int8, but is ", name_of(input.scalar_type()));
  const Element element = dtype == at::kByte ? Element::uint8 : Element::int8;
  const auto [scale, zero_point] = read_quantization(arguments, "", element);
  const auto [output_scale, output_zero_point] = read_quantization(arguments, "output_", element);
  const Requantization rule{scale / output_scale, zero_point, output_zero_point};
  CHECK_ARGUMENT(arguments.op(), std::isfinite(rule.scale_ratio), "scale ", scale,
                 " over output_scale ", output_scale, " overflows float32");
  Window window(arguments);
  window.read_divisor(arguments);
  const auto pooling = Pooling::of_input(window, input);

  const Tensor output = pooling.new_output(input, dtype);
  if (needs_kernel(output)) {
    kernels_for(input).quantized_avg_pool(pooling.geometry(), rule, element,
                                          pooling.dense(input).const_data_ptr(),
                                          output.mutable_data_ptr());
  }
  return {output};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_ops, m) {
  const std::string& window = kWindowSchema;
  const std::string average = window + ", " + kDivisorSchema;
  const std::string window_adjoint = with_input_description(window);
  const std::string average_adjoint = with_input_description(average);

  define_primitive(m, "max_pool(Tensor input, " + window + ") -> Tensor", max_pool<false>);
  define_primitive(m, "avg_pool(Tensor input, " + average + ") -> Tensor", avg_pool);
  define_primitive(m,
                   "quantized_avg_pool(Tensor input, float scale, int zero_point, float "
                   "output_scale, int output_zero_point, " +
                       average + ") -> Tensor",
                   quantized_avg_pool);
  define_composite(m, "max_pool_with_indices(Tensor input, " + window + ") -> (Tensor, Tensor)",
                   max_pool_with_indices);
  define_composite(m, "depthwise_max_pool(Tensor input, int kernel_size, int dim=1) -> Tensor",
                   depthwise_max_pool);

  define_primitive(m, "_max_pool_with_offsets(Tensor input, " + window + ") -> (Tensor, Tensor)",
                   max_pool<true>);
  define_primitive(m, "_window_select(Tensor input, Tensor offsets, " + window + ") -> Tensor",
                   window_select);
  define_primitive(
      m, "_window_select_adjoint(Tensor grad, Tensor offsets, " + window_adjoint + ") -> Tensor",
      window_select_adjoint);
  define_primitive(m, "_window_indices(Tensor offsets, " + window_adjoint + ") -> Tensor",
                   window_indices);
  define_primitive(m, "_avg_pool_adjoint(Tensor grad, " + average_adjoint + ") -> Tensor",
                   avg_pool_adjoint);

  const LinearMap select{"_window_select", "_window_select_adjoint", describe_input<2>};
  register_adjoint_pair(m, select);
  register_adjoint_pair(m, {"avg_pool", "_avg_pool_adjoint", describe_input<1>});
  register_selection(m, "max_pool", "_max_pool_with_offsets", select);
  register_not_differentiable(m, "_window_indices");
  register_not_differentiable(m, "quantized_avg_pool");
}

}  // namespace torch_ops
