// Pooling's adjoints where the windows are runs of pixels, as in global pooling. Each cell has one
// window, found by one division, and a thread fills 16 bytes.
#pragma once

#include "cuda/pool/shares.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

// With kChannels of 1, the 16 bytes are neighbouring cells, of at most two windows.
template <class Shares, int kChannels>
struct AdjointRuns {
  using T = typename Shares::Cell;
  static constexpr int N = kPackSize<T>;

  Divider<int32_t> cells, channels;
  AcrossChannels<kChannels> slots;
  float weight;
  Shares shares;
  T* grad_input;

  static bool fits(const PoolGeometry& geometry, const T* grad_input) {
    return is_aligned(grad_input) && windows_are_runs(geometry) &&
           (kChannels > 1 || (geometry.channels == 1 && geometry.window_cells() >= N &&
                              geometry.input_size() % N == 0));
  }

  TORCH_OPS_DEVICE void operator()(int32_t item) const {
    int32_t window = item * N;
    Pack<float, N> sums{};
    if constexpr (kChannels > 1) {
      const int32_t channel = peel(window, channels);
      const int32_t offset = peel(window, cells);
      shares.from(window * channels.divisor + channel).read(slots).add_to(sums, offset, weight);
    } else {
      const int32_t offset = peel(window, cells);
      const int32_t left = cells.divisor - offset;
      const auto first = shares.from(window).read(slots);
      const auto second = shares.from(window + (left < N)).read(slots);
#pragma unroll
      for (int slot = 0; slot < N; ++slot) {
        Pack<float, 1> sum{};
        slot < left ? first.add_to(sum, offset + slot, weight)
                    : second.add_to(sum, slot - left, weight);
        sums[slot] = sum[0];
      }
    }
    store(grad_input + item * N, convert<T>(sums));
  }
};

template <int kChannels, class Shares, class T>
void adjoint_runs(const PoolGeometry& geometry, const Shares& shares, T* grad_input) {
  announce(Strategy::runs);
  const int64_t divisor =
      geometry.divisor_override != 0 ? geometry.divisor_override : geometry.window_cells();
  launch(geometry.input_size() / kPackSize<T>,
         AdjointRuns<Shares, kChannels>{Divider<int32_t>(geometry.window_cells()),
                                        Divider<int32_t>(geometry.channels),
                                        AcrossChannels<kChannels>(geometry),
                                        1 / static_cast<float>(divisor), shares, grad_input});
}

}  // namespace torch_ops::cuda
