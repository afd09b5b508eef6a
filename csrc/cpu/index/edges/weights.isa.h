// The weights of edges, as bags/chains.isa.h takes them, from the simplest to the most general.
// `listing` says which edge each lookup is. The targets must be listed, if there are scales or a
// gate.
#pragma once

#include "cpu/index/bags/chains.isa.h"
#include "cpu/index/edges/ends.isa.h"
#include "cpu/reduce/math.isa.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/simd/elements.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Calls visit(i, scale) for each of the lookups, if the edges have scales.
template <class Number, class Visit>
TORCH_OPS_INLINE void for_each_scale(const Edges& edges, const Listing& listing, Range lookups,
                                     const Visit& visit) {
  const auto* scales = static_cast<const Number*>(edges.scales);
  if (scales == nullptr) return;
  for_each_row(edges, edges.target, {scales, edges.target.nodes(), 1}, listing, lookups,
               [&](int64_t i, int64_t row) { visit(i, scales[greatest(row, 0)]); });
}

// As a product that is stored would be.
template <class Stored, class V>
TORCH_OPS_INLINE V rounded_to(V value) {
  const auto bits = narrow<Stored>(value);
  return load_as<V>(reinterpret_cast<const Stored*>(&bits));
}

// One number for each edge, which a packed listing holds in place of the edge's own. There is one
// head, and no gate.
template <class Stored>
struct EdgeFactors {
  using Entry = float;
  static constexpr bool kAreUniform = true;

  const Edges& edges;
  const Listing& listing;

  const float* prepare(Range lookups, float* factors) const {
    constexpr int N = kLanes<float>;
    const int64_t count = lookups.size();
    const auto* weights = static_cast<const Stored*>(edges.weights);
    const Listing own = listing;
    if (own.is_packed) return unpacked(own.order + lookups.begin, count, factors);
    const bool are_in_order = weights != nullptr && own.order == nullptr;
    if constexpr (!kIsHalf<Stored>) {
      if (are_in_order && edges.scales == nullptr) return weights + lookups.begin;
    }
    int64_t i = 0;
    for (; are_in_order && i + N <= count; i += N)
      store(factors + i, load_as<Vec<float>>(weights + lookups.begin + i));
    for (; i < count; ++i)
      factors[i] =
          weights != nullptr ? load_one<float>(weights + own.number(lookups.begin + i)) : 1;
    for_each_scale<float>(edges, own, lookups,
                          [=](int64_t at, float scale) { factors[at] *= scale; });
    return factors;
  }

  template <class V>
  TORCH_OPS_INLINE static auto column(int64_t) {
    return [](V cells, Entry factor) TORCH_OPS_LAMBDA_INLINE { return cells * factor; };
  }

  static const float* unpacked(const int64_t* words, int64_t count, float* factors) {
    constexpr int N = kLanes<int64_t>;
    int64_t i = 0;
    for (; i + N <= count; i += N)
      store(factors + i, convert<int32_t>(load<Vec<int64_t>>(words + i)));
    for (; i < count; ++i) store(factors + i, static_cast<int32_t>(words[i]));
    return factors;
  }
};

template <class Number>
bool has_one_head_in_a_vector(const Edges& edges) {
  return edges.heads == 1 || edges.width % kLanes<Number> == 0;
}

// An array of a weight for each edge and head. One that is absent reads as ones.
template <class Stored>
class WeightArray {
  static constexpr int N = kLanes<Compute<Stored>>;

 public:
  WeightArray(const Edges& edges, const void* weights)
      : ones_(weights == nullptr ? edges.heads + N : 0),
        stride_(weights == nullptr ? 0 : edges.heads),
        reach_((edges.heads + (has_one_head_in_a_vector<Compute<Stored>>(edges) ? 0 : N)) *
                   sizeof(Stored) -
               1),
        rows_(
            weights != nullptr ? static_cast<const Stored*>(weights) : ones_.data(),
            weights != nullptr ? edges.batch * edges.count * edges.heads : filled(edges.heads + N),
            edges.heads) {}

  // It is readable for a vector beyond its end.
  TORCH_OPS_INLINE const Stored* of(int64_t edge) const {
    const Stored* const row = rows_.at(edge * stride_);
    prefetch(row);
    prefetch(row, reach_);
    return row;
  }

 private:
  int64_t filled(int64_t count) const {
    for (int64_t i = 0; i < count; ++i) store_one(&ones_[i], Compute<Stored>{1});
    return count;
  }

  Scratch<Stored> ones_;
  int64_t stride_;
  int64_t reach_;  // from a row to the last byte that is read with it
  PaddedRows<Stored, N> rows_;
};

// A weight for each head. There is no gate. With kRounds, products are rounded to Stored.
template <class Stored, bool kRounds = false>
class HeadWeights {
  using Number = Compute<Stored>;

 public:
  static constexpr bool kAreUniform = false;

  struct Entry {
    const Stored* weights;
    Number scale;
  };

  // A vector of components may span several heads, so their weights are shuffled into place.
  template <class V>
  struct Column {
    int64_t first_head;
    bool is_one_head;
    IntsFor<V> picks;

    TORCH_OPS_INLINE V spread(const Stored* weights) const {
      if (is_one_head) return splat<V>(load_one<Number>(weights + first_head));
      return permute(load_as<V>(weights + first_head), picks);
    }
    TORCH_OPS_INLINE V operator()(V cells, const Entry& entry) const {
      if constexpr (kRounds) {
        return rounded_to<Stored>(VectorMath::times(cells, spread(entry.weights)));
      } else {
        return VectorMath::times(cells, spread(entry.weights) * entry.scale);
      }
    }
  };

  HeadWeights(const Edges& edges, const Listing& listing)
      : edges_(edges),
        listing_(listing),
        weights_(edges, edges.weights),
        heads_(edges.row_size()),
        low_bits_(edges.row_size() + kLanes<Number>, kZeroed) {
    for (int64_t head = 0, i = 0; head < edges.heads; ++head) {
      for (const int64_t end = i + edges.width; i < end; ++i)
        low_bits_[i] = (heads_[i] = head) % kLanes<Number>;
    }
  }

  template <class Any>
  const Any* prepare(Range lookups, Any* entries) const {
    for (int64_t i = 0; i < lookups.size(); ++i) {
      entries[i].weights = weights_.of(listing_.number(lookups.begin + i));
      entries[i].scale = 1;
    }
    for_each_scale<Number>(edges_, listing_, lookups,
                           [=](int64_t i, Number scale) { entries[i].scale = scale; });
    return entries;
  }

  template <class V>
  TORCH_OPS_INLINE Column<V> column(int64_t component) const {
    return {heads_[component], is_one_head_,
            load<IntsFor<V>>(&low_bits_[component]) - low_bits_[component]};
  }

 private:
  const Edges& edges_;
  const Listing& listing_;
  WeightArray<Stored> weights_;
  bool is_one_head_ = has_one_head_in_a_vector<Number>(edges_);
  Scratch<int64_t> heads_;            // of each component
  Scratch<IntFor<Number>> low_bits_;  // of those, which are all that a shuffle reads
};

// One copy of this serves every loop.
template <class V>
__attribute__((noinline)) V softmax_gate(V message, V result) {
  return gate_of<LaneOf<V>, VectorMath>(Gate::softmax, message, result);
}

// HeadWeights, behind a gate.
template <class Stored>
class GatedWeights {
  using Number = Compute<Stored>;
  using Open = HeadWeights<Stored>;
  static constexpr int N = kLanes<Number>;

 public:
  static constexpr bool kAreUniform = false;

  struct Entry : Open::Entry {
    const Stored *gate_params, *gate_weights, *result;
    const int64_t* winners;
    int64_t label;
  };

  template <class V>
  struct Column {
    typename Open::template Column<V> open;
    int64_t component;
    Gate gate;

    TORCH_OPS_INLINE V operator()(V cells, const Entry& entry) const {
      const Entry& later = (&entry)[kLead / 2];
      const V weighed = open(cells, entry);
      if (gate == Gate::winners) {
        prefetch_span<kWidth<V> * sizeof(int64_t)>(later.winners,
                                                   component * int64_t{sizeof(int64_t)});
        const auto differences =
            load<Vec<int64_t, kWidth<V>>>(entry.winners + component) ^ entry.label;
        return convert<IntFor<Number>>(differences | differences >> 32) == 0 ? weighed : V{};
      }
      for (const Stored* row : {later.gate_params, later.result})
        prefetch(row, component * int64_t{sizeof(Stored)});
      const V message = rounded_to<Stored>(load_as<V>(entry.gate_params + component) *
                                           open.spread(entry.gate_weights));
      const V result = load_as<V>(entry.result + component);
      if (gate == Gate::ties)
        return through<VectorMath>(gate_of<Number, VectorMath>(Gate::ties, message, result),
                                   weighed);
      return through<VectorMath>(softmax_gate(message, result), weighed);
    }
  };

  GatedWeights(const Edges& edges, const Listing& listing)
      : edges_(edges),
        listing_(listing),
        open_(edges, listing),
        weights_(edges, edges.gate_weights),
        params_(padded<Stored>(edges.source, edges.gate_params, edges.gate != Gate::winners)),
        results_(padded<Stored>(edges.target, edges.gate_results, edges.gate != Gate::winners)),
        winners_(padded<int64_t>(edges.target, edges.gate_results, edges.gate == Gate::winners)) {}

  // An end that points nowhere gets the first row, which is never used.
  const Entry* prepare(Range lookups, Entry* entries) const {
    open_.prepare(lookups, entries);
    for_each_row(edges_, edges_.target, edges_.gate_results, listing_, lookups,
                 [&](int64_t i, int64_t row) {
                   const int64_t edge = listing_.number(lookups.begin + i);
                   if (edges_.gate == Gate::winners) {
                     entries[i].winners = winners_.at(greatest(row, 0));
                     entries[i].label = edge % edges_.period;
                   } else {
                     entries[i].result = results_.at(greatest(row, 0));
                     entries[i].gate_weights = weights_.of(edge);
                   }
                 });
    if (edges_.gate == Gate::winners) return entries;
    for_each_row(
        edges_, edges_.source, edges_.gate_params, listing_, lookups,
        [&](int64_t i, int64_t row) { entries[i].gate_params = params_.at(greatest(row, 0)); });
    return entries;
  }

  template <class V>
  TORCH_OPS_INLINE Column<V> column(int64_t component) const {
    return {open_.template column<V>(component), component, edges_.gate};
  }

 private:
  template <class T>
  PaddedRows<T, N> padded(const EdgeEnd& end, const Rows& rows, bool is_used) const {
    return {static_cast<const T*>(rows.data), is_used ? edges_.span(end, rows) : 0,
            edges_.row_size()};
  }

  const Edges& edges_;
  const Listing& listing_;
  Open open_;
  WeightArray<Stored> weights_;
  PaddedRows<Stored, N> params_, results_;
  PaddedRows<int64_t, N> winners_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
