// The factors of an edge's weight, which core/edges.h describes.
#pragma once

#include "core/edges.h"
#include "cuda/reduce/math.h"
#include "cuda/simd/divider.h"
#include "cuda/simd/elements.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {

// An edge that is not skipped.
template <class Index>
struct Edge {
  Index entry, number;  // among those of all batch entries
  Index source, target;
};

// The edges in order of their keys. An origin is the node whose row an edge carries.
template <class Index>
struct ListedEdges {
  const Index* origins;
  const Index* order;  // of the edges within each batch entry, or null if it is the given one
  Index count;         // of those
  bool is_reversed;

  TORCH_OPS_DEVICE Index origin(Index place) const { return read_only(origins + place); }

  // What is skipped, or goes to no bin, still gets ends that exist.
  TORCH_OPS_DEVICE Edge<Index> at(Index place, Index origin, Index key,
                                  const Divider<Index>& keys_per_entry) const {
    const Index from = greater(origin, 0),
                to = lesser(peel(key, keys_per_entry), keys_per_entry.divisor - 2);
    return {key, order != nullptr ? key * count + read_only(order + place) : place,
            is_reversed ? to : from, is_reversed ? from : to};
  }
};

template <class T, class Index>
struct EdgeWeights {
  using Number = Compute<T>;

  const T *weights, *gate_weights;
  const Number* scales;
  Gate gate;
  Rows gate_params, gate_results;
  Index heads, targets;
  Divider<Index> width, period;

  explicit EdgeWeights(const Edges& edges)
      : weights(static_cast<const T*>(edges.weights)),
        gate_weights(static_cast<const T*>(edges.gate_weights)),
        scales(static_cast<const Number*>(edges.scales)),
        gate(edges.gate),
        gate_params(edges.gate_params),
        gate_results(edges.gate_results),
        heads(static_cast<Index>(edges.heads)),
        targets(static_cast<Index>(edges.target.nodes())),
        width(edges.width),
        period(edges.period) {}

  TORCH_OPS_DEVICE Number weight(const Edge<Index>& edge, Index component) const {
    return weight_in(weights, edge, component);
  }

  TORCH_OPS_DEVICE Number scale(const Edge<Index>& edge) const {
    return scales != nullptr ? read_only(scales + (edge.entry * targets + edge.target)) : Number{1};
  }

  TORCH_OPS_DEVICE Index label(Index number) const { return peel(number, period); }

  // `value`, times the gate of that component of the edge's message.
  TORCH_OPS_DEVICE Number gated(Number value, const Edge<Index>& edge, Index component) const {
    if constexpr (std::is_floating_point_v<Number>) {
      if (gate == Gate::none) return value;
      if (gate == Gate::winners)
        return read<int64_t>(gate_results, edge.entry, edge.target, component) == label(edge.number)
                   ? value
                   : 0;
      const Number cell = read<T>(gate_params, edge.entry, edge.source, component);
      const Number result = read<T>(gate_results, edge.entry, edge.target, component);
      const Number message = static_cast<T>(cell * weight_in(gate_weights, edge, component));
      return through<ScalarMath>(gate_of<Number, ScalarMath>(gate, message, result), value);
    } else {
      return value;
    }
  }

 private:
  TORCH_OPS_DEVICE Number weight_in(const T* array, const Edge<Index>& edge,
                                    Index component) const {
    if (array == nullptr) return 1;
    return read_only(array + (edge.number * heads + width.quotient(component)));
  }

  template <class Any>
  TORCH_OPS_DEVICE static Any read(const Rows& rows, Index entry, Index node, Index component) {
    return read_only(static_cast<const Any*>(rows.data) +
                     (entry * rows.batch_stride + node * rows.stride + component));
  }
};

// Whether the rows can be read in aligned packs, each within one head. A gate is worked out for
// single components.
template <class T>
bool takes_packs(const Edges& edges, const Rows& rows) {
  return edges.gate == Gate::none && is_aligned(rows.data) &&
         (edges.width | rows.stride | rows.batch_stride) % kPackSize<T> == 0;
}

}  // namespace torch_ops::cuda
