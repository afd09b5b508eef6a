// Reduces messages as bags. Edges that do not come in bags are grouped first.
#include "cpu/index/bags/reduce.isa.h"

#include "core/strategy.h"
#include "cpu/index/bags/reducer.isa.h"
#include "cpu/index/edges/weights.isa.h"
#include "cpu/index/scatter/group.isa.h"
#include "cpu/reduce/sum.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

struct EdgeReduction {
  const Edges& edges;
  const EdgeEnd &from, &to;
  Statistic statistic;
  Element element;
  const Rows& rows;
  void* result;
  int64_t* winners;

  void reduce() const {
    const Listing given{.indices = from.indices, .period = edges.period};
    const GatherGeometry geometry = edges.as_bags(from, rows, to);
    if (to.has_bags()) return reduce(geometry, given, GivenBags(geometry, to.bag_offsets));
    const int64_t count = edges.batch * edges.count;
    const bool packs =
        uses(Strategy::packed_edges, from.nodes() <= INT32_MAX && count <= UINT32_MAX);
    const GatherGeometry scatter = edges.as_scatter(to);
    const auto read = [&](Range lookups, int64_t* bins, int64_t* members) {
      find_bins(scatter, to.indices, lookups, bins);
      if (members == nullptr) return;
      if (packs) return pack(given, lookups, members);
      for (int64_t i = 0; i < lookups.size(); ++i) members[i] = lookups.begin + i;
    };
    const Groups groups(count, edges.batch * to.nodes(), reader_of(read));
    GatherGeometry grouped = geometry;
    if (packs) grouped.index = {.axes = geometry.index.axes};
    reduce(grouped, {packs ? nullptr : from.indices, groups.members, packs, edges.period},
           groups.bags);
  }

  // Whether one float32 is all that an edge's weight takes.
  bool has_factors() const {
    return (edges.weights != nullptr || edges.scales != nullptr) && edges.gate == Gate::none &&
           statistic == Statistic::sum && edges.heads == 1 && element != Element::float64 &&
           element != Element::int64;
  }

  // To fetch an edge's node and factor after the sort would cost a cache line each. So they are
  // sorted along, as the upper and the lower half of its member. Without a factor, its number is.
  void pack(const Listing& given, Range lookups, int64_t* members) const {
    int64_t nodes[Groups::kMostRead];
    float room[Groups::kMostRead];
    const float* factors = nullptr;
    given.locate(from.rule, lookups, nodes);
    if (has_factors()) {
      with_type<float, BFloat16, Float16>(element, [&]<class T>(T) {
        factors = EdgeFactors<T>{edges, given}.prepare(lookups, room);
      });
    }
    for_each_vector<kLanes<int64_t>>(
        lookups.size(), [](int64_t) {},
        [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
          using V = Vec<int64_t, lanes>;
          const V lower = factors != nullptr
                              ? convert<int64_t>(load<Vec<uint32_t, lanes>>(factors + i))
                              : lane_numbers<V>() + (lookups.begin + i);
          store(members + i, load<V>(nodes + i) << 32 | lower);
        });
  }

  void reduce(const GatherGeometry& geometry, const Listing& listing, const Bags& bags) const {
    const auto sum = [&]<class Stored>(Stored stored, const auto& weights) {
      run(stored, Summation<Compute<Stored>>(), weights, geometry, listing, bags);
    };
    if (has_factors()) {
      with_type<float, BFloat16, Float16>(
          element, [&]<class T>(T) { sum(T(), EdgeFactors<T>{edges, listing}); });
    } else if (edges.gate != Gate::none) {
      with_float_type(element, [&]<class T>(T) { sum(T(), GatedWeights<T>(edges, listing)); });
    } else if (edges.weights == nullptr && edges.scales == nullptr) {
      reduce_bags(geometry, statistic, element, rows.data, listing, bags, result, winners);
    } else if (statistic == Statistic::sum) {
      with_float_type<int64_t>(element,
                               [&]<class T>(T) { sum(T(), HeadWeights<T>(edges, listing)); });
    } else {
      with_float_type<int64_t>(element, [&]<class T>(T) {
        using Rule = Extreme<Compute<T>, VectorMath>;
        run(T(), Reduction<Rule, /*kTracks=*/true>{Rule(statistic == Statistic::min)},
            HeadWeights<T, /*kRounds=*/true>(edges, listing), geometry, listing, bags);
      });
    }
  }

  template <class Stored, class Reduction, class Weights>
  void run(Stored, const Reduction& reduction, const Weights& weights,
           const GatherGeometry& geometry, const Listing& listing, const Bags& bags) const {
    BagReducer(reduction, geometry, static_cast<const Stored*>(rows.data), listing, bags,
               static_cast<Stored*>(result), winners, weights)
        .run();
  }
};

}  // namespace

void reduce_edges(const Edges& given, bool is_reversed, Statistic statistic, Element element,
                  const Rows& rows, void* result, int64_t* winners) {
  const Targets targets(given, is_reversed || given.scales != nullptr || given.gate != Gate::none);
  Edges edges = given;
  edges.target = targets.end;
  EdgeReduction{edges,
                is_reversed ? edges.target : edges.source,
                is_reversed ? given.source : given.target,
                statistic,
                element,
                rows,
                result,
                winners}
      .reduce();
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
