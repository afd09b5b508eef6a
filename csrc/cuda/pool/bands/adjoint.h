// The adjoints of windows that cut the input up. A thread owns one column of a band, down to where
// the next band starts. On each axis a cell belongs to the last window that starts at or before it,
// and if it is that window's first, the one before may read it too.
#pragma once

#include "cuda/pool/shares.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

template <class Shares, class Slots>
struct AdjointBands {
  using T = typename Shares::Cell;
  using Sums = Pack<float, Slots::kCount>;
  static constexpr int kResidentBlocks = Shares::kEven ? 4 : 3;

  PoolShape<int32_t> shape;
  Slots slots;
  Shares shares;
  T* grad_input;

  TORCH_OPS_DEVICE void operator()(int32_t item) const {
    item *= Slots::kChannels;
    Site<int32_t> at;
    at.channel = peel(item, shape.channels);
    at.x = peel(item, shape.width.input);
    const int32_t band = peel(item, shape.height.output);
    at.z = peel(item, shape.depth.input);
    at.plane = item;
    at.y = shape.height.adaptive_window(band).start;
    const int32_t rows = shape.height.adaptive_window(band + 1).start - at.y;
    const Readers deep(shape.depth, at.z), high(shape.height, at.y, band), wide(shape.width, at.x);

    const auto add_row = [&](Sums& sums, const Reader& y) {
      Reader z = deep.own;
#pragma unroll 1
      for (bool is_last = !deep.is_shared;; is_last = true, z = deep.earlier) {
        const Shares row =
            shares.from(shape.output_element({at.plane, z.window, y.window, 0, at.channel}));
        const auto own = row.from(wide.own.window * shape.channels.divisor).read(slots);
        const auto earlier = row.from(wide.earlier.window * shape.channels.divisor).read(slots);
        const auto add = [&](const auto& windows, const Reader& x) {
          windows.add_to(sums, shape.offset(z.tap, y.tap, x.tap),
                         reciprocal(shape.divisor<float>(z.cells * y.cells * x.cells)));
        };
        add(own, wide.own);
        if (wide.is_shared) add(earlier, wide.earlier);
        if (is_last) break;
      }
    };

    T* cell = grad_input + shape.input_element(at);
    Sums below{};
    add_row(below, high.own);
    Sums first = below;
    if (high.is_shared) add_row(first, high.earlier);
    slots.input.store(cell, convert<T>(first));
#pragma unroll 1
    for (int32_t tap = 1; tap < rows; ++tap) {
      if constexpr (!Shares::kEven) add_row(below = {}, {band, tap, high.own.cells});
      cell += shape.width.input.divisor * shape.channels.divisor;
      slots.input.store(cell, convert<T>(below));
    }
  }

 private:
  struct Reader {
    int32_t window, tap, cells;
  };

  struct Readers {
    Reader own, earlier;  // the same window if the cell is not shared
    bool is_shared;

    TORCH_OPS_DEVICE Readers(const Axis<int32_t>& axis, int32_t cell)
        : Readers(axis, cell, axis.input.quotient((cell + 1) * axis.output.divisor - 1)) {}

    TORCH_OPS_DEVICE Readers(const Axis<int32_t>& axis, int32_t cell, int32_t window)
        : is_shared(cell * axis.output.divisor < window * axis.input.divisor) {
      const auto reader = [&](int32_t number) {
        const auto found = axis.adaptive_window(number);
        return Reader{number, cell - found.start, found.counted};
      };
      own = reader(window);
      earlier = reader(window - is_shared);
    }
  };
};

// The windows cut the input.
template <class Slots, class Shares>
void adjoint_bands(const PoolGeometry& geometry, const Shares& shares,
                   typename Shares::Cell* grad_input) {
  announce(Strategy::bands);
  const auto& [depth, height, width] = geometry.axes;
  const Slots slots(geometry);
  launch(slots.planes * depth.input * height.output * width.input * geometry.channels /
             Slots::kChannels,
         AdjointBands<Shares, Slots>{PoolShape<int32_t>(geometry), slots, shares, grad_input});
}

}  // namespace torch_ops::cuda
