// Chooses the strategy for forward pooling.
#pragma once

#include "cuda/pool/batches.h"
#include "cuda/pool/direct/forward.h"
#include "cuda/pool/strips/forward.h"
#include "cuda/pool/teams/forward.h"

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
  return hardly_overlap || (cells > kLongWindowCells && output_elements(geometry) < kFewWindows);
}

// One operator's reducers. The last two may do more than the call needs, since sharing them between
// calls keeps the build short.
template <class Ordered, class Unordered, class Wide>
struct Reducers {
  Ordered ordered;      // for a thread that takes its cells in order
  Unordered unordered;  // for teams: commutative, or tracking offsets
  Wide wide;            // for pool_wide()
};

template <class Ordered, class Unordered, class Wide>
Reducers(Ordered, Unordered, Wide) -> Reducers<Ordered, Unordered, Wide>;

// The general strategies, with 64-bit indices. The reducer must take cells in any order, and a
// chain of any length.
template <class Reducer, class Cell>
void pool_wide(const PoolGeometry& geometry, const Reducer& reducer, const Cell* input,
               Cell* output) {
  using Slots = AcrossPlanes<2>;
  if (!wants_teams(geometry)) return pool_direct<Slots, int64_t>(geometry, reducer, input, output);
  const WindowCells<Cell, Slots, int64_t> cells(geometry, input);
  pool_teams<int64_t>(geometry, reducer, cells, geometry.lanes, output);
}

// False if no strip fits.
template <int kLanes, class Reducer, class Cell>
bool pool_in_strips(const PoolGeometry& geometry, const Reducer& reducer, const Cell* input,
                    Cell* output) {
  using Slots = SlotsFor<kLanes, 2>;
  const int64_t rows = geometry.axes[1].output;
  const auto run = [&]<class Window, int kRows>(Strip<Window, kRows> strip) {
    if (!fits_strips<Slots, Window>(geometry) || rows < kRows) return false;
    pool_strips<Slots>(geometry, strip, reducer, input, output);
    return true;
  };
  // Across planes, a thread needs more rows to have as many bytes in flight. Offsets take the
  // registers for that.
  if constexpr (kLanes == 1 && !TracksOffsets<Reducer>) {
    const bool sevens_fit = 4 * round_up(rows, 7) <= 5 * round_up(rows, 4);
    if (sevens_fit && run(Strip<Square<3, 1>, 7>{})) return true;
  }
  constexpr int kStrided = kLanes == 1 && !TracksOffsets<Reducer> ? 4 : 2;
  return run(Strip<Square<2, 2>, 2>{}) || run(Strip<Square<3, 2>, kStrided>{}) ||
         run(Strip<Square<3, 1>, 4>{}) || run(Strip<Sliding, 4>{});
}

// With 32-bit indices and kLanes to an access. False if a thread's total cannot take the window.
template <int kLanes, class Reducer, class Unordered, class Cell>
bool pool_narrow(const PoolGeometry& geometry, const Reducer& reducer, const Unordered& unordered,
                 const Cell* input, Cell* output) {
  using Slots = SlotsFor<kLanes, 4>;
  const auto cells = static_cast<int32_t>(geometry.window_cells());
  const int64_t row_cells = geometry.axes[2].kernel;
  const bool fits_a_thread =
      row_cells + cells / row_cells <= Reducer::kLongestChain && cells <= kMostPairedCells;
  const bool lanes_fill_the_gpu =
      geometry.lanes >= 8 * kLanes && output_elements(geometry) / kLanes >= kResidentThreads / 4;

  if (wants_teams(geometry) && !(fits_a_thread && lanes_fill_the_gpu)) {
    if (RunPacks<Cell>::fits(geometry, input)) {
      pool_teams<int32_t>(geometry, unordered, RunPacks<Cell>{input, cells}, 1, output);
    } else {
      const WindowCells<Cell, Slots, int32_t> source(geometry, input);
      pool_teams<int32_t>(geometry, unordered, source, geometry.lanes, output);
    }
    return true;
  }
  if (!fits_a_thread) return false;
  if (!pool_in_strips<kLanes>(geometry, reducer, input, output)) {
    pool_direct<Slots, int32_t>(geometry, reducer, input, output);
  }
  return true;
}

template <class... Each, class Cell>
void pool(const PoolGeometry& geometry, const Reducers<Each...>& reducers, const Cell* input,
          Cell* output) {
  if constexpr (Tuned<Cell>) {
    const auto narrow = [&]<int kLanes>() {
      return pool_narrow<kLanes>(geometry, reducers.ordered, reducers.unordered, input, output);
    };
    if (is_narrow(geometry) && with_lanes<Cell>(geometry, is_aligned(input), narrow)) return;
  }
  pool_wide(geometry, reducers.wide, input, output);
}

}  // namespace torch_ops::cuda
