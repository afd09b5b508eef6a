#include "ops/pool/window_cells.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/where.h>

#include "torch_ops/index.h"

namespace torch_ops {
namespace {

int64_t size_on(const Pooling& pooling, const Sizes& shape, int64_t axis) {
  return shape.end()[axis - pooling.window.rank()].expect_int();
}

}  // namespace

Tensor cell_positions(const Pooling& pooling, int64_t number, c10::Device device) {
  const int64_t size = size_on(pooling, pooling.input_shape, number);
  const int64_t windows = size_on(pooling, pooling.output_shape, number);
  const Window::Axis axis = pooling.window.placed(number, size, windows);
  const auto counting = [&](int64_t count) { return at::arange(count, device); };
  const int64_t taps = least(axis.kernel.expect_int(), ceil_div(size, axis.dilation));
  const Tensor starts = (counting(windows) * axis.stride - axis.pad_before).unsqueeze(1);
  const Tensor firsts = at::where(starts.lt(0), starts.remainder(axis.dilation), starts);
  const Tensor positions = firsts + counting(taps) * axis.dilation;
  return positions.masked_fill(positions.ge(starts + axis.extent()), -1);
}

TapGroup::TapGroup(const Pooling& pooling)
    : pooling_(pooling), leading_(std::ssize(pooling.input_shape) - pooling.window.rank()) {}

std::vector<TapGroup> TapGroup::all(const Pooling& pooling, c10::Device device) {
  std::vector<TapGroup> groups{TapGroup(pooling)};
  for (int64_t axis = 0; axis < pooling.window.rank(); ++axis) {
    const Tensor positions = cell_positions(pooling, axis, device);
    const int64_t taps = size_on(pooling, pooling.input_shape, axis) / positions.size(0);
    const std::vector<Tensor> parts = positions.split(greatest(taps, 1), 1);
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
