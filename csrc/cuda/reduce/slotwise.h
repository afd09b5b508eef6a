#pragma once

#include "core/reduction.h"
#include "cuda/reduce/math.h"
#include "cuda/simd/elements.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {

// A reduction of cells that are stored as T.
template <class T, Reducer R, bool kTracks = false>
struct CellReduction : Reduction<R, kTracks> {
  using Cell = T;
  using Total = typename Reduction<R, kTracks>::template Total<typename R::Number>;
};

template <class T, Reducer R>
struct CellContest : Contest<R> {
  using Cell = T;
  using Total = typename Contest<R>::template Total<typename R::Number>;
};

// A reduction at work in N slots.
template <class Reduction, int N>
struct Slotwise {
  using Cell = typename Reduction::Cell;
  using Number = typename Reduction::Number;
  using Offset = typename Reduction::template Offset<Number>;
  using Cells = Pack<Cell, N>;
  using Totals = Pack<typename Reduction::Total, N>;

  Reduction reduction;

  TORCH_OPS_DEVICE Totals identity(Offset first_real = 0) const {
    Totals totals;
#pragma unroll
    for (int slot = 0; slot < N; ++slot)
      totals[slot] = reduction.template identity<Number>(first_real);
    return totals;
  }

  TORCH_OPS_DEVICE Totals lift(const Cells& cells, Offset offset = 0) const {
    Totals totals;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      totals[slot] =
          reduction.lift(static_cast<Number>(static_cast<Compute<Cell>>(cells[slot])), offset);
    }
    return totals;
  }

  // The later cells lie `shift` further into the window than their offsets say.
  TORCH_OPS_DEVICE void append(Totals& totals, const Totals& later, int32_t shift = 0) const {
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      totals[slot] = reduction.merge(totals[slot], reduction.shifted(later[slot], shift));
    }
  }

  TORCH_OPS_DEVICE Totals shifted(Totals totals, int32_t shift) const {
#pragma unroll
    for (int slot = 0; slot < N; ++slot) totals[slot] = reduction.shifted(totals[slot], shift);
    return totals;
  }

  // For totals of interleaved cells. Only offsets can tell a selection which came first.
  TORCH_OPS_DEVICE void combine(Totals& totals, const Totals& others) const {
    static_assert(Reduction::kTracksOffsets || !Reduction::kSelects);
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      const auto ours = totals[slot], theirs = others[slot];
      bool ours_first = true;
      if constexpr (Reduction::kTracksOffsets) ours_first = ours.second <= theirs.second;
      totals[slot] = ours_first ? reduction.merge(ours, theirs) : reduction.merge(theirs, ours);
    }
  }

  TORCH_OPS_DEVICE Pack<int32_t, N> offsets(const Totals& totals) const {
    Pack<int32_t, N> offsets;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) offsets[slot] = totals[slot].second;
    return offsets;
  }

  TORCH_OPS_DEVICE Cells finish(const Totals& totals,
                                typename Reduction::Divisor divisor = 1) const {
    Cells results;
#pragma unroll
    for (int slot = 0; slot < N; ++slot)
      results[slot] = static_cast<Cell>(reduction.finish(totals[slot], divisor));
    return results;
  }
};

}  // namespace torch_ops::cuda
