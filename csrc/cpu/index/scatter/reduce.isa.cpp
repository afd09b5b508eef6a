// The scatters that reduce. They group the lookups by bin and reduce each group as a bag, unless
// the slices are so narrow that it is quicker to follow the indices as they come.
#include "cpu/index/bags/reduce.isa.h"

#include "cpu/index/scatter/contest.isa.h"
#include "cpu/index/scatter/group.isa.h"
#include "cpu/index/scatter/packed_contest.isa.h"
#include "cpu/index/scatter/unsorted.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

struct Scatter {
  const GatherGeometry& geometry;
  Statistic statistic;
  Element element;
  const void* updates;
  const void* indices;
  const int64_t* bag_offsets;
  void* result;
  int64_t* winners;

  void run() const {
    if (takes_packed()) return run_packed();
    if (takes_contest()) return run_contest();
    if (!(takes_unsorted() && run_unsorted())) run_grouped();
  }

  bool takes_packed() const {
    constexpr int64_t kManyRows = 64, kMostBins = 2;  // for each row
    const bool has_kernel = element < Element::float64 || element == Element::int32;
    const int64_t rows = geometry.lookups;
    return statistic >= Statistic::max && has_kernel && rows > 0 && rows < INT32_MAX - 1 &&
           geometry.slice.count() * geometry.index.columns == 1 &&
           takes(Strategy::packed, rows >= kManyRows && geometry.index.bins() <= kMostBins * rows);
  }

  void run_packed() const {
    with_type<float, BFloat16, Float16, int32_t>(element, [&]<class T>(T) {
      PackedContest(geometry, statistic == Statistic::min, static_cast<const T*>(updates), indices,
                    static_cast<T*>(result), winners)
          .run();
    });
  }

  bool takes_contest() const {
    constexpr int64_t kFewLookups = 8;  // to a bin
    if (statistic < Statistic::max) return false;
    if (geometry.starts_from_result) return true;
    const bool has_kernel =
        element != Element::uint8 && element != Element::int8 && element != Element::int16;
    const bool is_sparse = geometry.lookups < kFewLookups * geometry.index.bins();
    const bool is_single = geometry.slice.count() * geometry.index.columns == 1;
    return has_kernel && takes(Strategy::direct, is_single && is_sparse);
  }

  void run_contest() const {
    with_float_type<int32_t, int64_t>(element, [&]<class T>(T) {
      contest_in_order(geometry, statistic == Statistic::min, static_cast<const T*>(updates),
                       indices, static_cast<T*>(result), winners);
    });
  }

  bool takes_unsorted() const {
    const bool adds = statistic == Statistic::sum ||
                      (statistic == Statistic::mean && geometry.lookups <= INT32_MAX);
    const bool selects_elements = statistic >= Statistic::max && geometry.slice.count() == 1;
    const bool has_plain_bags =
        geometry.bags == GatherGeometry::kNoBags || (geometry.bags == 1 && bag_offsets == nullptr);
    return geometry.lookups > 0 && has_plain_bags && geometry.update_stride == 0 &&
           (adds || selects_elements) && takes(Strategy::unsorted, !adds || !is_worth_grouping());
  }

  // Narrow slices take less time to add than to sort. Those that are in order need no sort.
  bool is_worth_grouping() const {
    constexpr int64_t kWideSlice = 16;
    const int64_t slice = geometry.slice.count();
    return slice >= kWideSlice ||
           (statistic == Statistic::sum && slice > UnsortedPlan::kMostTogether &&
            geometry.bags == GatherGeometry::kNoBags &&
            geometry.lookups >= 2 * geometry.index.bins() && seem_in_order(geometry, indices));
  }

  bool run_unsorted() const {
    bool is_done = false;
    const auto run = [&]<class Stored>(Stored, const auto& reduction) {
      is_done = UnsortedScatter(reduction, statistic == Statistic::mean, geometry,
                                static_cast<const Stored*>(updates), indices,
                                static_cast<Stored*>(result), winners)
                    .run();
    };
    if (statistic < Statistic::max) {
      with_float_type<int32_t, int64_t>(element,
                                        [&]<class T>(T) { run(T(), Summation<Compute<T>>()); });
    } else {
      // One element at a time, 64 bits cost no more than fewer.
      with_any_type(element, [&]<class T>(T) {
        using Rule =
            Extreme<std::conditional_t<std::is_integral_v<T>, int64_t, double>, VectorMath>;
        run(T(), Contest<Rule>{{Rule(statistic == Statistic::min)}});
      });
    }
    return is_done;
  }

  void run_grouped() const {
    const Groups groups = group_lookups(geometry, indices, bag_offsets);
    reduce_bags(geometry.as_bags_of_updates(), statistic, element, updates, {groups.members},
                groups.bags, result, winners);
    const int64_t columns = geometry.index.columns;
    if (winners == nullptr || columns == 1) return;
    // The winners are lookups, and have to be rows.
    parallel_for(geometry.tables() * geometry.index.bins() * geometry.slice.count(), 1,
                 [&](Range some) {
                   for (int64_t i = some.begin; i < some.end; ++i) {
                     if (winners[i] > 0) winners[i] /= columns;
                   }
                 });
  }
};

}  // namespace

void scatter_sum(const GatherGeometry& geometry, Element element, const void* updates,
                 const void* indices, const int64_t* bag_offsets, void* result) {
  Scatter{geometry, Statistic::sum, element, updates, indices, bag_offsets, result, nullptr}.run();
}

void scatter_reduce(const GatherGeometry& geometry, Statistic statistic, Element element,
                    const void* updates, const void* indices, void* result, int64_t* winners) {
  Scatter{geometry, statistic, element, updates, indices, nullptr, result, winners}.run();
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
