#pragma once

#include <cmath>

#include "core/reducers.h"
#include "cuda/reduce/slotwise.h"

namespace torch_ops::cuda {

template <class Reduction, class Cell = typename Reduction::Cell>
concept IsHalfExtreme =
    sizeof(Cell) == 2 && std::same_as<typename Reduction::Rule, Extreme<float, ScalarMath>>;

inline constexpr int64_t kMostPairedCells = 1 << 16;

// Slotwise, but quicker. A maximum needs no more precision than its cells have, so an instruction
// can take two halves. An offset then has 16 bits.
template <class Reduction, int N>
struct Pairwise {
  using T = typename Reduction::Cell;
  using Halves = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
  using Cells = Pack<T, N>;
  using Pairs = Pack<uint32_t, N / 2>;
  struct Values {
    Pairs values;
  };
  struct Tracked {
    Pairs values, offsets;
  };
  using Totals = std::conditional_t<Reduction::kTracksOffsets, Tracked, Values>;

  static constexpr uint32_t kBoth = 0x10001;
  static constexpr uint32_t kMinusInfinity = std::is_same_v<T, __half> ? 0xfc00 : 0xff80;

  Reduction reduction;
  // The reducer's key, for both halves. As an argument of the kernel, it needs no register.
  uint32_t signs = std::signbit(reduction.reducer.lift.key) ? 0x8000 * kBoth : 0;

  TORCH_OPS_DEVICE Totals identity(int32_t offset) const {
    return with_offset(repeated(kMinusInfinity), offset);
  }

  TORCH_OPS_DEVICE Totals lift(const Cells& cells, int32_t offset) const {
    return with_offset(oriented(same_bits<Pairs>(cells)), offset);
  }

  // No offset may become negative, or it would borrow from its neighbour.
  TORCH_OPS_DEVICE Totals shifted(Totals totals, int32_t shift) const {
    if constexpr (Reduction::kTracksOffsets) totals.offsets += repeated(shift);
    return totals;
  }

  TORCH_OPS_DEVICE void append(Totals& totals, const Totals& later, int32_t shift = 0) const {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const auto ours = same_bits<Halves>(totals.values[i]),
                 theirs = same_bits<Halves>(later.values[i]);
      if constexpr (Reduction::kTracksOffsets) {
        const uint32_t keeps = __hle2_mask(theirs, ours) | __hneu2_mask(ours, ours);
        totals.values[i] = blend(keeps, totals.values[i], later.values[i]);
        totals.offsets[i] = blend(keeps, totals.offsets[i], later.offsets[i] + shift * kBoth);
      } else {
        totals.values[i] = blend(__heq2_mask(ours, theirs), totals.values[i],
                                 same_bits<uint32_t>(__hmax2_nan(ours, theirs)));
      }
    }
  }

  TORCH_OPS_DEVICE Cells finish(const Totals& totals, float) const {
    return same_bits<Cells>(oriented(totals.values));
  }

  TORCH_OPS_DEVICE Pack<int32_t, N> offsets(const Totals& totals) const {
    return convert<int32_t>(same_bits<Pack<uint16_t, N>>(totals.offsets));
  }

 private:
  TORCH_OPS_DEVICE static Totals with_offset(const Pairs& values, int32_t offset) {
    Totals totals{values};
    if constexpr (Reduction::kTracksOffsets) totals.offsets = repeated(offset);
    return totals;
  }

  TORCH_OPS_DEVICE Pairs oriented(Pairs pairs) const {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) pairs[i] ^= signs;
    return pairs;
  }

  TORCH_OPS_DEVICE static Pairs repeated(uint32_t half) {
    Pairs pairs;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) pairs[i] = half * kBoth;
    return pairs;
  }

  TORCH_OPS_DEVICE static uint32_t blend(uint32_t mask, uint32_t set, uint32_t clear) {
    return (set & mask) | (clear & ~mask);
  }
};

}  // namespace torch_ops::cuda
