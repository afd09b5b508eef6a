// pixel_shuffle and pixel_unshuffle. Stock's derivative of each is the other, and saves nothing.
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/pixel_shuffle.h>
#include <ATen/ops/pixel_unshuffle.h>

#include "accelerate/layout.h"
#include "accelerate/stand_in.h"
#include "ops/dtypes.h"
#include "torch_ops/permute.h"

namespace torch_ops {
namespace {

template <bool kToSpace>
struct ShuffleCall {
  const Tensor& input;
  int64_t factor;

  std::string description() const {
    return c10::str(kToSpace ? "pixel_shuffle(" : "pixel_unshuffle(", factor, ")");
  }

  bool is_tiny() const { return has_fewer_elements(input, 4096); }
  Objection slowness(bool) const {
    const bool has_wide_pixels = input.dim() == 4 && input.stride(1) == 1 && input.size(1) > 2048;
    return kToSpace && has_wide_pixels ? objections::kSlower : nullptr;
  }
  Objection gpu_slowness(bool) const { return nullptr; }

  Objection difference(bool) const {
    if (!find_element(input.scalar_type())) return objections::kDtype;
    if (input.dim() < 3 || is_empty(input)) return objections::kArguments;
    // On a GPU, stock's result is always contiguous.
    if (!matches_stock_layout(input, 2) || (input.is_cuda() && !input.is_contiguous()))
      return objections::kStrides;
    return nullptr;
  }

  // Stock takes any number of batch axes.
  Tensor run() const {
    const auto move = kToSpace ? depth_to_space : space_to_depth;
    if (input.dim() == 4) return move(input, factor, ChannelOrder::crd);
    const Tensor images = input.view({-1, input.size(-3), input.size(-2), input.size(-1)});
    const Tensor moved = move(images, factor, ChannelOrder::crd);
    at::DimVector shape(input.sizes());
    std::ranges::copy(moved.sizes().slice(1), shape.end() - 3);
    return at::_unsafe_view(moved, shape);
  }
};

}  // namespace

StandInRecords shuffle_stand_ins() {
  return {
      stand_in<at::_ops::pixel_shuffle, ShuffleCall</*kToSpace=*/true>, Takes::kernel>(),
      stand_in<at::_ops::pixel_unshuffle, ShuffleCall</*kToSpace=*/false>, Takes::kernel>(),
  };
}

}  // namespace torch_ops
