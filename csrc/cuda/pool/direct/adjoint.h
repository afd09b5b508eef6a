// The general strategy for pooling's adjoints. A thread owns one input cell in each of its slots,
// and collects from the windows that read it, in a fixed order. So there are no atomics and no
// zeroing pass.
#pragma once

#include "cuda/pool/shares.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

template <class Shares, class Sum, class Slots, class Index>
struct AdjointDirect {
  using T = typename Shares::Cell;
  static constexpr int kResidentBlocks = sizeof(Index) == 8 ? 2 : 4;

  PoolShape<Index> shape;
  Slots slots;
  Shares shares;
  T* grad_input;

  TORCH_OPS_DEVICE void operator()(Index item) const {
    const Site<Index> at = shape.input_site(item * Slots::kChannels);
    Pack<Sum, Slots::kCount> sums{};
    shape.depth.for_each_reader(at.z, [&](Index z, Index z_tap, Index deep) {
      shape.height.for_each_reader(at.y, [&](Index y, Index y_tap, Index high) {
        shape.width.for_each_reader(at.x, [&](Index x, Index x_tap, Index wide) {
          const Site<Index> window{at.plane, z, y, x, at.channel};
          shares.from(shape.output_element(window))
              .read(slots)
              .add_to(sums, shape.offset(z_tap, y_tap, x_tap),
                      reciprocal(shape.template divisor<Compute<T>>(deep * high * wide)));
        });
      });
    });
    slots.input.store(grad_input + item * Slots::kChannels, convert<T>(convert<Compute<T>>(sums)));
  }
};

template <class Sum, class Slots, class Index, class Shares>
void adjoint_direct(const PoolGeometry& geometry, const Shares& shares,
                    typename Shares::Cell* grad_input) {
  announce(Strategy::direct);
  const Slots slots(geometry);
  launch(slots.planes * geometry.input_pixels() * geometry.channels / Slots::kChannels,
         AdjointDirect<Shares, Sum, Slots, Index>{PoolShape<Index>(geometry), slots, shares,
                                                  grad_input});
}

}  // namespace torch_ops::cuda
