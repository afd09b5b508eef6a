// Reduces messages as bags. Edges that do not come in bags are grouped first.
#include "cpu/index/bags/reduce.isa.h"

#include "cpu/index/bags/reducer.isa.h"
#include "cpu/index/edges/weights.isa.h"
#include "cpu/index/scatter/groups.h"
#include "cpu/reduce/sum.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

struct Messages {
  const Edges& edges;
  const GatherGeometry& geometry;
  const Listing& listing;
  const Bags& bags;
  const void* rows;
  void* result;
  int64_t* winners;

  void reduce(Statistic statistic, Element element) const {
    if (edges.gate != Gate::none) {
      with_float_type(element, [&]<class T>(T) { sum<T, GatedWeights<T>>(); });
    } else if (edges.weights == nullptr && edges.scales == nullptr) {
      reduce_bags(geometry, statistic, element, rows, listing, bags, result, winners);
    } else if (statistic != Statistic::sum) {
      with_float_type<int64_t>(element, [&]<class T>(T) {
        using Rule = Extreme<Compute<T>, VectorMath>;
        run<T, HeadWeights<T, /*kRounds=*/true>>(
            Reduction<Rule, /*kTracks=*/true>{Rule(statistic == Statistic::min)});
      });
    } else if (edges.heads == 1 && element <= Element::float32) {
      with_type<float, BFloat16, Float16>(element, [&]<class T>(T) { sum<T, EdgeFactors<T>>(); });
    } else {
      with_float_type<int64_t>(element, [&]<class T>(T) { sum<T, HeadWeights<T>>(); });
    }
  }

  template <class Stored, class Weights>
  void sum() const {
    run<Stored, Weights>(Summation<Compute<Stored>>());
  }

  template <class Stored, class Weights, class Reduction>
  void run(const Reduction& reduction) const {
    BagReducer(reduction, geometry, static_cast<const Stored*>(rows), listing, bags,
               static_cast<Stored*>(result), winners, Weights{edges, listing})
        .run();
  }
};

}  // namespace

void reduce_edges(const Edges& given, bool is_reversed, Statistic statistic, Element element,
                  const Rows& rows, void* result, int64_t* winners) {
  const Targets targets(given, is_reversed || given.scales != nullptr || given.gate != Gate::none);
  Edges edges = given;
  edges.target = targets.end;
  const EdgeEnd& from = is_reversed ? edges.target : edges.source;
  const EdgeEnd& to = is_reversed ? given.source : given.target;
  const GatherGeometry geometry = edges.as_bags(from, rows, to);
  const auto reduce = [&](const Bags& bags, const int64_t* order) {
    const Listing listing{from.indices, order, edges.batch * edges.count, edges.period};
    Messages{edges, geometry, listing, bags, rows.data, result, winners}.reduce(statistic, element);
  };
  if (to.has_bags()) return reduce(GivenBags(geometry, to.bag_offsets), nullptr);
  const Groups groups(edges.as_scatter(to), to.indices, nullptr, locate_lookups,
                      Groups::Members::of_all_tables);
  reduce(groups.bags, groups.members);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
