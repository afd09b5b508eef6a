// Max pooling, and the operators on its saved offsets that are its derivatives.
#include <numeric>

#include "ops/dtypes.h"
#include "ops/pool/pooling.h"
#include "ops/records.h"
#include "ops/untracked.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

template <bool kWithOffsets>
Results run_max_pool(Arguments& arguments) {
  const Tensor& input = arguments.data();
  const Window window(arguments);
  const auto pooling = Pooling::of_input(window, input);

  Results results{pooling.new_output(input, input.scalar_type())};
  if (kWithOffsets) results.push_back(pooling.new_output(input, window.offset_dtype()));
  if (needs_kernel(results[0])) {
    kernels_for(input).max_pool(
        pooling.geometry(), element_of(input), pooling.dense(input).const_data_ptr(),
        results[0].mutable_data_ptr(), kWithOffsets ? results[1].mutable_data_ptr() : nullptr);
  }
  return results;
}

Results run_window_select(Arguments& arguments) {
  const Tensor& input = arguments.data();
  const Tensor& offsets = arguments.tensor("offsets");
  const Window window(arguments);
  const auto pooling = Pooling::of_input(window, input);
  pooling.check_offsets(arguments.op(), offsets);

  const Tensor output = pooling.new_output(input, input.scalar_type());
  if (needs_kernel(output)) {
    kernels_for(input).window_select(
        pooling.geometry(), element_of(input), pooling.dense(input).const_data_ptr(),
        pooling.dense(offsets).const_data_ptr(), output.mutable_data_ptr());
  }
  return {output};
}

Results run_window_select_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  const Tensor& offsets = arguments.tensor("offsets");
  const Window window(arguments);
  const auto pooling = Pooling::of_output(window, "grad", grad, arguments);
  pooling.check_offsets(arguments.op(), offsets);

  const Tensor grad_input = pooling.new_input(grad);
  if (needs_kernel(grad_input)) {
    kernels_for(grad).window_select_adjoint(
        pooling.geometry(), element_of(grad), pooling.dense(grad).const_data_ptr(),
        pooling.dense(offsets).const_data_ptr(), grad_input.mutable_data_ptr());
  }
  return {grad_input};
}

Results run_window_indices(Arguments& arguments) {
  const Tensor& offsets = arguments.data();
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

Results run_max_pool_with_indices(Arguments& arguments) {
  static const auto with_offsets = find_operator("_max_pool_with_offsets");
  static const auto to_indices = find_operator("_window_indices");
  const Results pooled = arguments.forward(with_offsets, arguments.data());
  return {pooled[0], arguments.forward(to_indices, pooled[1], describe_pooled_input(arguments))[0]};
}

// A 2-D max pool of the input seen, in memory order, as (batch, before, size, after).
// The batch axis stays apart so that it can be sharded.
Results run_depthwise_max_pool(Arguments& arguments) {
  const std::string_view op = arguments.op();
  const Tensor& input = arguments.data();
  const int64_t group = arguments.integer("kernel_size");
  const int64_t given_dim = arguments.integer("dim");
  const int64_t rank = input.dim();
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
  const Tensor pooled =
      max_pool(planes, {.kernel_size = {group, 1}, .auto_pad = AutoPad::same_upper});
  shape[axis] = shape[axis] / group;
  const Tensor result = pooled.reshape_symint(shape);
  return {untracked(channels_last ? result.movedim(-1, 1) : result)};
}

constexpr Dtypes kOffsetDtypes{
    [](at::ScalarType dtype) { return dtype == at::kByte || dtype == at::kInt; },
    "the dtype of offsets must be uint8 or int32"};

}  // namespace

Records max_pool_records() {
  const std::string window = kWindowSchema;
  const std::string described = with_input_description(window);
  return {
      {.schema = "max_pool(Tensor input, " + window + ") -> Tensor",
       .run = run_max_pool<false>,
       .dtypes = kOrderedDtypes,
       .split = Split::planes,
       .derivative = Selection{"_max_pool_with_offsets"},
       .layout_of = "input",
       .quantized = Quantized::moving,
       .takes_mkldnn = true},
      {.schema = "max_pool_with_indices(Tensor input, " + window + ") -> (Tensor, Tensor)",
       .run = run_max_pool_with_indices,
       .dtypes = kOrderedDtypes,
       .split = Split::planes,
       .derivative = Composite{},
       .layout_of = "input"},
      {.schema = "depthwise_max_pool(Tensor input, int kernel_size, int dim=1) -> Tensor",
       .run = run_depthwise_max_pool,
       .dtypes = kOrderedDtypes,
       .split = Split::images,
       .derivative = Composite{},
       .layout_of = "input"},
      {.schema = "_max_pool_with_offsets(Tensor input, " + window + ") -> (Tensor, Tensor)",
       .run = run_max_pool<true>,
       .dtypes = kOrderedDtypes,
       .split = Split::planes,
       .derivative = Recording{"_window_select"},
       .layout_of = "input",
       .takes_mkldnn = true,
       .known_as = "max_pool"},
      {.schema = "_window_select(Tensor input, Tensor offsets, " + window + ") -> Tensor",
       .run = run_window_select,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = Linear{"_window_select_adjoint", describe_pooled_input},
       .integer_tensors = {"offsets"},
       .layout_of = "input",
       .takes_mkldnn = true},
      {.schema = "_window_select_adjoint(Tensor grad, Tensor offsets, " + described + ") -> Tensor",
       .run = run_window_select_adjoint,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = AdjointOf{"_window_select"},
       .integer_tensors = {"offsets"},
       .layout_of = "channels_last",
       .takes_mkldnn = true},
      {.schema = "_window_indices(Tensor offsets, " + described + ") -> Tensor",
       .run = run_window_indices,
       .dtypes = kOffsetDtypes,
       .split = Split::planes,
       .derivative = NotDifferentiable{},
       .layout_of = "channels_last"},
  };
}

Tensor max_pool(const Tensor& input, const PoolWindow& window) {
  static const auto op = find_operator("max_pool");
  return call(op, input, window_arguments(window))[0];
}

std::tuple<Tensor, Tensor> max_pool_with_indices(const Tensor& input, const PoolWindow& window) {
  static const auto op = find_operator("max_pool_with_indices");
  const Results results = call(op, input, window_arguments(window));
  return {results[0], results[1]};
}

Tensor depthwise_max_pool(const Tensor& input, int64_t kernel_size, int64_t dim) {
  static const auto op = find_operator("depthwise_max_pool");
  return call(op, input, {{"kernel_size", kernel_size}, {"dim", dim}})[0];
}

}  // namespace torch_ops
