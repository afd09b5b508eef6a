#include "cpu/pool/runs/plan.h"

#include "core/strategy.h"
#include "cpu/pool/bounds.h"

namespace torch_ops::cpu {

RunPlan::RunPlan(const PoolGeometry& geometry, int64_t lanes)
    : geometry(geometry),
      lanes(lanes),
      joined(uses(Strategy::joined_rows, joined_axes(geometry) > 0) ? joined_axes(geometry) : 0),
      packing(geometry, lanes, joined),
      vectors(ceil_div(geometry.channels, lanes)) {
  constexpr int64_t kPieceElements = 1 << 14, kFewestPixels = 1024, kEnoughPieces = 256;
  constexpr int64_t kBatchElements = 4096;  // which are gone over several times, so stay in L1
  constexpr int64_t kFewestInBatch = 16, kLongestPass = 128;
  const int64_t cells = most_real_cells(geometry), windows = geometry.output_pixels();
  const int64_t piece = greatest(kPieceElements / geometry.channels, kFewestPixels);
  per_window = greatest(least(cells / piece, kEnoughPieces / windows), 1);
  pieces = geometry.planes * windows * per_window;
  const int64_t cached = kBatchElements / cells / geometry.channels;
  batch = greatest(least(greatest(cached, kFewestInBatch), kMostTotals / vectors), 1);
  const bool is_one_pass =
      windows == 1 && packing.row == cells && cells <= kLongestPass * packing.taps;
  if (vectors > 1 || (cached < 4 && !is_one_pass)) return;
  if (!geometry.is_adaptive) columns = geometry.axes[2].uncut_windows();
  crosses_planes = uses(Strategy::across_planes,
                        least(geometry.planes, batch / windows) >= greatest(columns.size(), 2));
}

int64_t RunPlan::divisor_of(int64_t window) const {
  int64_t divisor = 1;
  for (int a = kPoolAxes - 1; a >= 0; window /= geometry.axes[a--].output)
    divisor *= geometry.divisor_factor(a, window % geometry.axes[a].output);
  return divisor;
}

}  // namespace torch_ops::cpu
