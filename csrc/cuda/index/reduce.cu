// Scatters, bags and edges are in one file because they share their kernels.
#include "core/reducers.h"
#include "cuda/index/edges/reduce.h"
#include "cuda/index/scatter/distinct.h"
#include "cuda/index/scatter/reduce.h"
#include "cuda/runtime/entry_points.h"

namespace torch_ops::cuda {
namespace {

// Its numbers and its offsets are equally wide, so that a total has no padding to copy.
template <class T, class Index, class Offset = std::conditional_t<sizeof(T) == 8, int64_t, Index>>
using ExtremeFor =
    Extreme<std::conditional_t<std::is_integral_v<T>, Offset,
                               std::conditional_t<sizeof(Offset) == 8, double, float>>,
            IndexingMath<Offset>>;

template <class T>
using SumOf = CellReduction<T, Sum<Compute<T>, ScalarMath>>;

template <class T, class Index>
CellContest<T, ExtremeFor<T, Index>> contest_for(Statistic statistic) {
  return {{{ExtremeFor<T, Index>(statistic == Statistic::min)}}};
}

// Calls visit(reduction, Index{}).
template <class Visit>
void with_reduction(Statistic statistic, Element element, const Extents& extents,
                    const Visit& visit) {
  with_index(is_narrow(extents.largest_index()), [&]<class Index>(Index index) {
    const auto sum = [&]<class T>(T) { visit(SumOf<T>{}, index); };
    if (statistic == Statistic::sum) {
      // Unsigned integers give the same bits, and their overflow is defined.
      if (element == Element::int32) return sum(uint32_t{});
      if (element == Element::int64) return sum(uint64_t{});
      return with_float(element, sum);
    }
    if (statistic == Statistic::mean) {
      return with_float(element, [&]<class T>(T) {
        visit(CellReduction<T, CountingMean<Compute<T>, ScalarMath>>{}, index);
      });
    }
    with_element(element, [&]<class T>(T) { visit(contest_for<T, Index>(statistic), index); });
  });
}

void scatter_any(const GatherGeometry& geometry, Statistic statistic, Element element,
                 const void* updates, const void* indices, const int64_t* bag_offsets, void* result,
                 int64_t* winners) {
  with_reduction(statistic, element, Extents::of_scatter(geometry),
                 [&]<class Reduction, class Index>(const Reduction& reduction, Index) {
                   using T = typename Reduction::Cell;
                   scatter<Index>(reduction, geometry, static_cast<const T*>(updates), indices,
                                  bag_offsets, static_cast<T*>(result), winners);
                 });
}

}  // namespace

void scatter_sum(const GatherGeometry& geometry, Element element, const void* updates,
                 const void* indices, const int64_t* bag_offsets, void* result) {
  const bool is_float = element != Element::int32 && element != Element::int64;
  if (!geometry.indices_are_distinct || !is_float)
    return scatter_any(geometry, Statistic::sum, element, updates, indices, bag_offsets, result,
                       nullptr);
  announce(Strategy::distinct);
  with_index(is_narrow(Extents::of_scatter(geometry).largest_index()), [&]<class Index>(Index) {
    with_float(element, [&]<class T>(T) {
      PlaceDistinct<T, Index>::run(geometry, static_cast<const T*>(updates), indices,
                                   static_cast<T*>(result));
    });
  });
}

void scatter_reduce(const GatherGeometry& geometry, Statistic statistic, Element element,
                    const void* updates, const void* indices, void* result, int64_t* winners) {
  scatter_any(geometry, statistic, element, updates, indices, nullptr, result, winners);
}

void gather_reduce(const GatherGeometry& geometry, Statistic statistic, Element element,
                   const void* params, const void* indices, const int64_t* bag_offsets,
                   void* result, int64_t* winners) {
  with_reduction(statistic, element, Extents::of_bags(geometry),
                 [&]<class Reduction, class Index>(const Reduction& reduction, Index) {
                   using T = typename Reduction::Cell;
                   reduce_bags<Index>(reduction, geometry, static_cast<const T*>(params), indices,
                                      bag_offsets, static_cast<T*>(result), winners);
                 });
}

void reduce_edges(const Edges& edges, bool is_reversed, Statistic statistic, Element element,
                  const Rows& rows, void* result, int64_t* winners) {
  with_index(is_narrow(largest_index(edges, is_reversed, rows)), [&]<class Index>(Index) {
    const auto reduce = [&]<class Reduction>(const Reduction& reduction) {
      reduce_messages<Index>(reduction, edges, is_reversed, rows,
                             static_cast<typename Reduction::Cell*>(result), winners);
    };
    const bool adds = statistic == Statistic::sum;
    if (element == Element::int64)
      return adds ? reduce(SumOf<uint64_t>{}) : reduce(contest_for<int64_t, Index>(statistic));
    with_float(element, [&]<class T>(T) {
      adds ? reduce(SumOf<T>{}) : reduce(contest_for<T, Index>(statistic));
    });
  });
}

}  // namespace torch_ops::cuda
