// The general way to scatter, and to reduce bags: a segmented reduction of labelled lookups. Its
// work is dealt out evenly however long a run is, and each run is merged in order.
//
// A block takes a *tile* of neighbouring lookups, as rows of one span each, and a stripe of the
// *components*, which are the elements that a lookup sends from all outer tables. It finishes the
// runs within the tile. The first and the last may reach beyond it, so their totals are *carried*:
// they make a far shorter sorted list, which is reduced in the same way, until one tile holds it
// all. A level chains at most 17 merges and is about 64 times shorter, so kLongestChain is safe.
#pragma once

#include <bit>

#include "cuda/index/bags/labelled.h"
#include "cuda/reduce/slotwise.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/strides.h"

namespace torch_ops::cuda {

// Finds things in the source and the result.
template <class Index>
struct Tables {
  struct Component {
    Index number;  // among those of this launch
    Index outer, element, in_source;
  };

  Divider<Index> slice, keys_per_entry;
  Strides<Index> outer_axes;
  Index outer, bins, first_component, components, last_key, origin_stride, batch_stride;

  Tables(const Extents& extents, Range some_components)
      : slice(extents.slice),
        keys_per_entry(extents.keys_per_entry()),
        outer_axes(extents.outer_axes),
        outer(static_cast<Index>(extents.outer)),
        bins(static_cast<Index>(extents.bins)),
        first_component(static_cast<Index>(some_components.begin)),
        components(static_cast<Index>(some_components.size())),
        last_key(static_cast<Index>(extents.last_key())),
        origin_stride(static_cast<Index>(extents.origin_stride)),
        batch_stride(static_cast<Index>(extents.batch_stride)) {}

  TORCH_OPS_DEVICE Component component(Index number) const {
    Index table = first_component + number;
    const Index element = peel(table, slice);
    return {number, table, element, outer_axes.address(table) + element};
  }

  TORCH_OPS_DEVICE Index in_source(Index entry, Index origin, const Component& component) const {
    return entry * batch_stride + origin * origin_stride + component.in_source;
  }

  TORCH_OPS_DEVICE Index in_result(Index entry, Index bin, const Component& component) const {
    return ((entry * outer + component.outer) * bins + bin) * slice.divisor + component.element;
  }
};

// Where a reduction's results go.
template <class Cell, class Index>
struct Destination {
  Cell* values;
  int64_t* winners = nullptr;  // each is an origin divided by the lookups' `columns`
  Divider<Index> columns{1};
};

// The terms of the first level: N neighbouring cells of the source. An offset is an origin.
template <class Reduction, int N, class Index>
struct SourceTerms {
  static constexpr int kSlots = N, kMostSlots = kPackSize<typename Reduction::Cell>;
  static constexpr int kResidentBlocks = 4;  // at most

  const Index* origins;
  const typename Reduction::Cell* source;

  TORCH_OPS_DEVICE Index origin(Index place) const { return read_only(origins + place); }

  TORCH_OPS_DEVICE auto fetch(const Tables<Index>& tables, Index, Index origin, Index key,
                              const typename Tables<Index>::Component& component) const {
    const Index entry = tables.keys_per_entry.quotient(key);
    return load<N>(source + tables.in_source(entry, greater(origin, 0), component));
  }

  TORCH_OPS_DEVICE static auto lift(const Slotwise<Reduction, N>& slotwise,
                                    const Pack<typename Reduction::Cell, N>& cells, Index origin) {
    return slotwise.lift(cells, static_cast<typename Slotwise<Reduction, N>::Offset>(origin));
  }
};

// Those of the later levels, which are too short for wide accesses to matter.
template <class Reduction, class Index>
struct CarriedTerms {
  static constexpr int kSlots = 1, kMostSlots = 1, kResidentBlocks = 4;

  const typename Reduction::Total* totals;  // [place][component]

  TORCH_OPS_DEVICE Index origin(Index place) const { return place; }

  TORCH_OPS_DEVICE auto fetch(const Tables<Index>& tables, Index place, Index, Index,
                              const typename Tables<Index>::Component& component) const {
    return load<1>(totals + (place * tables.components + component.number));
  }

  TORCH_OPS_DEVICE static auto lift(const Slotwise<Reduction, 1>&,
                                    const Pack<typename Reduction::Total, 1>& total, Index) {
    return total;
  }
};

template <class Reduction, class Terms, class Index>
struct ReduceSpans {
  static constexpr int N = Terms::kSlots;
  using Totals = typename Slotwise<Reduction, N>::Totals;
  static constexpr bool kIsHeavy = N > 1 || kIsPair<typename Reduction::Total>;
  static constexpr int kResidentBlocks =
      least(Terms::kResidentBlocks, sizeof(Index) == 8 || sizeof(Totals) > 32 ? 2
                                    : kIsHeavy                                ? 3
                                                                              : 4);
  using Component = typename Tables<Index>::Component;

  Slotwise<Reduction, N> slotwise;
  Tables<Index> tables;
  Divider<Index> stripes;
  int32_t row_bits;  // a row has 2^row_bits threads
  Index count;
  const Index* keys;
  Terms terms;
  Index* carried_keys;  // two for each tile, or null if there is one tile
  typename Reduction::Total* carried_totals;
  Destination<typename Reduction::Cell, Index> result;

  TORCH_OPS_DEVICE void operator()(int32_t block) const {
    // A span's totals for the run that it finds open, and for the one that it leaves open.
    __shared__ Totals heads[kBlockThreads], tails[kBlockThreads];
    const int32_t thread = this_thread(), row_threads = 1 << row_bits;
    const int32_t rows = kBlockThreads >> row_bits, row = thread >> row_bits;
    Index tile = block;
    const Index lane = peel(tile, stripes) << row_bits | (thread & (row_threads - 1));
    const Component component = tables.component(lesser(lane * N, tables.components - N));
    const Index first = (tile * rows + row) * kSpan;

    const Index tile_key = key_at(tile * rows * kSpan);
    const Index head_key = key_at(row == 0 ? first : first - 1);
    Index span_keys[kSpan], origins[kSpan];
    decltype(terms.fetch(tables, 0, 0, 0, component)) span_terms[kSpan];
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      span_keys[i] = key_at(first + i);
      origins[i] = terms.origin(lesser(first + i, count - 1));
    }
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      span_terms[i] =
          terms.fetch(tables, lesser(first + i, count - 1), origins[i], span_keys[i], component);
    }

    Index key = head_key;
    Totals totals = slotwise.identity();
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      if (span_keys[i] != key) {
        if (key == head_key) {
          heads[thread] = totals;
        } else {
          finish(key, component, totals);
        }
        key = span_keys[i];
        totals = slotwise.identity();
      }
      if (origins[i] != IndexRule::kNowhere)
        slotwise.append(totals, Terms::lift(slotwise, span_terms[i], origins[i]));
    }
    scan_tails(tails, key, row > 0 && key == head_key, totals);

    if (key != head_key) {
      Totals whole = row > 0 ? tails[thread - row_threads] : slotwise.identity();
      slotwise.append(whole, heads[thread]);
      head_key == tile_key ? carry(2 * tile, head_key, component, whole)
                           : finish(head_key, component, whole);
    }
    if (row < rows - 1) return;
    if (key == tile_key && carried_keys != nullptr) {
      carry(2 * tile, key, component, slotwise.identity());
    }
    carry(2 * tile + 1, key, component, totals);
  }

 private:
  // Past the end, lookups miss.
  TORCH_OPS_DEVICE Index key_at(Index place) const {
    const Index key = read_only(keys + lesser(place, count - 1));
    return place < count ? key : tables.last_key;
  }

  // Adds to each tail all that earlier rows have of its run, looking twice as far back each time.
  // CUB's scans want a sequence in neighbouring threads, where these have neighbouring components.
  TORCH_OPS_DEVICE void scan_tails(Totals* tails, Index key, bool reaches_back,
                                   Totals& totals) const {
    __shared__ Index tail_keys[kBlockThreads];
    const int32_t thread = this_thread();
    tails[thread] = totals;
    tail_keys[thread] = key;
    for (int32_t back = 1 << row_bits; __syncthreads_or(reaches_back); back *= 2) {
      if (reaches_back) {
        const Totals later = totals;
        totals = tails[thread - back];
        slotwise.append(totals, later);
      }
      __syncthreads();
      tails[thread] = totals;
      reaches_back = thread >= 2 * back && tail_keys[thread - 2 * back] == key;
    }
  }

  TORCH_OPS_DEVICE void finish(Index key, const Component& component, const Totals& totals) const {
    const Index bin = peel(key, tables.keys_per_entry);
    if (bin == tables.bins) return;
    const Index address = tables.in_result(key, bin, component);
    store(result.values + address, slotwise.finish(totals));
    if constexpr (Reduction::kTracksOffsets) {
      if (result.winners == nullptr) return;
      Pack<int64_t, N> winners;
#pragma unroll
      for (int slot = 0; slot < N; ++slot) {
        const auto origin = static_cast<Index>(totals[slot].second);
        winners[slot] = origin < 0 ? origin : result.columns.quotient(origin);
      }
      store(result.winners + address, winners);
    }
  }

  TORCH_OPS_DEVICE void carry(Index place, Index key, const Component& component,
                              const Totals& totals) const {
    if (carried_keys == nullptr) return finish(key, component, totals);
    if (component.number == 0) carried_keys[place] = key;
    store(carried_totals + (place * tables.components + component.number), totals);
  }
};

// Enough threads for whole cache lines of a slice, and more if there are too few spans for the
// rows.
inline int64_t threads_in_a_row(const Extents& extents, int slots, int64_t count) {
  constexpr int64_t kEnough = 16;
  const auto whole = [](int64_t n) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(n)); };
  const int64_t spare = kBlockThreads / whole(ceil_div(count, kSpan));
  return greatest(least(whole(extents.slice / slots), kEnough),
                  least(whole(extents.outer * extents.slice / slots), spare));
}

// A component carries a total for about every 64 lookups. Bags never hold what they gather, so wide
// slices go a range of components at a time, which keeps that to a few totals for each lookup and
// one for each result.
inline int64_t components_at_once(const Extents& extents) {
  constexpr int64_t kLookupsToACarry = 64, kFewest = 256;
  const int64_t spare = extents.results() + kResidentThreads;
  return round_up(spare * kLookupsToACarry / extents.all_lookups() + 1, kFewest);
}

// Writes the bins that have a run, and no others.
template <class Reduction, class Terms, class Index>
void reduce_spans(const Reduction& reduction, const Extents& extents, Range some_components,
                  int64_t count, const Index* keys, const Terms& terms,
                  const Destination<typename Reduction::Cell, Index>& result) {
  const int64_t components = some_components.size();
  // The rows set the order of sums, so they are laid out as if the source were aligned.
  const int slots = extents.slice % Terms::kMostSlots == 0 ? Terms::kMostSlots : 1;
  const int64_t row_threads = threads_in_a_row(extents, slots, count);
  const int64_t stripes = ceil_div(components, row_threads * Terms::kSlots);
  const int64_t tiles = ceil_div(count, kBlockThreads / row_threads * kSpan);
  const auto reduce = [&](Index* carried_keys, typename Reduction::Total* carried_totals) {
    launch_blocks(tiles * stripes,
                  ReduceSpans<Reduction, Terms, Index>{
                      .slotwise = {reduction},
                      .tables = Tables<Index>(extents, some_components),
                      .stripes = Divider<Index>(stripes),
                      .row_bits = std::countr_zero(static_cast<uint64_t>(row_threads)),
                      .count = static_cast<Index>(count),
                      .keys = keys,
                      .terms = terms,
                      .carried_keys = carried_keys,
                      .carried_totals = carried_totals,
                      .result = result});
  };
  if (tiles == 1) return reduce(nullptr, nullptr);
  const Scratch<Index> carried_keys(2 * tiles);
  const Scratch<typename Reduction::Total> carried_totals(2 * tiles * components);
  reduce(carried_keys.get(), carried_totals.get());
  reduce_spans(reduction, extents, some_components, 2 * tiles, carried_keys.get(),
               CarriedTerms<Reduction, Index>{carried_totals.get()}, result);
}

}  // namespace torch_ops::cuda
