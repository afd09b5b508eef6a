// The general strategy: a thread reads one whole window in each of its slots.
#pragma once

#include "cuda/pool/writer.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

template <class Reduction, class Slots, class Index>
struct PoolDirect {
  using Cell = typename Reduction::Cell;
  static constexpr int kResidentBlocks = sizeof(Index) == 8 ? 2 : 4;

  PoolShape<Index> shape;
  Writer<Reduction, Slots, /*kMayPair=*/sizeof(Index) == 4> writer;
  const Cell* input;

  TORCH_OPS_DEVICE void operator()(Index item) const {
    const Site<Index> at = shape.output_site(item * Slots::kChannels);
    const WindowBox<Index> box = shape.box(at);
    auto totals = writer.identity(shape.first_real_offset(box));
    for_each_in(box.z.real, [&](Index z_tap) {
      for_each_in(box.y.real, [&](Index y_tap) {
        const Index row = shape.input_element({at.plane, shape.depth.position(box.z, z_tap),
                                               shape.height.position(box.y, y_tap), 0, at.channel});
        // A total for each row keeps the chain of merges short.
        auto row_totals = writer.identity(static_cast<int32_t>(box.x.real.begin));
        for_each_in<2>(box.x.real, [&](Index x_tap) {
          const Index cell = row + shape.width.position(box.x, x_tap) * shape.channels.divisor;
          writer.append(row_totals, writer.lift(writer.slots.input.load(input + cell),
                                                static_cast<int32_t>(x_tap)));
        });
        writer.append(totals, row_totals, shape.offset(z_tap, y_tap, 0));
      });
    });
    writer.write(item * Slots::kChannels, totals,
                 shape.template divisor<typename Reduction::Divisor>(box.counted()));
  }
};

template <class Slots, class Index, class Reduction, class Cell>
void pool_direct(const PoolGeometry& geometry, const Reduction& reduction, const Cell* input,
                 const Outputs<Cell>& outputs) {
  announce(Strategy::direct);
  const PoolDirect<Reduction, Slots, Index> body{
      PoolShape<Index>(geometry), {geometry, reduction, outputs}, input};
  launch(body.writer.slots.planes * geometry.output_pixels() * geometry.channels / Slots::kChannels,
         body);
}

}  // namespace torch_ops::cuda
