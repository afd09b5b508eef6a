// The inner loop of the scatter by columns: merges a block of cells into the totals that they name.
#pragma once

#include "cpu/reduce/short_chain.h"
#include "cpu/reduce/totals.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Notices if some total may have had more than kShortChain cells. Totals share its counters.
class ChainWatch {
  static_assert(kShortChain == 1 << 7, "a counter's top bit tells");

 public:
  explicit ChainWatch(int64_t cells)
      : bits_(bits_for(cells / 16 + 1)), counters_(cells == 0 ? 0 : int64_t{1} << bits_, kZeroed) {}

  // Loops take a copy, so that it lives in registers.
  struct Counter {
    uint8_t* counters;
    int bits;
    uint64_t mask;
    uint8_t seen = 0;

    TORCH_OPS_INLINE void note(uint64_t slot) { seen |= ++counters[(slot ^ slot >> bits) & mask]; }
    TORCH_OPS_INLINE bool all_are_short() const { return seen < kShortChain; }
  };

  Counter counter() const { return {counters_.data(), bits_, (uint64_t{1} << bits_) - 1}; }

 private:
  int bits_;
  Scratch<uint8_t> counters_;
};

// Cell i goes to the total at `list[i] * scale + shifts[i] + shift`, if list[i] is below `limit`.
// So a list holds either addresses, or a caller's indices as they are.
struct Slots {
  static constexpr int64_t kMost = 256, kLead = 24, kGroup = 8;
  static constexpr int64_t kNoShifts[kMost + kLead] = {};

  const int64_t* list;
  int64_t count;
  int64_t prefetched;  // how many of the list, which may be more than `count`
  int64_t shift = 0;
  int64_t row, column = 0;  // of the first cell, in a table of this size:
  int64_t rows, width;
  uint64_t limit = INT64_MAX, scale = 1;
  const int64_t* shifts = kNoShifts;
};

// Returns false if a chain may have grown too long.
template <class Reduction, class Number>
__attribute__((noinline)) bool merge_slots(const Reduction reduction,
                                           const Totals<Reduction, Number> totals,
                                           const Slots& given, const Number* cells,
                                           const ChainWatch& watch) {
  using V = Vec<Number, 1>;
  using Offset = typename Reduction::template Offset<V>;
  using Word = IntFor<Number>;
  constexpr int kGroup = Slots::kGroup;
  constexpr bool kMayWatch = Reduction::kDrifts && sizeof(Number) == 4;
  auto [list, count, prefetched, shift, row, column, rows, width, limit, scale, shifts] = given;
  auto counter = watch.counter();
  const auto slot_of = [&](int64_t i, uint64_t entry)
                           TORCH_OPS_LAMBDA_INLINE { return entry * scale + shifts[i] + shift; };
  // A merge with the identity is exact, so only others are worth counting.
  Word met = 0;
  const auto merge = [&](int64_t i) TORCH_OPS_LAMBDA_INLINE {
    const uint64_t entry = load_once(list + i), slot = slot_of(i, entry);
    if (entry < limit) [[likely]] {
      const auto total = totals.template get<1>(static_cast<int64_t>(slot));
      const auto later =
          reduction.lift(V{cells[i]}, splat<Offset>(static_cast<LaneOf<Offset>>(row)));
      totals.set(static_cast<int64_t>(slot), reduction.merge(total, later));
      if constexpr (kMayWatch && !kIsPair<std::remove_const_t<decltype(total)>>) {
        met |= reinterpret<Word>(total) ^ reinterpret<Word>(reduction.template identity<V>());
      } else {
        met = 1;
      }
    }
    if (Reduction::kTracksOffsets && ++column == width) {
      column = 0;
      row = row + 1 == rows ? 0 : row + 1;
    }
  };

  const bool watches = kMayWatch && counter.counters != nullptr;
  const auto fetch = [&](int64_t i) TORCH_OPS_LAMBDA_INLINE {
    prefetch(totals.firsts, static_cast<int64_t>(slot_of(i, list[i]) * sizeof(Number)));
  };
  const auto note = [&](int64_t i) TORCH_OPS_LAMBDA_INLINE {
    if (const uint64_t entry = load_once(list + i); entry < limit) counter.note(slot_of(i, entry));
  };
  for (int64_t i = 0; i < least(Slots::kLead, prefetched); ++i) fetch(i);
  int64_t first = 0;
  for (; first + kGroup <= count; first += kGroup) {
    prefetch(list + first, kStreamAhead);
    if (const int64_t next = first + Slots::kLead; next + kGroup <= prefetched) {
      TORCH_OPS_UNROLL for (int i = 0; i < kGroup; ++i) fetch(next + i);
    }
    met = 0;
    TORCH_OPS_UNROLL for (int i = 0; i < kGroup; ++i) merge(first + i);
    if (!watches || met == 0) continue;
    TORCH_OPS_UNROLL for (int i = 0; i < kGroup; ++i) note(first + i);
  }
  for (; first < count; ++first) {
    merge(first);
    if (watches) note(first);
  }
  return counter.all_are_short();
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
