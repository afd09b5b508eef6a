#include "ops/pool/window_cells.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>

#include "ops/unobserved.h"
#include "torch_ops/index.h"

namespace torch_ops {
namespace {

Tensor counting(const Tensor& like, const SymInt& count) {
  return like.new_ones_symint({count}, at::kLong).cumsum(0) - 1;
}

struct PooledAxis : Window::Axis {
  SymInt size, windows;

  PooledAxis(const Pooling& pooling, int64_t axis)
      : size(pooling.input_shape.end()[axis - pooling.window.rank()]),
        windows(pooling.output_shape.end()[axis - pooling.window.rank()]) {
    Window::Axis::operator=(pooling.window.placed(axis, size, windows));
  }

  // No window has more real ones. A symbolic size would make it symbolic too.
  SymInt taps() const {
    constexpr int64_t kFew = 64;
    if (size.is_symbolic() && kernel.maybe_as_int().value_or(INT64_MAX) <= kFew) return kernel;
    return kernel.min((size + (dilation - 1)) / dilation);
  }

  int64_t taps_in_a_group() const {
    if (size.is_symbolic() || windows.is_symbolic()) return stride.maybe_as_int().value_or(1);
    return size.expect_int() / windows.expect_int();
  }
};

}  // namespace

Tensor cell_positions(const Pooling& pooling, int64_t number, const Tensor& like) {
  const PooledAxis axis(pooling, number);
  const Tensor starts = (counting(like, axis.windows) * axis.stride - axis.pad_before).unsqueeze(1);
  const Tensor firsts = at::where(starts.lt(0), starts.remainder(axis.dilation), starts);
  const Tensor positions = firsts + counting(like, axis.taps()) * axis.dilation;
  return positions.masked_fill(positions.ge(starts + axis.extent()), -1);
}

TapGroup::TapGroup(const Pooling& pooling)
    : pooling_(pooling), leading_(std::ssize(pooling.input_shape) - pooling.window.rank()) {}

std::vector<TapGroup> TapGroup::all(const Pooling& pooling, const Tensor& like) {
  constexpr int64_t kMostTraced = 4;  // on an axis, or a compiled graph would be very long
  std::vector<TapGroup> groups{TapGroup(pooling)};
  for (int64_t number = 0; number < pooling.window.rank(); ++number) {
    const PooledAxis axis(pooling, number);
    std::vector<Tensor> parts{cell_positions(pooling, number, like)};
    if (const std::optional<int64_t> taps = axis.taps().maybe_as_int()) {
      const int64_t fewest = goes_straight_to_kernel(like) ? 1 : ceil_div(*taps, kMostTraced);
      parts = parts[0].split(greatest(axis.taps_in_a_group(), fewest), 1);
    }
    for (const TapGroup& group : std::exchange(groups, {})) {
      for (const Tensor& part : parts) groups.emplace_back(group).positions_.push_back(part);
    }
  }
  return groups;
}

Tensor TapGroup::cells_of(const Tensor& input) const {
  Tensor cells = input;
  for (int64_t axis = leading_; const Tensor& positions : positions_) {
    cells = gather(cells, positions, {.axis = axis, .out_of_range = OutOfRange::zero});
    axis += 2;
  }
  return cells;
}

Tensor TapGroup::beside_cells(Tensor per_window) const {
  for (int64_t axis = 0; axis < std::ssize(positions_); ++axis)
    per_window = per_window.unsqueeze(leading_ + 2 * axis + 1);
  return per_window;
}

Tensor TapGroup::sum_by_window(const Tensor& terms) const {
  static const auto average = find_operator("avg_pool");
  Sizes shape(terms.sym_sizes().slice(0, leading_)), taps;
  for (const Tensor& positions : positions_) {
    shape.push_back(positions.sym_numel());
    taps.push_back(positions.sym_size(1));
  }
  return call(average, terms.reshape_symint(shape),
              {{"kernel_size", c10::SymIntArrayRef(taps)}, {"divisor_override", 1}})[0];
}

Tensor TapGroup::sum_by_cell(Tensor terms) const {
  static const auto add_up = find_operator("scatter");
  for (int64_t axis = leading_; const Tensor& positions : positions_) {
    terms = call(add_up, terms,
                 {{"indices", positions},
                  {"size", pooling_.input_shape[axis]},
                  {"axis", axis},
                  {"out_of_range", "zero"}})[0];
    ++axis;
  }
  return terms;
}

}  // namespace torch_ops
