// Reduces messages as spans (bags/spans.h). Edges that do not come in bags are sorted first.
#pragma once

#include "cuda/index/edges/ends.h"
#include "cuda/index/edges/factors.h"
#include "cuda/index/scatter/reduce.h"

namespace torch_ops::cuda {

// N neighbouring components of a message. An offset is its edge's label.
template <class Reduction, int N, class Index>
struct MessageTerms {
  using Cell = typename Reduction::Cell;
  using Number = Compute<Cell>;
  static constexpr int kSlots = N, kMostSlots = kPackSize<Cell>,
                       kResidentBlocks = sizeof(Index) == 8 ? 1 : 2;

  struct Term {
    Pack<Cell, N> cells;
    Number weight, scale;
    Index label;
  };

  ListedEdges<Index> listed;
  const Cell* rows;
  EdgeWeights<Cell, Index> weights;

  TORCH_OPS_DEVICE Index origin(Index place) const { return listed.origin(place); }

  TORCH_OPS_DEVICE Term fetch(const Tables<Index>& tables, Index place, Index origin, Index key,
                              const typename Tables<Index>::Component& component) const {
    const Edge<Index> edge = listed.at(place, origin, key, tables.keys_per_entry);
    Term term{load<N>(rows + tables.in_source(edge.entry, greater(origin, 0), component)),
              weights.weight(edge, component.element), weights.scale(edge),
              weights.label(edge.number)};
    if constexpr (N == 1 && !Reduction::kSelects)
      term.scale = weights.gated(term.scale, edge, component.element);
    return term;
  }

  TORCH_OPS_DEVICE static auto lift(const Slotwise<Reduction, N>& slotwise, const Term& term,
                                    Index) {
    using Offset = typename Slotwise<Reduction, N>::Offset;
    using Product =
        std::conditional_t<std::is_integral_v<Number>, uint64_t, Number>;  // which wraps
    const Product factor = Reduction::kSelects ? term.weight : term.weight * term.scale;
    typename Slotwise<Reduction, N>::Totals totals;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      Number message =
          static_cast<Number>(static_cast<Product>(static_cast<Number>(term.cells[slot])) * factor);
      if (Reduction::kSelects) message = static_cast<Cell>(message);
      if (N == 1 && !Reduction::kSelects && term.scale == 0) message = 0;  // a closed gate
      totals[slot] = slotwise.reduction.lift(static_cast<typename Reduction::Number>(message),
                                             static_cast<Offset>(term.label));
    }
    return totals;
  }
};

template <class Index, class Reduction, class T>
void reduce_messages(const Reduction& reduction, const Edges& edges, bool is_reversed,
                     const Rows& rows, T* values, int64_t* winners) {
  const EdgeEnd& from = is_reversed ? edges.target : edges.source;
  const EdgeEnd& to = is_reversed ? edges.source : edges.target;
  const Extents extents = Extents::of_bags(edges.as_bags(from, rows, to));
  const LabelledLookups<Index> labelled(extents.all_lookups());
  const Index *origins = labelled.origins.get(), *order = nullptr;
  std::optional<Scratch<Index>> nodes;
  if (to.has_bags()) {
    list_bags(extents, from.rule, from.indices, to.bag_offsets, labelled);
  } else {
    sort_lookups(Extents::of_scatter(edges.as_scatter(to)), to.rule, to.indices, nullptr,
                 Reduction::kSelects, labelled);
    locate_end(edges, from, origins, nodes.emplace(extents.all_lookups()).get());
    order = std::exchange(origins, nodes->get());
  }

  const ListedEdges<Index> listed{origins, order, static_cast<Index>(edges.count), is_reversed};
  const auto* const cells = static_cast<const T*>(rows.data);
  const EdgeWeights<T, Index> weights(edges);
  const auto reduce = [&](const auto& terms) {
    reduce_runs(reduction, extents, labelled.keys.get(), terms,
                Destination<T, Index>{values, winners});
  };
  if constexpr (kIsUsual<T, Index>) {
    constexpr int N = kPackSize<T>;
    if (takes_packs<T>(edges, rows)) {
      if constexpr (Reduction::kSelects) {
        return reduce(MessageTerms<Reduction, N, Index>{listed, cells, weights});
      } else {
        const SourceTerms<Reduction, N, Index> plain{origins, cells};
        if (edges.weights == nullptr && edges.scales == nullptr) return reduce(plain);
        const int64_t count = extents.all_lookups() * edges.heads;
        const Scratch<float> factors(count);
        launch(count, ListFactors<T>{listed, Divider<Index>(edges.heads),
                                     Divider<Index>(extents.keys_per_entry()), labelled.keys.get(),
                                     weights, factors.get()});
        return reduce(ScaledTerms<Reduction>{plain, factors.get(), weights.heads, weights.width});
      }
    }
  }
  reduce(MessageTerms<Reduction, 1, Index>{listed, cells, weights});
}

// Of any that reduce_messages() computes. The messages themselves are never numbered.
inline int64_t largest_index(const Edges& edges, bool is_reversed, const Rows& rows) {
  const EdgeEnd& to = is_reversed ? edges.source : edges.target;
  // components_at_once() keeps the carried totals below this.
  const int64_t totals = edges.batch * (2 * to.nodes() * edges.row_size() + 8 * edges.count);
  return greatest(totals, largest_index(edges, is_reversed ? edges.target : edges.source, rows));
}

}  // namespace torch_ops::cuda
