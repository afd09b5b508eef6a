// The general strategy: a thread reads one whole window in each of its slots.
#pragma once

#include "cuda/pool/writer.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

template <class Reducer, class Slots, class Index>
struct PoolDirect {
  using Cell = typename Reducer::Cell;
  static constexpr int kResidentBlocks = sizeof(Index) == 8 ? 2 : 4;

  PoolShape<Index> shape;
  Reduction<Reducer, Slots, /*kMayPair=*/sizeof(Index) == 4> reduction;
  const Cell* input;

  TORCH_OPS_INLINE void operator()(Index item) const {
    const Site<Index> at = shape.output_site(item * Slots::kLanes);
    const auto x_taps = shape.width.real_taps(at.x);
    auto totals = reduction.identity(shape.first_real_offset(at));
    for_each_in(shape.depth.real_taps(at.z), [&](Index z_tap) {
      for_each_in(shape.height.real_taps(at.y), [&](Index y_tap) {
        const Index row = shape.input_element({at.plane, shape.depth.position(at.z, z_tap),
                                               shape.height.position(at.y, y_tap), 0, at.lane});
        // A total for each row keeps the chain of merges short.
        auto row_totals = reduction.identity(static_cast<int32_t>(x_taps.begin));
        for_each_in<2>(x_taps, [&](Index x_tap) {
          const Index cell = row + shape.width.position(at.x, x_tap) * shape.lanes.divisor;
          reduction.append(row_totals, reduction.lift(reduction.slots.input.load(input + cell),
                                                      static_cast<int32_t>(x_tap)));
        });
        reduction.append(totals, row_totals, shape.offset(z_tap, y_tap, 0));
      });
    });
    reduction.write(item * Slots::kLanes, totals,
                    shape.template divisor<typename Reducer::Real>(at));
  }
};

template <class Slots, class Index, class Reducer, class Cell>
void pool_direct(const PoolGeometry& geometry, const Reducer& reducer, const Cell* input,
                 Cell* output) {
  const PoolDirect<Reducer, Slots, Index> body{
      PoolShape<Index>(geometry), {geometry, reducer, output}, input};
  launch(body.reduction.slots.planes * geometry.output_pixels() * geometry.lanes / Slots::kLanes,
         body);
}

}  // namespace torch_ops::cuda
