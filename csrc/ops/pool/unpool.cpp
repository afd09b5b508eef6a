// Unpooling is a scatter of elements in which the last wins, but in either layout. Given its
// indices it is linear, and the public operator is that map with a check.
#include <c10/util/safe_numerics.h>

#include "ops/dtypes.h"
#include "ops/layout.h"
#include "ops/pool/window.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

class Unpooling {
 public:
  explicit Unpooling(Arguments& arguments)
      : indices(arguments.tensor("indices")), output_size_(read_output_size(arguments)) {
    kIndexDtypes.check(arguments.op(), indices);
    int64_t pixels = 1;
    for (const SymInt& size : output_size_) {
      CHECK_ARGUMENT(
          arguments.op(), !c10::mul_overflows(pixels, size.maybe_as_int().value_or(1), &pixels),
          "the product of output_size ", c10::SymIntArrayRef(output_size_), " overflows");
    }
  }

  int64_t rank() const { return std::ssize(output_size_); }
  bool is_batched() const { return indices.dim() == rank() + 2; }
  SymInt output_pixels() const { return c10::multiply_integers(output_size_); }

  Sizes output_shape() const {
    Sizes shape(indices.sym_sizes().slice(0, indices.dim() - rank()));
    shape.append(output_size_);
    return shape;
  }

  // In channels-last, each channel is a column.
  GatherGeometry geometry(bool channels_last) const {
    const c10::IntArrayRef leading = indices.sizes().slice(0, indices.dim() - rank());
    const int64_t planes = channels_last ? leading[0] : c10::multiply_integers(leading);
    return {.batch = {.rank = 1, .sizes = {planes}},
            .index = {.axes = {.rank = 1, .sizes = {output_pixels().expect_int()}},
                      .columns = channels_last ? leading[1] : 1},
            .lookups = indices.numel() / planes,
            .indices_rise = true};
  }

  Tensor dense_indices(bool channels_last) const {
    return densify(indices.to(at::kLong), channels_last);
  }

  const Tensor& indices;

 private:
  Sizes output_size_;
};

template <bool kChecks>
Results run_unpool(Arguments& arguments) {
  static const auto check = find_operator("_checked_indices");
  const Tensor& input = arguments.data();
  const Unpooling unpooling(arguments);
  check_pooled_rank(arguments.op(), "input", input.sym_sizes(), unpooling.rank(), "output_size");
  check_shape(arguments.op(), "indices", unpooling.indices, input.sym_sizes());
  const bool channels_last = is_channels_last(input, unpooling.rank());

  const Tensor output =
      allocate(input, unpooling.output_shape(), input.scalar_type(), channels_last);
  bool in_range = !needs_kernel(input);
  if (needs_kernel(output)) {
    in_range =
        kernels_for(input).scatter_last(unpooling.geometry(channels_last), input.element_size(),
                                        densify(input, channels_last).const_data_ptr(),
                                        unpooling.dense_indices(channels_last).const_data_ptr(),
                                        output.mutable_data_ptr(), kChecks);
  }
  if (kChecks && !in_range) {  // this finds the first bad index, and raises
    call(check, unpooling.indices,
         {{"axis_sizes", c10::SymIntArrayRef(unpooling.output_pixels())},
          {"wrap_negative", false},
          {"caller", arguments.op()}});
  }
  return {output};
}

Results run_unpool_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  const Unpooling unpooling(arguments);
  const auto shape = unpooling.indices.sym_sizes();
  check_pooled_rank(arguments.op(), "indices", shape, unpooling.rank(), "output_size");
  check_shape(arguments.op(), "grad", grad, unpooling.output_shape());
  const bool channels_last = arguments.flag("channels_last") && unpooling.is_batched();

  const Tensor grad_input = allocate(grad, shape, grad.scalar_type(), channels_last);
  if (!needs_kernel(grad_input)) return {grad_input};
  if (grad.numel() == 0) return {grad_input.zero_()};
  kernels_for(grad).scatter_last_adjoint(unpooling.geometry(channels_last), grad.element_size(),
                                         densify(grad, channels_last).const_data_ptr(),
                                         unpooling.dense_indices(channels_last).const_data_ptr(),
                                         grad_input.mutable_data_ptr());
  return {grad_input};
}

Description describe_unpooled_input(Arguments& arguments) {
  return {{"channels_last", is_channels_last(arguments.data(), Unpooling(arguments).rank())}};
}

}  // namespace

Records unpool_records() {
  const std::string where = c10::str("Tensor indices, ", kAdaptiveSchema);
  return {
      {.schema = "max_unpool(Tensor input, " + where + ") -> Tensor",
       .run = run_unpool</*kChecks=*/true>,
       .dtypes = kOrderedDtypes,
       .split = Split::planes,
       .derivative = linear_in("input", "_unpool_adjoint", describe_unpooled_input),
       .constant_tensors = {"indices"},
       .layout_of = "input",
       .waits_for_device = true},
      {.schema = "_unpool(Tensor input, " + where + ") -> Tensor",
       .run = run_unpool</*kChecks=*/false>,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = linear_in("input", "_unpool_adjoint", describe_unpooled_input),
       .constant_tensors = {"indices"},
       .layout_of = "input"},
      {.schema = "_unpool_adjoint(Tensor grad, " + where + ", bool channels_last=False) -> Tensor",
       .run = run_unpool_adjoint,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = linear_in("grad", "_unpool"),
       .constant_tensors = {"indices"},
       .layout_of = "channels_last"},
  };
}

}  // namespace torch_ops
