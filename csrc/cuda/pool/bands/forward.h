// Windows that cut the input up, with few channels. A *band* is the rows under one row of windows.
// Each thread of a block reduces a column of a band, so that a warp reads whole runs of memory.
// Then a thread to each window merges its columns, which are in shared memory.
#pragma once

#include "cuda/pool/writer.h"
#include "cuda/runtime/shared_array.h"

namespace torch_ops::cuda {

// A block has several whole bands, or a *segment* of one.
struct BandPlan {
  int32_t all_bands, bands, windows;
  Divider<int32_t> segments;
  SmallDivider column_elements, window_elements;  // in a block's part of one band

  static bool fits(const PoolGeometry& geometry) {
    return geometry.cuts_input() &&
           (geometry.axes[2].kernel + 1) * geometry.channels <= kBlockThreads;
  }

  BandPlan(const PoolGeometry& geometry, int64_t planes) {
    const auto& [depth, height, width] = geometry.axes;
    const int64_t columns = least(width.input, kBlockThreads / geometry.channels);
    // Adaptive windows may start late in their first column.
    const int64_t room = columns - (geometry.is_adaptive && columns < width.input);
    const int64_t most = least(greatest(room * width.output / width.input, 1), width.output);
    segments = Divider<int32_t>(ceil_div(width.output, most));
    windows = static_cast<int32_t>(ceil_div(width.output, segments.divisor));
    const int64_t used =
        least(ceil_div(windows * width.input, width.output) + geometry.is_adaptive, columns);
    column_elements = SmallDivider(used * geometry.channels);
    window_elements = SmallDivider(windows * geometry.channels);
    bands = kBlockThreads / column_elements.divisor;
    all_bands = static_cast<int32_t>(planes * depth.output * height.output);
  }

  int64_t blocks() const { return ceil_div(all_bands, bands) * segments.divisor; }
};

template <class Reduction, class Slots>
struct PoolBands {
  using Totals = typename Slotwise<Reduction, Slots::kCount>::Totals;
  static constexpr int kResidentBlocks = 4;

  PoolShape<int32_t> shape;
  BandPlan plan;
  Writer<Reduction, Slots, /*kMayPair=*/false> writer;
  const typename Reduction::Cell* input;
  SharedArray<Totals> columns{0, kBlockThreads};

  TORCH_OPS_DEVICE void operator()(int32_t block) const {
    const int32_t first_window = peel(block, plan.segments) * plan.windows;
    const int32_t first_band = block * plan.bands;
    const int32_t bands = lesser(plan.bands, plan.all_bands - first_band);
    const int32_t first_column = shape.width.adaptive_window(first_window).start;
    const int32_t channels = shape.channels.divisor;

    int32_t band = this_thread();
    const int32_t column = first_column * channels + peel(band, plan.column_elements);
    if (band < bands && column < shape.width.input.divisor * channels)
      columns.set(this_thread(), reduce_column(shape.band_site(first_band + band), column));
    __syncthreads();

    band = this_thread();
    int32_t window = peel(band, plan.window_elements);
    Site<int32_t> at = shape.band_site(first_band + band);
    at.channel = peel(window, shape.channels);
    at.x = first_window + window;
    if (band >= bands || at.x >= shape.width.output.divisor) return;
    const WindowBox<int32_t> box = shape.adaptive_box(at);
    int32_t from =
        band * plan.column_elements.divisor + (box.x.start - first_column) * channels + at.channel;
    Totals totals = columns[from];
#pragma unroll 1
    for (int32_t tap = 1; tap < box.x.counted; ++tap)
      writer.combine(totals, writer.shifted(columns[from += channels], tap));
    writer.write(shape.output_element(at), totals,
                 shape.divisor<typename Reduction::Divisor>(box.counted()));
  }

 private:
  TORCH_OPS_DEVICE Totals reduce_column(const Site<int32_t>& band, int32_t column) const {
    const auto deep = shape.depth.adaptive_window(band.z),
               high = shape.height.adaptive_window(band.y);
    const int32_t pitch = shape.width.input.divisor * shape.channels.divisor;
    Totals totals = writer.identity();
    for_each_in(deep.real, [&](int32_t z_tap) {
      const auto* top =
          input +
          (shape.input_element({band.plane, deep.start + z_tap, high.start, 0, 0}) + column);
      for_each_in<2>(high.real, [&](int32_t y_tap) {
        writer.append(totals, writer.lift(writer.slots.input.load(top + y_tap * pitch),
                                          shape.offset(z_tap, y_tap, 0)));
      });
    });
    return totals;
  }
};

// The geometry fits a BandPlan.
template <class Slots, class Reduction, class Cell>
void pool_bands(const PoolGeometry& geometry, const Reduction& reduction, const Cell* input,
                const Outputs<Cell>& outputs) {
  announce(Strategy::bands);
  const PoolBands<Reduction, Slots> body{PoolShape<int32_t>(geometry),
                                         BandPlan(geometry, Slots(geometry).planes),
                                         {geometry, reduction, outputs},
                                         input};
  launch_blocks(body.plan.blocks(), body, body.columns.end());
}

}  // namespace torch_ops::cuda
