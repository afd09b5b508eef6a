#pragma once

#include "cuda/pool/slots.h"
#include "cuda/reduce/reducers.h"

namespace torch_ops::cuda {

// A reducer at work in N slots.
template <class Reducer, int N>
struct Slotwise {
  using Cells = Pack<typename Reducer::Cell, N>;
  using Totals = Pack<typename Reducer::Total, N>;

  Reducer reducer;

  TORCH_OPS_INLINE Totals identity(int32_t offset) const {
    Totals totals;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) totals[slot] = reducer.identity(offset);
    return totals;
  }

  TORCH_OPS_INLINE Totals lift(const Cells& cells, int32_t offset) const {
    Totals totals;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) totals[slot] = reducer.lift(cells[slot], offset);
    return totals;
  }

  // The later cells lie `shift` further into the window than their offsets say.
  TORCH_OPS_INLINE void append(Totals& totals, Totals later, int32_t shift = 0) const {
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      if constexpr (TracksOffsets<Reducer>) later[slot].offset += shift;
      totals[slot] = reducer.merge(totals[slot], later[slot]);
    }
  }

  // For totals of interleaved cells. The reducer must track offsets, unless it is commutative.
  TORCH_OPS_INLINE void combine(Totals& totals, const Totals& others) const {
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      const auto ours = totals[slot], theirs = others[slot];
      bool ours_first = true;
      if constexpr (TracksOffsets<Reducer>) ours_first = ours.offset <= theirs.offset;
      totals[slot] = ours_first ? reducer.merge(ours, theirs) : reducer.merge(theirs, ours);
    }
  }

  TORCH_OPS_INLINE Pack<int32_t, N> offsets(const Totals& totals) const {
    Pack<int32_t, N> offsets;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) offsets[slot] = totals[slot].offset;
    return offsets;
  }

  TORCH_OPS_INLINE Cells finish(const Totals& totals, typename Reducer::Real divisor) const {
    Cells results;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) results[slot] = reducer.finish(totals[slot], divisor);
    return results;
  }
};

// A maximum needs no more precision than its cells have, so an instruction can take two halves. An
// offset then has 16 bits.
template <class Reducer, int N>
struct Pairwise {
  using T = typename Reducer::Cell;
  using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
  using Cells = Pack<T, N>;
  using Pairs = Pack<uint32_t, N / 2>;
  struct Totals {
    Pairs values, offsets;
  };

  static constexpr uint32_t kBoth = 0x10001;
  static constexpr uint32_t kMinusInfinity = std::is_same_v<T, __half> ? 0xfc00 : 0xff80;

  Reducer reducer;

  TORCH_OPS_INLINE Totals identity(int32_t offset) const {
    return {repeated(kMinusInfinity), repeated(offset)};
  }

  TORCH_OPS_INLINE Totals lift(const Cells& cells, int32_t offset) const {
    return {same_bits<Pairs>(cells), repeated(offset)};
  }

  TORCH_OPS_INLINE void append(Totals& totals, const Totals& later, int32_t shift = 0) const {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const auto ours = same_bits<Pair>(totals.values[i]),
                 theirs = same_bits<Pair>(later.values[i]);
      if constexpr (TracksOffsets<Reducer>) {
        const uint32_t keeps = __hle2_mask(theirs, ours) | __hneu2_mask(ours, ours);
        totals.values[i] = blend(keeps, totals.values[i], later.values[i]);
        totals.offsets[i] = blend(keeps, totals.offsets[i], later.offsets[i] + shift * kBoth);
      } else {
        totals.values[i] = blend(__heq2_mask(ours, theirs), totals.values[i],
                                 same_bits<uint32_t>(__hmax2_nan(ours, theirs)));
      }
    }
  }

  TORCH_OPS_INLINE Cells finish(const Totals& totals, float) const {
    return same_bits<Cells>(totals.values);
  }

  TORCH_OPS_INLINE Pack<int32_t, N> offsets(const Totals& totals) const {
    return convert<int32_t>(same_bits<Pack<uint16_t, N>>(totals.offsets));
  }

 private:
  TORCH_OPS_INLINE static Pairs repeated(uint32_t half) {
    Pairs pairs;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) pairs[i] = half * kBoth;
    return pairs;
  }

  TORCH_OPS_INLINE static uint32_t blend(uint32_t mask, uint32_t set, uint32_t clear) {
    return (set & mask) | (clear & ~mask);
  }
};

inline constexpr int64_t kMostPairedCells = 1 << 16;

template <class Reducer, class T = typename Reducer::Cell>
inline constexpr bool kWorksInPairs =
    sizeof(T) == 2 && Tuned<T> &&
    (std::is_same_v<Reducer, Max<T>> || std::is_same_v<Reducer, ArgMax<T>>);

// Reduces a thread's slots, and writes their results.
template <class Reducer, class Slots, bool kMayPair = true,
          class Base = std::conditional_t<kMayPair && kWorksInPairs<Reducer>,
                                          Pairwise<Reducer, Slots::kCount>,
                                          Slotwise<Reducer, Slots::kCount>>>
struct Reduction : Base {
  using Cell = typename Reducer::Cell;
  using Totals = typename Base::Totals;

  Slots slots;
  Cell* output;

  Reduction(const PoolGeometry& geometry, const Reducer& reducer, Cell* output)
      : Base{reducer}, slots(geometry), output(output) {}

  template <class Index>
  TORCH_OPS_INLINE void write(Index first, const Totals& totals,
                              typename Reducer::Real divisor) const {
    slots.output.store(output + first, this->finish(totals, divisor));
    if constexpr (TracksOffsets<Reducer>) {
      this->reducer.offsets.write(slots.output, first, this->offsets(totals));
    }
  }
};

}  // namespace torch_ops::cuda
