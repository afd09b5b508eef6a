// Reduces slices into bins, with no atomics, in an order that depends only on the indices and the
// shapes. The lookups are labelled, which for a scatter means sorted, and then each run is reduced.
#pragma once

#include "cuda/index/bags/short_bags.h"
#include "cuda/index/bags/spans.h"
#include "cuda/index/scatter/assemble.h"
#include "cuda/index/scatter/columns.h"
#include "cuda/index/scatter/groups.h"

namespace torch_ops::cuda {

// Gives every bin the result of receiving nothing.
template <class Reduction>
struct ClearBins {
  static constexpr int N = kPackSize<typename Reduction::Cell>;
  static constexpr int kPacks = 4;  // to a thread
  static constexpr int kBlockCells = kPacks * kBlockThreads * N;

  Slotwise<Reduction, N> slotwise;
  int64_t count;
  typename Reduction::Cell* result;

  TORCH_OPS_DEVICE void operator()(int32_t block) const {
    const auto nothing = slotwise.finish(slotwise.identity());
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const int64_t first = int64_t{block} * kBlockCells + (i * kBlockThreads + this_thread()) * N;
      if (first + N <= count) store(result + first, nothing);
    }
    if (block == 0 && this_thread() < count % N) result[count - 1 - this_thread()] = nothing[0];
  }
};

template <class Reduction, class Index>
void clear_bins(const Reduction& reduction, const Extents& extents,
                const Destination<typename Reduction::Cell, Index>& result) {
  const int64_t count = extents.results();
  if constexpr (Reduction::kTracksOffsets) {
    fill_bytes(result.values, 0, count * sizeof(*result.values));
    if (result.winners != nullptr) fill_bytes(result.winners, -1, count * sizeof(int64_t));
  } else {
    using Body = ClearBins<Reduction>;
    launch_blocks(ceil_div(count, Body::kBlockCells), Body{{reduction}, count, result.values});
  }
}

// The floats that networks run in, and tensors of an ordinary size.
template <class T, class Index>
inline constexpr bool kIsUsual = std::is_same_v<Compute<T>, float> && sizeof(Index) == 4;

// Whether a whole slice can be read in aligned packs.
template <class T>
bool is_in_packs(const Extents& extents, const T* source) {
  int64_t steps = extents.slice | extents.origin_stride | extents.batch_stride;
  for (const int64_t stride : extents.outer_axes.strides) steps |= stride;
  return steps % kPackSize<T> == 0 && is_aligned(source);
}

template <class Reduction, class Terms, class T, class Index>
void reduce_runs(const Reduction& reduction, const Extents& extents, const Index* keys,
                 const Terms& terms, const Destination<T, Index>& result) {
  announce(Strategy::sorted);
  clear_bins(reduction, extents, result);
  const int64_t components = extents.outer * extents.slice, step = components_at_once(extents);
  for (int64_t first = 0; first < components; first += step) {
    reduce_spans(reduction, extents, Range{first, least(first + step, components)},
                 extents.all_lookups(), keys, terms, result);
  }
}

template <class Reduction, class T, class Index>
void reduce_slices(const Reduction& reduction, const Extents& extents,
                   const LabelledLookups<Index>& labelled, const T* source,
                   const Destination<T, Index>& result) {
  const auto reduce = [&]<int N>() {
    reduce_runs(reduction, extents, labelled.keys.get(),
                SourceTerms<Reduction, N, Index>{labelled.origins.get(), source}, result);
  };
  if constexpr (kIsUsual<T, Index>) {
    if (is_in_packs(extents, source)) return reduce.template operator()<kPackSize<T>>();
  }
  reduce.template operator()<1>();
}

// Lookups are not counted, so there is no divisor. A selection must be a Contest.
template <class Index, class Reduction, class T>
  requires(!Reduction::kDivides && Reduction::kSelects == Reduction::kTracksOffsets)
void scatter(const Reduction& reduction, const GatherGeometry& geometry, const T* updates,
             const void* indices, const int64_t* bag_offsets, T* values,
             int64_t* winners = nullptr) {
  const Extents extents = Extents::of_scatter(geometry);
  const Destination<T, Index> result{values, winners, Divider<Index>(geometry.index.columns)};
  if (extents.lookups == 0 || extents.origins == 0) return clear_bins(reduction, extents, result);
  if constexpr (kIsUsual<T, Index> && !Reduction::kSelects) {
    using Stripes = SortStripes<Reduction>;
    if (Stripes::fits(geometry) && takes(Strategy::columns, Stripes::pays(geometry))) {
      announce(Strategy::columns);
      clear_bins(reduction, extents, result);
      return Stripes::run(reduction, geometry, updates, indices, values);
    }
  }
  const LabelledLookups<Index> sorted(extents.all_lookups());
  sort_lookups(extents, geometry.index, indices, bag_offsets, Reduction::kSelects, sorted);
  if constexpr (kIsUsual<T, Index> && !Reduction::kSelects) {
    using Assembly = AssemblePieces<Reduction>;
    if (Assembly::fits(extents) && takes(Strategy::assembled, Assembly::pays(extents))) {
      announce(Strategy::assembled);
      return assemble(reduction, extents, sorted, updates, values);
    }
  }
  reduce_slices(reduction, extents, sorted, updates, result);
}

// The same for bags.
template <class Index, class Reduction, class T>
  requires(!Reduction::kDivides && Reduction::kSelects == Reduction::kTracksOffsets)
void reduce_bags(const Reduction& reduction, const GatherGeometry& geometry, const T* params,
                 const void* indices, const int64_t* bag_offsets, T* values, int64_t* winners) {
  const Extents extents = Extents::of_bags(geometry);
  if constexpr (kIsUsual<T, Index>) {
    using Direct = ReduceShortBags<Reduction>;
    if (bag_offsets == nullptr && is_in_packs(extents, params) && Direct::fits(extents) &&
        takes(Strategy::direct, Direct::pays(extents))) {
      announce(Strategy::direct);
      const auto run = [&]<class Any>(const Any& any) {
        ReduceShortBags<Any>::run(any, extents, geometry.index, params, indices, values, winners);
      };
      if constexpr (Reduction::kSelects) {  // a thread knows if its bag is empty
        using Rule = typename Reduction::Rule;
        return winners != nullptr ? run(CellReduction<T, Rule, true>{{reduction.reducer}})
                                  : run(CellReduction<T, Rule>{{reduction.reducer}});
      } else {
        return run(reduction);
      }
    }
  }
  const LabelledLookups<Index> listed(extents.all_lookups());
  list_bags(extents, geometry.index, indices, bag_offsets, listed);
  reduce_slices(reduction, extents, listed, params, Destination<T, Index>{values, winners});
}

}  // namespace torch_ops::cuda
