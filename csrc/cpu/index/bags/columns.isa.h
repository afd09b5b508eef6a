// The inner loop of a reduction of bags. It runs down a chain, with the totals of a few vectors of
// the slices in registers. The chain is the reducer's window, so an offset is a place in it.
#pragma once

#include "cpu/index/bags/chains.isa.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/simd/elements.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// One pass over a chain makes kLoads from each slice, of kComponents each.
template <int kLoads, int kComponents>
struct PassShape {};

template <class Reduction, class Stored, class Weights>
struct Columns {
  using Number = typename Reduction::Number;
  static constexpr int N = kLanes<Number>;
  // A word of bfloat16s holds two floats' upper halves. Parting the even components from the odd
  // takes half the instructions that widening them in order does.
  static constexpr bool kLoadsPairs =
      kIsBFloat16<Stored> && Weights::kAreUniform && !Reduction::kTracksOffsets;
  static constexpr int kLoaded = kLoadsPairs ? 2 * N : N;
  // Only float32 is worth the time that it takes to compile the most shapes.
  static constexpr bool kHasAllShapes =
      std::is_same_v<Stored, float> && Weights::kAreUniform && !Reduction::kTracksOffsets;
  static constexpr int kMostLoads = kHasAllShapes ? 8 : 4;

  // A small table is copied whole, so that the branch between it and its copy is predictable.
  using Tables = Padded<Stored, kLoaded, /*kCopiedWhole=*/64 * kLoaded>;
  using Lookups = Chain<typename Weights::Entry>;

  Reduction reduction;
  const Weights& weights;
  typename Tables::View table;
  Range components;

  // Calls body(shape). Shorter vectors straddle fewer cache lines.
  template <class Body>
  TORCH_OPS_INLINE void with_shape(const Body& body) const {
    constexpr int kFew = least(N, 16 / sizeof(Stored)), kHalf = kHasAllShapes ? N / 2 : 0;
    const int64_t count = components.size();
    if constexpr (kMostLoads == 8) {
      if (count > 4 * kLoaded) return body(PassShape<8, kLoaded>());
    }
    if (count > 2 * kLoaded) return body(PassShape<4, kLoaded>());
    if (count > kLoaded) return body(PassShape<2, kLoaded>());
    if constexpr (kLoadsPairs) {
      if (count > N) return body(PassShape<1, kLoaded>());
    }
    if constexpr (kHalf > kFew) {
      if (count > kFew && count <= kHalf) return body(PassShape<1, kHalf>());
    }
    if constexpr (kFew < N) {
      if (count > kFew) return body(PassShape<1, N>());
    }
    body(PassShape<1, kFew>());
  }

  // Calls take(i, total, lanes) for vectors that cover the components, where i counts from the
  // first. They may overlap. Only the first `lanes` are components, and there may be fewer lanes.
  template <int kLoads, int kComponents, class Take>
  TORCH_OPS_INLINE void reduce(PassShape<kLoads, kComponents>, const Lookups& chain,
                               const Take& take) const {
    if constexpr (kLoads == 1) {
      pass<1, kComponents>(0, 0, chain, take);
    } else {
      constexpr int64_t kHalf = kLoads / 2 * kComponents;
      const int64_t last = components.size() - kHalf;
      int64_t first = 0;
      do {
        pass<kLoads, kComponents>(least(first, last), least(first + kHalf, last), chain, take);
        first += 2 * kHalf;
      } while (kLoads == kMostLoads && first < components.size());
    }
  }

 private:
  // Half of the loads follow the component `first`, and the others `second`.
  template <int kLoads, int kComponents, class Take>
  TORCH_OPS_INLINE void pass(int64_t first, int64_t second, const Lookups& chain,
                             const Take& take) const {
    const auto start = [=](int i) TORCH_OPS_LAMBDA_INLINE {
      return 2 * i < kLoads ? first + i * kComponents : second + (i - kLoads / 2) * kComponents;
    };
    constexpr int64_t kCellBytes = sizeof(Stored), kOwnLead = kLoads == 8 ? kLead / 2 : kLead;
    constexpr int kParts = kComponents > N ? 2 : 1;
    using V = Vec<Number, kComponents / kParts>;
    const auto own = table.from(components.begin);
    typename Reduction::template Total<V> totals[kLoads][kParts];
    decltype(weights.template column<V>(0)) weigh[kLoads];
    TORCH_OPS_UNROLL for (int i = 0; i < kLoads; ++i) {
      TORCH_OPS_UNROLL for (auto& total : totals[i]) total = reduction.template identity<V>();
      weigh[i] = weights.template column<V>(components.begin + start(i));
    }

    int64_t lookup = 0;
    typename Reduction::template Offset<V> offset{};
    // Calls visit(i, part, total) for the totals of the next lookup alone.
    const auto read_next = [&](const auto& visit) TORCH_OPS_LAMBDA_INLINE {
      const Stored* slice = own.array + chain.addresses[lookup];
      if (kLoads == 1 && slice >= own.array + own.copied_from) [[unlikely]] {
        slice = own.mostly_within(slice);
        asm("");  // which keeps this a branch
      }
      const int64_t ahead = chain.addresses[lookup + kOwnLead] * kCellBytes;
      // A slice that does not start on a cache line reaches into one more.
      if (kComponents * kCellBytes > 16)
        prefetch(own.array + start(kLoads - 1), ahead + (kComponents - 1) * kCellBytes);
      TORCH_OPS_UNROLL for (int i = 0; i < kLoads; ++i) {
        if (i * kComponents * kCellBytes % kCacheLine == 0 || 2 * i == kLoads)
          prefetch(own.array + start(i), ahead);
        TORCH_OPS_UNROLL for (int part = 0; part < kParts; ++part) {
          const V cells = load_part<V, kParts>(slice + start(i), part);
          visit(i, part, reduction.lift(weigh[i](cells, chain.entries[lookup]), offset));
        }
      }
      ++lookup;
      offset += 1;
    };
    // A lone total would wait for each merge, so a long chain's lookups are merged in pairs first.
    if constexpr (kLoads * kParts == 1 && Weights::kAreUniform) {
      for (const bool is_long = chain.count >= 24; is_long && lookup + 2 <= chain.count;) {
        auto pair = totals[0][0];
        read_next([&](int, int, auto one) TORCH_OPS_LAMBDA_INLINE { pair = one; });
        read_next([&](int, int, auto one)
                      TORCH_OPS_LAMBDA_INLINE { pair = reduction.merge(pair, one); });
        totals[0][0] = reduction.merge(totals[0][0], pair);
      }
    }
    while (lookup < chain.count) {
      read_next([&](int i, int part, auto one) TORCH_OPS_LAMBDA_INLINE {
        totals[i][part] = reduction.merge(totals[i][part], one);
      });
    }

    TORCH_OPS_UNROLL for (int i = 0; i < kLoads; ++i) {
      if constexpr (kParts == 2) interleave(totals[i]);
      TORCH_OPS_UNROLL for (int part = 0; part < kParts; ++part) {
        const int64_t from = start(i) + part * N;
        take(from, totals[i][part], kLoads == 1 ? components.size() - from : N);
      }
    }
  }

  template <class V, int kParts>
  TORCH_OPS_INLINE static V load_part(const Stored* cells, int part) {
    if constexpr (kParts == 2) {
      const auto pairs = load<Vec<uint32_t>>(cells);
      return reinterpret<V>(part == 0 ? pairs << 16 : pairs & 0xffff0000);
    } else {
      return load_as<V>(cells);
    }
  }
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
