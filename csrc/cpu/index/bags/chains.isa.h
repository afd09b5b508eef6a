// The inner loop of a reduction of bags. A *chain* is at most kShortChain lookups of one bag.
#pragma once

#include "cpu/index/indices.isa.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/reduce/totals.isa.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

struct Chain {
  static constexpr int64_t kMostLead = 48;

  // One for each of the `count` lookups that name a slice, then kMostLead of later lookups, to
  // prefetch. They are positions on the indexed axis if winners are wanted, and else addresses.
  const int64_t* positions;
  int64_t count;
  int64_t lead;                   // 0 if the table is sure to be in the cache
  int64_t stride;                 // of that axis
  int64_t first;                  // the first lookup, which may name no slice
  const uint8_t* kept = nullptr;  // if some name none, the others' distances from `first`

  TORCH_OPS_INLINE int64_t lookup(int64_t i) const {
    return first + (kept != nullptr ? kept[i] : i);
  }

  template <class Reduction>
  TORCH_OPS_INLINE int64_t address(int64_t i) const {
    return Reduction::kTracksOffsets ? positions[i] * stride : positions[i];
  }
};

// Weights are called with a vector of a slice, its lookup, and the number of its first component.
struct Unweighted {
  template <class V>
  TORCH_OPS_INLINE V operator()(V cells, int64_t, int64_t) const {
    return cells;
  }
};

// Reads the indices a block at a time, for chains that mostly follow one another.
class Chains {
 public:
  // `reads` are the lookups of one table.
  Chains(const IndexRule& rule, const void* indices, int64_t lookups, int64_t reads,
         int64_t slice_bytes, bool has_winners)
      : rule_(has_winners ? rule.in_bins() : rule),
        indices_(indices),
        lookups_(lookups),
        lead_(rule.axes.count() * slice_bytes <= kCachedBytes && rule.axes.count() * 4 <= reads
                  ? 0
                  : ceil_div(kMostLead, ceil_div(slice_bytes, kCacheLine))),
        stride_(rule.axes.strides[0]) {}

  // It lasts until the next call.
  TORCH_OPS_INLINE Chain read(Range lookups) {
    if (lookups.begin < block_.begin || lookups.end + kMostLead > block_.end)
      read_block(lookups.begin);
    const int64_t* positions = positions_ + (lookups.begin - block_.begin);
    if (are_all_real_) return {positions, lookups.size(), lead_, stride_, lookups.begin};
    return without_gaps(positions, lookups);
  }

 private:
  static constexpr int64_t kBlock = 1024, kCachedBytes = 128 << 10;
  static constexpr int64_t kMostLead = Chain::kMostLead;

  __attribute__((noinline)) void read_block(int64_t first) {
    block_ = {first, first + kBlock};
    const Range real = block_.clipped(lookups_);
    are_all_real_ = locate_lookups(rule_, indices_, real, positions_);
    std::memset(positions_ + real.size(), 0, kMostLead * sizeof(int64_t));
  }

  __attribute__((noinline)) Chain without_gaps(const int64_t* positions, Range lookups) {
    const int64_t size = lookups.size();
    int64_t count = 0;
    for (int64_t i = 0; i < size; ++i) {
      packed_[count] = positions[i];
      kept_[count] = static_cast<uint8_t>(i);
      count += positions[i] != IndexRule::kNowhere ? 1 : 0;
    }
    std::memcpy(packed_ + count, positions + size, kMostLead * sizeof(int64_t));
    return {packed_, count, lead_, stride_, lookups.begin, kept_};
  }

  IndexRule rule_;
  const void* indices_;
  int64_t lookups_, lead_, stride_;
  Range block_;
  bool are_all_real_ = true;
  int64_t positions_[kBlock + kShortChain];
  int64_t packed_[kShortChain + kMostLead];
  uint8_t kept_[kShortChain];
};

// A table whose slices can be read as whole vectors.
template <class Reduction, class Stored>
using TableView = typename Padded<Stored, kLanes<typename Reduction::Number>>::View;

// Below, a chain is the reducer's window, so an offset is a lookup's number in the chain. `table`
// has been advanced to `component` within a slice, which only the weights need to know.

// For a slice that fits in N lanes. The others get garbage.
template <int N, class Reduction, class Weights, class View>
TORCH_OPS_INLINE auto reduce_narrow(const Reduction& reduction, const Weights& weigh, View table,
                                    int64_t component, Chain chain) {
  using V = Vec<typename Reduction::Number, N>;
  using Offset = typename Reduction::template Offset<V>;
  constexpr int64_t kBytes = sizeof *table.array;
  const auto lift = [&](int64_t i) TORCH_OPS_LAMBDA_INLINE {
    if (chain.lead > 0) {
      const int64_t ahead = chain.address<Reduction>(i + chain.lead) * kBytes;
      prefetch(table.array, ahead);
      if constexpr (N * kBytes > 16) prefetch(table.array, ahead + (N - 1) * kBytes);
    }
    return reduction.lift(
        weigh(load_as<V>(table.at(chain.address<Reduction>(i))), chain.lookup(i), component),
        splat<Offset>(static_cast<LaneOf<Offset>>(i)));
  };
  // In pairs, so that the total waits for every other merge.
  auto total = reduction.template identity<V>();
  int64_t i = 0;
  for (; i + 2 <= chain.count; i += 2)
    total = reduction.merge(total, reduction.merge(lift(i), lift(i + 1)));
  return i < chain.count ? reduction.merge(total, lift(i)) : total;
}

// Calls body(lanes) with enough for a narrow slice. Shorter vectors straddle fewer cache lines.
template <class Number, class Stored, class Body>
TORCH_OPS_INLINE void with_narrow_lanes(int64_t components, const Body& body) {
  constexpr int N = kLanes<Number>, kFew = least(N, 16 / sizeof(Stored));
  if (kFew < N && components <= kFew) return body(std::integral_constant<int, kFew>());
  body(std::integral_constant<int, N>());
}

// kVectors of components, of which none starts after `last`.
template <int kVectors, class Reduction, class Weights, class Stored>
TORCH_OPS_INLINE void reduce_components(const Reduction& reduction, const Weights& weigh,
                                        const Stored* table, int64_t component, Chain chain,
                                        int64_t last, Totals<Reduction> totals) {
  using V = Vec<typename Reduction::Number>;
  constexpr int N = kWidth<V>, kBytes = sizeof(Stored) * kVectors * N;
  typename Reduction::template Total<V> held[kVectors];
  int64_t components[kVectors];
  TORCH_OPS_UNROLL for (int64_t v = 0; v < kVectors; ++v) {
    held[v] = reduction.template identity<V>();
    components[v] = v < kVectors / 2 ? v * N : least(v * N, last);
  }
  typename Reduction::template Offset<V> offset{};
  constexpr int64_t kStep = sizeof(Stored);
  for (int64_t i = 0; i < chain.count; ++i, offset += 1) {
    if (chain.lead > 0) {
      // In a large table, much of a slice's wait is for its page's address, so that starts sooner.
      if constexpr (kBytes > kCacheLine)
        prefetch<2>(table, chain.address<Reduction>(i + Chain::kMostLead) * kStep);
      prefetch_span<kBytes>(table, chain.address<Reduction>(i + chain.lead) * kStep);
    }
    const Stored* cells = table + chain.address<Reduction>(i);
    TORCH_OPS_UNROLL for (int64_t v = 0; v < kVectors; ++v) {
      const V weighed =
          weigh(load_as<V>(cells + components[v]), chain.lookup(i), component + components[v]);
      held[v] = reduction.merge(held[v], reduction.lift(weighed, offset));
    }
  }
  TORCH_OPS_UNROLL for (int64_t v = 0; v < kVectors; ++v) totals.set(components[v], held[v]);
}

// Sets the totals of the first `components`, and perhaps a few more.
template <class Reduction, class Stored, class Weights>
void reduce_chain(const Reduction reduction, const Weights weigh,
                  const TableView<Reduction, Stored>& table, int64_t component, const Chain& given,
                  int64_t components, Totals<Reduction> totals) {
  constexpr int N = kLanes<typename Reduction::Number>;
  // A copy of the whole struct would be one wide load, which has to wait for its narrow stores.
  const Chain chain{given.positions, given.count, given.lead,
                    given.stride,    given.first, given.kept};
  int64_t done = 0;
  for (; components - done > 2 * N; done += 4 * N)
    reduce_components<4>(reduction, weigh, table.array + done, component + done, chain,
                         components - done - N, totals.from(done));
  if (components - done > N) {
    reduce_components<2>(reduction, weigh, table.array + done, component + done, chain,
                         components - done - N, totals.from(done));
  } else if (components > done) {
    with_narrow_lanes<typename Reduction::Number, Stored>(
        components - done, [&](auto lanes) TORCH_OPS_LAMBDA_INLINE {
          totals.set(done, reduce_narrow<decltype(lanes)::value>(reduction, weigh, table.from(done),
                                                                 component + done, chain));
        });
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
