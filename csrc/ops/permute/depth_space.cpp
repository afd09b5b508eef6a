// Depth-to-space and its inverse: the shape step and the records.
#include <c10/util/safe_numerics.h>

#include "ops/dtypes.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

enum class Towards : uint8_t { space, depth };

class Blocks {
 public:
  Blocks(Arguments& arguments, const Tensor& input)
      : op_(arguments.op()), sizes_(arguments.integers("block_size")) {
    const c10::IntArrayRef given = sizes_;
    block_major_ = arguments.option("mode", {"DCR", "CRD"}) == 0;
    const int64_t rank = input.dim() - 2;
    CHECK_ARGUMENT(op_, rank >= 1 && rank <= kBlockAxes,
                   "input must have rank 3, 4 or 5, as (N, C, *spatial), but has shape ",
                   input.sym_sizes());
    CHECK_ARGUMENT(op_, given.size() == 1 || std::ssize(given) == rank,
                   "block_size must have one value, or one for each of the ", rank,
                   " spatial axes, but got ", given);
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t block = given[given.size() == 1 ? 0 : axis];
      CHECK_ARGUMENT(op_, block >= 1, "block_size must be at least 1, but got ", given);
      CHECK_ARGUMENT(op_, !c10::mul_overflows(cells_, block, &cells_), "the product of block_size ",
                     given, " over ", rank, " spatial axes overflows");
    }
    sizes_.resize(rank, sizes_[0]);
  }

  Sizes result_shape(c10::SymIntArrayRef input, Towards towards) const {
    Sizes result(input);
    if (towards == Towards::space) {
      CHECK_ARGUMENT(op_, (input[1] % cells_).sym_eq(0), "the input's ", input[1],
                     " channels must be divisible by ", cells_, ", the product of block_size ",
                     blocks());
      result[1] = input[1] / cells_;
    } else {
      result[1] = grown(input[1], cells_);
    }
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      SymInt& size = result[axis + 2];
      CHECK_ARGUMENT(op_, towards == Towards::space || holds((size % sizes_[axis]).sym_eq(0)),
                     "the input's size ", size, " on spatial axis ", axis,
                     " must be divisible by block_size ", sizes_[axis]);
      size = towards == Towards::space ? grown(size, sizes_[axis]) : size / sizes_[axis];
    }
    return result;
  }

  BlockGeometry geometry(c10::IntArrayRef depth, bool channels_last) const {
    BlockGeometry result{.batch = depth[0],
                         .channels = depth[1] / cells_,
                         .block_major = block_major_,
                         .channels_last = channels_last};
    std::ranges::copy(depth.slice(2), std::end(result.sizes) - sizes_.size());
    std::ranges::copy(sizes_, std::end(result.blocks) - sizes_.size());
    return result;
  }

 private:
  c10::IntArrayRef blocks() const { return sizes_; }

  // An empty tensor can have sizes whose product overflows.
  SymInt grown(const SymInt& size, int64_t factor) const {
    const auto known = size.maybe_as_int();
    CHECK_ARGUMENT(op_, !known || *known <= INT64_MAX / factor, "a result size of ", size,
                   " times ", factor, " for block_size ", blocks(), " overflows");
    return size * factor;
  }

  std::string_view op_;
  at::DimVector sizes_;
  int64_t cells_ = 1;
  bool block_major_ = true;
};

// Each direction is the other's adjoint, but a gradient takes the layout of the forward call's
// input instead of that of its own argument.
template <Towards kTowards, bool kIsAdjoint>
Results rearrange(Arguments& arguments) {
  const Tensor& input = arguments.data();
  const Blocks blocks(arguments, input);
  const bool channels_last = kIsAdjoint ? arguments.flag("channels_last") : is_channels_last(input);

  const Tensor result = allocate(input, blocks.result_shape(input.sym_sizes(), kTowards),
                                 input.scalar_type(), channels_last);
  if (needs_kernel(result) && std::ranges::count(input.strides(), 0) == input.dim()) {
    result.copy_(input.as_strided({}, {}));  // the gradient of a sum
  } else if (needs_kernel(result)) {
    constexpr bool kToSpace = kTowards == Towards::space;
    const Kernels& kernels = kernels_for(input);
    (kToSpace ? kernels.depth_to_space : kernels.space_to_depth)(
        blocks.geometry((kToSpace ? input : result).sizes(), channels_last), input.element_size(),
        densify(input, channels_last).const_data_ptr(), result.mutable_data_ptr());
  }
  return {result};
}

Description describe_layout(Arguments& arguments) {
  return {{"channels_last", is_channels_last(arguments.data())}};
}

}  // namespace

Records depth_space_records() {
  const std::string map = "(Tensor input, int[1] block_size, str mode=\"DCR\") -> Tensor";
  const std::string adjoint =
      "(Tensor grad, int[] block_size, str mode, bool channels_last) -> Tensor";
  return {
      {.schema = "depth_to_space" + map,
       .run = rearrange<Towards::space, false>,
       .dtypes = kAnyDtype,
       .split = Split::images,
       .derivative = linear_in("input", "_depth_to_space_adjoint", describe_layout),
       .layout_of = "input",
       .quantized = Quantized::moving},
      {.schema = "_depth_to_space_adjoint" + adjoint,
       .run = rearrange<Towards::depth, true>,
       .dtypes = kAnyDtype,
       .split = Split::images,
       .derivative = linear_in("grad", "depth_to_space"),
       .layout_of = "channels_last"},
      {.schema = "space_to_depth" + map,
       .run = rearrange<Towards::depth, false>,
       .dtypes = kAnyDtype,
       .split = Split::images,
       .derivative = linear_in("input", "_space_to_depth_adjoint", describe_layout),
       .layout_of = "input",
       .quantized = Quantized::moving},
      {.schema = "_space_to_depth_adjoint" + adjoint,
       .run = rearrange<Towards::space, true>,
       .dtypes = kAnyDtype,
       .split = Split::images,
       .derivative = linear_in("grad", "space_to_depth"),
       .layout_of = "channels_last"},
  };
}

}  // namespace torch_ops
