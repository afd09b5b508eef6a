// Chooses the strategy for forward pooling.
#pragma once

#include "cuda/pool/bands/forward.h"
#include "cuda/pool/batches.h"
#include "cuda/pool/direct/forward.h"
#include "cuda/pool/strips/cubes.h"
#include "cuda/pool/strips/forward.h"
#include "cuda/pool/teams/forward.h"
#include "cuda/pool/tiles/choice.h"
#include "cuda/pool/tiles/forward.h"

namespace torch_ops::cuda {

inline constexpr int64_t kFewestTeamCells = 32;  // a warp's worth
inline constexpr int64_t kLongWindowCells = 256;
inline constexpr int64_t kFewWindows = kResidentThreads / 16;

// Whether a thread to a window would read far from its neighbours, or leave most of the GPU idle.
inline bool wants_teams(const PoolGeometry& geometry) {
  const int64_t cells = geometry.window_cells();
  const int64_t pixels = geometry.input_pixels();
  const bool mostly_padding = cells / 8 > pixels;  // and teams try every tap
  if (cells < kFewestTeamCells || mostly_padding) return false;
  const bool hardly_overlap = geometry.output_pixels() <= 4 * pixels / cells;
  return hardly_overlap || (cells > kLongWindowCells && geometry.output_size() < kFewWindows);
}

// Small fixed windows have better strategies. Teams are better for runs, and for long windows whose
// columns are too few to fill the GPU.
inline bool wants_bands(const PoolGeometry& geometry) {
  const int64_t cells = geometry.window_cells();
  const int64_t columns = geometry.output_size() * geometry.axes[2].kernel;
  return (geometry.is_adaptive || cells >= kFewestTeamCells) && !windows_are_runs(geometry) &&
         (cells <= kLongWindowCells || columns >= kResidentThreads);
}

// The same reducer on numbers that no chain of merges can spoil.
template <class R>
struct Widened : R {
  using Number = std::conditional_t<Drifts<R>, double, int64_t>;
};

// Teams take cells out of order, so for them a selection tracks offsets, wanted or not.
template <class Cell, class R>
using Unordered = CellReduction<Cell, R, Selects<R>>;

// The general strategies, with 64-bit indices, for a window of any size.
template <Reducer R, class Cell>
void pool_wide(const PoolGeometry& geometry, const R& reducer, const Cell* input,
               const Outputs<Cell>& outputs) {
  announce(Strategy::wide);
  using Slots = AcrossPlanes<2, int64_t>;
  using Wide = std::conditional_t<Selects<R> || sizeof(typename R::Number) == 8, R, Widened<R>>;
  const Unordered<Cell, Wide> reduction{{Wide{reducer}}};
  if (!takes(Strategy::teams, wants_teams(geometry)))
    return pool_direct<Slots, int64_t>(geometry, reduction, input, outputs);
  const WindowCells<Cell, Slots, int64_t> cells(geometry, input);
  pool_teams<int64_t>(geometry, reduction, cells, geometry.channels, outputs);
}

// False if no strip fits.
template <int kChannels, class Reduction, class Cell>
bool pool_in_strips(const PoolGeometry& geometry, const Reduction& reduction, const Cell* input,
                    const Outputs<Cell>& outputs) {
  using Slots = SlotsFor<kChannels, 2>;
  const int64_t rows = geometry.axes[1].output;
  const auto run = [&]<class Window, int kRows>(Strip<Window, kRows> strip) {
    if (!fits_strips<Slots, Window>(geometry) || rows < kRows) return false;
    pool_strips<Slots>(geometry, strip, reduction, input, outputs);
    return true;
  };
  // Across planes, a thread needs more rows to have as many bytes in flight. Offsets take the
  // registers for that.
  constexpr int kStrided = kChannels == 1 && !Reduction::kTracksOffsets ? 4 : 2;
  return run(Strip<Square<2, 2>, 2>{}) || run(Strip<Square<3, 2>, kStrided>{}) ||
         run(Strip<Square<3, 1>, 4>{}) || run(Strip<Sliding, 4>{});
}

// With 32-bit indices and kChannels to an access. False if a thread's total cannot take the window.
template <int kChannels, bool kTracks, class R, class Cell>
bool pool_narrow(const PoolGeometry& geometry, const R& reducer, const Cell* input,
                 const Outputs<Cell>& outputs) {
  using Slots = SlotsFor<kChannels, 4>;
  const auto cells = static_cast<int32_t>(geometry.window_cells());
  const int64_t row_cells = geometry.axes[2].kernel;
  const bool fits_a_thread =
      (!Drifts<R> || row_cells + cells / row_cells <= kLongestChain) && cells <= kMostPairedCells;
  const bool channels_fill_the_gpu = geometry.channels >= 8 * kChannels &&
                                     geometry.output_size() / kChannels >= kResidentThreads / 4;
  const bool teams_are_best = wants_teams(geometry) && !(fits_a_thread && channels_fill_the_gpu);
  const bool windows_overlap = geometry.output_pixels() > 2 * geometry.input_pixels() / cells;
  const bool tiles_are_best =
      wants_tiles<Cell, kChannels>(geometry) && (windows_overlap || !wants_teams(geometry));

  const CellReduction<Cell, R, kTracks> ordered{{reducer}};
  using Tiled = TileSlots<Cell, kChannels>;
  const bool is_fixed = !geometry.is_adaptive;
  if constexpr (kChannels == 1) {
    if (fits_a_thread && BandPlan::fits(geometry) && has_narrow_products(geometry) &&
        takes(Strategy::bands, wants_bands(geometry))) {
      pool_bands<AcrossPlanes<8>>(geometry, Unordered<Cell, R>{{reducer}}, input, outputs);
      return true;
    }
  }
  if (is_fixed && fits_a_thread && takes(Strategy::tiles, tiles_are_best) &&
      pool_tiles<Tiled>(geometry, ordered, InputCells<Cell, Tiled::kCount>{input}, outputs))
    return true;
  if (takes(Strategy::teams, teams_are_best)) {
    const Unordered<Cell, R> unordered{{reducer}};
    if (RunPacks<Cell>::fits(geometry, input)) {
      pool_teams<int32_t>(geometry, unordered, RunPacks<Cell>{input, cells}, 1, outputs);
    } else {
      const WindowCells<Cell, Slots, int32_t> source(geometry, input);
      pool_teams<int32_t>(geometry, unordered, source, geometry.channels, outputs);
    }
    return true;
  }
  if (!fits_a_thread) return false;
  if (is_fixed && takes(Strategy::cubes) &&
      pool_cubes<kChannels>(geometry, ordered, input, outputs))
    return true;
  if (!(is_fixed && takes(Strategy::strips) &&
        pool_in_strips<kChannels>(geometry, ordered, input, outputs))) {
    pool_direct<Slots, int32_t>(geometry, ordered, input, outputs);
  }
  return true;
}

// `offsets` is null unless kTracks is set. Without kIsTuned, only general strategies are compiled.
template <class Cell, bool kTracks = false, bool kIsTuned = Tuned<Cell>, Reducer R>
void pool(const R& reducer, const PoolGeometry& whole, const void* inputs, void* values,
          void* offsets = nullptr) {
  for_each_batch(whole, [&](const PoolGeometry& geometry, Batch batch) {
    const Cell* input = batch.input<Cell>(inputs);
    const Outputs<Cell> outputs{batch.output<Cell>(values),
                                Offsets<void>(geometry, offsets).from(batch.first_output)};
    if constexpr (kIsTuned) {
      const auto narrow = [&]<int kChannels>() {
        return pool_narrow<kChannels, kTracks>(geometry, reducer, input, outputs);
      };
      if (is_narrow(geometry) && !takes(Strategy::wide, false) &&
          with_channels<Cell>(geometry, is_aligned(input), narrow))
        return;
    }
    pool_wide(geometry, reducer, input, outputs);
  });
}

}  // namespace torch_ops::cuda
