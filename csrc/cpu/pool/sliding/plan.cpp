#include "cpu/pool/sliding/plan.h"

#include "cpu/reduce/short_chain.h"

namespace torch_ops::cpu {

SlidingPlan::SlidingPlan(const PoolGeometry& geometry, int64_t lanes) {
  constexpr int64_t kTargetPixels = 512, kMostPixels = 2048;  // to stay in L1, and in L2
  int64_t chain = 0;
  for (const PoolAxis& axis : geometry.axes) {
    if (axis.stride > axis.kernel || axis.dilation > 1 || axis.kernel > kShortChain) return;
    chain += axis.kernel;
  }
  if (geometry.is_adaptive || chain > kShortChain) return;

  const auto size = [&](int a) {
    return greatest(geometry.axes[a].input, geometry.axes[a].output);
  };
  while (banded < kPoolAxes - 1 && size(banded) * geometry.axes[banded].kernel == 1) ++banded;
  int64_t row = 1;
  for (int a = banded + 1; a < kPoolAxes; ++a) row *= size(a);
  const PoolAxis& axis = geometry.axes[banded];
  const int64_t halo = axis.kernel - 1;
  const int64_t rows = least(greatest(kTargetPixels / row, 8 * halo + 1), kMostPixels / row);
  if (rows <= halo && rows < size(banded)) return;
  bands = rows >= size(banded) ? 1 : ceil_div(axis.output, (rows - axis.kernel) / axis.stride + 1);
  band = ceil_div(axis.output, bands);
  bands = ceil_div(axis.output, band);
  tile_pixels = least((band - 1) * axis.stride + axis.kernel, size(banded)) * row;
  groups = geometry.channels == 1 ? ceil_div(geometry.planes, lanes)
                                  : geometry.planes * ceil_div(geometry.channels, lanes);
}

}  // namespace torch_ops::cpu
