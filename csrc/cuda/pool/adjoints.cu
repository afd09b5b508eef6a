// Chooses the strategy for pooling's adjoints.
#include "cuda/pool/bands/adjoint.h"
#include "cuda/pool/batches.h"
#include "cuda/pool/direct/adjoint.h"
#include "cuda/pool/offsets.h"
#include "cuda/pool/runs/adjoint.h"
#include "cuda/pool/strips/adjoint.h"
#include "cuda/pool/strips/cubes.h"
#include "cuda/pool/tiles/choice.h"
#include "cuda/pool/tiles/even_adjoint.h"
#include "cuda/pool/tiles/winner_adjoint.h"
#include "cuda/runtime/entry_points.h"

namespace torch_ops::cuda {
namespace {

constexpr int64_t kTallestBand = 64;  // or too few threads would have all the work

// For cells that so many rows and columns of windows read. False if no strip fits.
template <int kChannels, class Shares, class T>
bool adjoint_in_strips(const PoolGeometry& geometry, int64_t rows, int64_t columns,
                       const Shares& shares, T* grad_input) {
  using Slots = SlotsFor<kChannels, 2>;
  const auto run = [&]<class Window>(Window) {
    constexpr int kCells = (kChannels == 1 ? 4 : 2) * Window::kStride;
    using Body = AdjointStrips<Shares, Slots, Window, kCells>;
    const bool fits = fits_strips<Slots, Window>(geometry) && geometry.axes[1].input >= kCells &&
                      Body::longest_sum(rows, columns) <= kLongestChain;
    if (fits) adjoint_strips<Slots>(geometry, Strip<Window, kCells>{}, shares, grad_input);
    return fits;
  };
  return run(Square<2, 2>{}) || run(Square<3, 2>{}) || run(Square<3, 1>{}) || run(Sliding{});
}

// With 32-bit indices and kChannels to an access. False if that would make a float32 sum too long.
template <int kChannels, class Shares, class T>
bool adjoint_narrow(const PoolGeometry& geometry, const Shares& shares, T* grad_input) {
  if (AdjointRuns<Shares, kChannels>::fits(geometry, grad_input) && takes(Strategy::runs)) {
    adjoint_runs<kChannels>(geometry, shares, grad_input);
    return true;
  }
  const int64_t rows = geometry.most_readers(0) * geometry.most_readers(1),
                columns = geometry.most_readers(2);
  const bool is_fixed = !geometry.is_adaptive;
  if constexpr (std::is_same_v<Shares, WinnerShares<T, uint8_t>>) {
    if (is_fixed && takes(Strategy::cubes) &&
        adjoint_cubes<kChannels>(geometry, shares, grad_input))
      return true;
  }
  // Tiles and strips have no room for wide offsets.
  if constexpr (!std::is_same_v<Shares, WinnerShares<T, int32_t>>) {
    if (is_fixed && takes(Strategy::tiles, wants_tiles<T, kChannels>(geometry)) &&
        adjoint_tiles<TileSlots<T, kChannels>>(geometry, shares, grad_input))
      return true;
    if (is_fixed && takes(Strategy::strips) &&
        adjoint_in_strips<kChannels>(geometry, rows, columns, shares, grad_input))
      return true;
  }
  if (geometry.cuts_input() && has_narrow_products(geometry) &&
      takes(Strategy::bands, geometry.axes[1].kernel <= kTallestBand)) {
    adjoint_bands<SlotsFor<kChannels, 8>>(geometry, shares, grad_input);
    return true;
  }
  if (rows * columns > kLongestChain) return false;
  adjoint_direct<float, SlotsFor<kChannels, 8>, int32_t>(geometry, shares, grad_input);
  return true;
}

template <class Shares, class T = typename Shares::Cell>
void pool_adjoint(const PoolGeometry& whole, const Shares& all_shares, void* grad_inputs) {
  for_each_batch(whole, [&](const PoolGeometry& geometry, Batch batch) {
    const Shares shares = all_shares.from(batch.first_output);
    T* grad_input = batch.input<T>(grad_inputs);
    if constexpr (Tuned<T>) {
      const auto narrow = [&]<int kChannels>() {
        return adjoint_narrow<kChannels>(geometry, shares, grad_input);
      };
      if (is_narrow(geometry) && !takes(Strategy::wide, false) &&
          with_channels<T>(geometry, shares.is_aligned(), narrow))
        return;
    }
    announce(Strategy::wide);
    adjoint_direct<double, AcrossPlanes<2, int64_t>, int64_t>(geometry, shares, grad_input);
  });
}

}  // namespace

void window_select_adjoint(const PoolGeometry& geometry, Element element, const void* grad,
                           const void* offsets, void* grad_input) {
  with_float(element, [&]<class T>(T) {
    const auto run = [&]<class Offset>(const Offset* winners) {
      pool_adjoint(geometry, WinnerShares<T, Offset>{static_cast<const T*>(grad), winners},
                   grad_input);
    };
    if (has_byte_offsets(geometry)) return run(static_cast<const uint8_t*>(offsets));
    run(static_cast<const int32_t*>(offsets));
  });
}

void avg_pool_adjoint(const PoolGeometry& geometry, Element element, const void* grad,
                      void* grad_input) {
  with_float(element, [&]<class T>(T) {
    pool_adjoint(geometry, EvenShares<T>{static_cast<const T*>(grad)}, grad_input);
  });
}

}  // namespace torch_ops::cuda
