// A sum of messages that are read in packs. Each edge's factor is worked out once beforehand, where
// otherwise every thread of its row would do that.
#pragma once

#include "cuda/index/bags/spans.h"
#include "cuda/index/edges/weights.h"

namespace torch_ops::cuda {

// Gives each listed edge, and each head, its weight times its target's scale.
template <class T>
struct ListFactors {
  ListedEdges<int32_t> listed;
  Divider<int32_t> heads, keys_per_entry;
  const int32_t* keys;
  EdgeWeights<T, int32_t> weights;
  float* factors;

  TORCH_OPS_DEVICE void operator()(int32_t item) const {
    int32_t place = item;
    const int32_t head = peel(place, heads);
    const auto edge =
        listed.at(place, listed.origin(place), read_only(keys + place), keys_per_entry);
    factors[item] = weights.weight(edge, head * weights.width.divisor) * weights.scale(edge);
  }
};

template <class Reduction>
struct ScaledTerms : SourceTerms<Reduction, kPackSize<typename Reduction::Cell>, int32_t> {
  using Cell = typename Reduction::Cell;
  static constexpr int N = kPackSize<Cell>;
  using Cells = SourceTerms<Reduction, N, int32_t>;

  struct Term {
    Pack<Cell, N> cells;
    float factor;
  };

  const float* factors;
  int32_t heads;
  Divider<int32_t> width;

  TORCH_OPS_DEVICE Term fetch(const Tables<int32_t>& tables, int32_t place, int32_t origin,
                              int32_t key, const Tables<int32_t>::Component& component) const {
    return {Cells::fetch(tables, place, origin, key, component),
            read_only(factors + (place * heads + width.quotient(component.element)))};
  }

  TORCH_OPS_DEVICE static auto lift(const Slotwise<Reduction, N>& slotwise, const Term& term,
                                    int32_t) {
    typename Slotwise<Reduction, N>::Totals totals;
#pragma unroll
    for (int slot = 0; slot < N; ++slot)
      totals[slot] = slotwise.reduction.lift(static_cast<float>(term.cells[slot]) * term.factor, 0);
    return totals;
  }
};

}  // namespace torch_ops::cuda
