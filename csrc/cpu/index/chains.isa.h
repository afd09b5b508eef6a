// The inner loop of a reduction of bags. A *chain* is at most kShortChain lookups of one bag.
#pragma once

#include "cpu/index/indices.isa.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/reduce/totals.isa.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

struct Chain {
  static constexpr int64_t kMostLead = 48;

  // On the indexed axis, of the lookups that point somewhere. The kMostLead that follow are those
  // of later lookups, to prefetch.
  const int64_t* positions;
  int64_t count;
  int64_t lead;
  int64_t stride;  // of that axis
};

// Reads the indices a block at a time, for chains that mostly follow one another.
class Chains {
 public:
  Chains(const IndexRule& rule, const void* indices, int64_t lookups, int64_t slice_bytes)
      : rule_(rule.in_bins()),
        indices_(indices),
        lookups_(lookups),
        lead_(ceil_div(kMostLead, ceil_div(slice_bytes, kCacheLine))),
        stride_(rule.axes.strides[0]) {}

  // It lasts until the next call.
  TORCH_OPS_INLINE Chain read(Range lookups) {
    if (lookups.begin < block_.begin || lookups.end + kMostLead > block_.end)
      read_block(lookups.begin);
    const int64_t* positions = positions_ + (lookups.begin - block_.begin);
    if (are_all_real_) return {positions, lookups.size(), lead_, stride_};
    return without_gaps(positions, lookups.size());
  }

 private:
  static constexpr int64_t kBlock = 1024;
  static constexpr int64_t kMostLead = Chain::kMostLead;

  __attribute__((noinline)) void read_block(int64_t first) {
    block_ = {first, first + kBlock};
    const Range real = block_.clipped(lookups_);
    are_all_real_ = locate_lookups(rule_, indices_, real, positions_);
    std::memset(positions_ + real.size(), 0, kMostLead * sizeof(int64_t));
  }

  __attribute__((noinline)) Chain without_gaps(const int64_t* positions, int64_t size) {
    int64_t count = 0;
    for (int64_t i = 0; i < size; ++i) {
      packed_[count] = positions[i];
      count += positions[i] != IndexRule::kNowhere ? 1 : 0;
    }
    std::memcpy(packed_ + count, positions + size, kMostLead * sizeof(int64_t));
    return {packed_, count, lead_, stride_};
  }

  IndexRule rule_;
  const void* indices_;
  int64_t lookups_, lead_, stride_;
  Range block_;
  bool are_all_real_ = true;
  int64_t positions_[kBlock + kShortChain];
  int64_t packed_[kShortChain + kMostLead];
};

// kVectors of N columns each, which load(first cell) reads. An offset is a lookup's number in the
// chain.
template <int N, int kVectors, class Reduction, class Stored, class Load>
TORCH_OPS_INLINE void reduce_columns(const Reduction& reduction, const Stored* table, Chain chain,
                                     const Load& load, Totals<Reduction> totals) {
  using V = Vec<typename Reduction::Number, N>;
  constexpr int kBytes = sizeof(Stored) * kVectors * N;
  typename Reduction::template Total<V> held[kVectors];
  TORCH_OPS_UNROLL for (auto& total : held) total = reduction.template identity<V>();
  typename Reduction::template Offset<V> offset{};
  const int64_t step = chain.stride * int64_t{sizeof(Stored)};
  for (int64_t i = 0; i < chain.count; ++i, offset += 1) {
    // In a large table, much of a slice's wait is for its page's address, so that starts sooner.
    if constexpr (kBytes > kCacheLine)
      prefetch<2>(table, chain.positions[i + Chain::kMostLead] * step);
    const int64_t ahead = chain.positions[i + chain.lead] * step;
    prefetch_span<kBytes>(table, ahead);
    if constexpr (kVectors == 1) prefetch(table, ahead + kBytes - 1);
    const Stored* cells = table + chain.positions[i] * chain.stride;
    TORCH_OPS_UNROLL for (int64_t v = 0; v < kVectors; ++v) {
      held[v] = reduction.merge(held[v], reduction.lift(load(V(), cells + v * N), offset));
    }
  }
  TORCH_OPS_UNROLL for (int64_t v = 0; v < kVectors; ++v) totals.set(v * N, held[v]);
}

// Sets the totals of the first `columns`, and perhaps a few more. A last vector may overlap the one
// before it.
template <class Reduction, class Stored>
void reduce_chain(const Reduction reduction, const Stored* table, const Chain& given,
                  int64_t columns, Totals<Reduction> totals) {
  constexpr int N = kLanes<typename Reduction::Number>, kFew = least(N, 4);
  // A copy of the whole struct would be one wide load, which has to wait for its narrow stores.
  const Chain chain{given.positions, given.count, given.lead, given.stride};
  if (columns < kFew) {
    const auto load_few = [=]<class V>(V, const Stored* cells) TORCH_OPS_LAMBDA_INLINE {
      Vec<Bits<Stored>, kFew> bits{};
      TORCH_OPS_UNROLL for (int lane = 0; lane < kFew - 1; ++lane) {
        bits[lane] = load<Bits<Stored>>(cells + least(lane, columns - 1));
      }
      return load_as<V>(reinterpret_cast<const Stored*>(&bits));
    };
    return reduce_columns<kFew, 1>(reduction, table, chain, load_few, totals);
  }

  const auto load_all = []<class V>(V, const Stored* cells)
                            TORCH_OPS_LAMBDA_INLINE { return load_as<V>(cells); };
  int64_t done = 0;
  const auto take = [&]<int kWidth, int kVectors>() TORCH_OPS_LAMBDA_INLINE {
    constexpr int kColumns = kWidth * kVectors;
    while (kVectors > 1 ? done + kColumns <= columns : done < columns && kColumns <= columns) {
      done = least(done, columns - kColumns);
      reduce_columns<kWidth, kVectors>(reduction, table + done, chain, load_all, totals.from(done));
      done += kColumns;
    }
  };
  take.template operator()<N, 4>();
  take.template operator()<N, 2>();
  take.template operator()<N, 1>();
  if constexpr (N > kFew) take.template operator()<kFew, 1>();
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
