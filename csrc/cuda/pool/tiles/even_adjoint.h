// The average's adjoint for a stride of 1. The windows that read a cell are themselves a window, so
// it is a sum pool of their shares.
#pragma once

#include "cuda/pool/shares.h"
#include "cuda/pool/tiles/forward.h"

namespace torch_ops::cuda {

// A source for PoolTiles.
template <class T, int N>
struct WeightedGradients {
  using Staged = Pack<float, N>;

  const T* input;
  PoolShape<int32_t> average;

  TORCH_OPS_DEVICE Staged stage(const Pack<T, N>& grads, int32_t y, int32_t x) const {
    const float weight = reciprocal(
        average.divisor<float>(average.height.counted_taps(y) * average.width.counted_taps(x)));
    Staged shares = convert<float>(grads);
#pragma unroll
    for (int slot = 0; slot < N; ++slot) shares[slot] *= weight;
    return shares;
  }

  template <class Writer>
  TORCH_OPS_DEVICE Staged lift(const Writer&, const Staged& shares, int32_t) const {
    return shares;
  }
};

// False if no tile fits.
template <class Slots, class T>
bool adjoint_tiles(const PoolGeometry& geometry, const EvenShares<T>& shares, T* grad_input) {
  PoolGeometry mirrored = geometry;
  for (PoolAxis& axis : mirrored.axes) {
    const bool reads_every_cell = axis.start(axis.output - 1) + axis.kernel >= axis.input;
    if (axis.stride != 1 || !reads_every_cell) return false;
    std::swap(axis.input, axis.output);
    axis.pad_before = axis.kernel - 1 - axis.pad_before;
  }
  return geometry.axes[1].kernel + geometry.axes[2].kernel < kLongestChain &&
         pool_tiles<Slots>(
             mirrored, CellReduction<T, Sum<float, ScalarMath>>{},
             WeightedGradients<T, Slots::kCount>{shares.grad, PoolShape<int32_t>(geometry)},
             {grad_input, {mirrored, nullptr}});
}

}  // namespace torch_ops::cuda
