// The inner loop of a reduction of bags. It runs down a chain, with the totals of a few vectors of
// the slices in registers. The chain is the reducer's window, so an offset is a place in it.
#pragma once

#include "cpu/index/bags/chains.isa.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Stored, class Weights>
struct Columns {
  using Number = typename Reduction::Number;
  using Table = typename Padded<Stored, kLanes<Number>>::View;
  using Lookups = Chain<typename Weights::Entry>;
  static constexpr int N = kLanes<Number>;

  Reduction reduction;
  const Weights& weights;
  Table table;
  Range components;

  // Calls take(i, total, lanes) for vectors that cover the components, where i counts from the
  // first. They may overlap. Lanes beyond the last component hold garbage.
  template <class Take>
  TORCH_OPS_INLINE void reduce(const Lookups& chain, const Take& take) const {
    // Shorter vectors straddle fewer cache lines.
    constexpr int kFew = least(N, 16 / sizeof(Stored));
    int64_t first = components.begin;
    for (; components.end - first > 2 * N; first += 4 * N) reduce_vectors<4, N>(chain, first, take);
    const int64_t rest = components.end - first;
    if (rest > N) {
      reduce_vectors<2, N>(chain, first, take);
    } else if (kFew < N && rest > kFew) {
      reduce_vectors<1, N>(chain, first, take);
    } else if (rest > 0) {
      reduce_vectors<1, kFew>(chain, first, take);
    }
  }

 private:
  template <int kVectors, int kWide, class Take>
  TORCH_OPS_INLINE void reduce_vectors(const Lookups& chain, int64_t first,
                                       const Take& take) const {
    using V = Vec<Number, kWide>;
    constexpr int kBytes = sizeof(Stored) * kVectors * kWide;
    const auto start = [&](int v) TORCH_OPS_LAMBDA_INLINE {
      return 2 * v < kVectors ? v * N : least(v * N, components.end - first - N);
    };
    const Table own = table.from(first);
    typename Reduction::template Total<V> totals[kVectors];
    decltype(weights.template column<V>(0)) weigh[kVectors];
    TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
      totals[v] = reduction.template identity<V>();
      weigh[v] = weights.template column<V>(first + start(v));
    }

    typename Reduction::template Offset<V> offset{};
    for (int64_t i = 0; i < chain.count; ++i, offset += 1) {
      prefetch_span<kBytes>(own.array, chain.addresses[i + kLead] * int64_t{sizeof(Stored)});
      const int64_t address = chain.addresses[i];
      const Stored* cells = kVectors == 1 ? own.at(address) : own.array + address;
      TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
        const V weighed = weigh[v](load_as<V>(cells + start(v)), chain.entries[i]);
        totals[v] = reduction.merge(totals[v], reduction.lift(weighed, offset));
      }
    }
    TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
      const int64_t from = first + start(v);
      take(from - components.begin, totals[v], kVectors == 1 ? components.end - from : N);
    }
  }
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
