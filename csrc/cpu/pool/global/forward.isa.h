// Global pooling in channels-first. The lanes go along a plane, which fills at least one vector.
#pragma once

#include "core/reduction.h"
#include "core/strategy.h"
#include "cpu/pool/global/pieces.isa.h"
#include "cpu/pool/padding.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Leaves the total of all the lanes in the first.
template <int kDistance, class Reduction, class Total>
TORCH_OPS_INLINE Total merge_lanes(const Reduction& reduction, Total total) {
  if constexpr (kDistance == 0) {
    return total;
  } else {
    const Total others = map_parts(
        [](auto part) TORCH_OPS_LAMBDA_INLINE { return partners<kDistance>(part); }, total);
    return merge_lanes<kDistance / 2>(reduction, reduction.merge(total, others));
  }
}

// The total of a run of cells, in no particular order.
template <class Reduction, class Stored, class Mask>
TORCH_OPS_INLINE auto reduce_run(const Reduction& reduction, const Stored* cells, int64_t size,
                                 Mask is_rest) {
  using V = Vec<typename Reduction::Number>;
  constexpr int N = kWidth<V>;
  auto total = reduction.template identity<V>();
  if (size % N != 0)
    total = without_padding(reduction, is_rest, reduction.lift(load_as<V>(cells + size - N)));
  const auto take = [&](Range part) TORCH_OPS_LAMBDA_INLINE {
    for (int64_t i = part.begin; i + N <= part.end; i += N) {
      prefetch(cells + i, kStreamAhead);
      total = reduction.merge(total, reduction.lift(load_as<V>(cells + i)));
    }
  };
  if (Reduction::kDrifts && size > kShortChain * N) {
    Carry<Reduction, V> carry;
    carry.start(reduction);
    for (int64_t first = 0; first < size; first += kShortChain * N) {
      carry.take(reduction, total);
      take({first, least(first + kShortChain * N, size)});
    }
    carry.settle(reduction, total);
  } else {
    take({0, size});
  }
  return map_parts([](V part) TORCH_OPS_LAMBDA_INLINE { return Vec<LaneOf<V>, 1>{part[0]}; },
                   merge_lanes<N / 2>(reduction, total));
}

// Where the first cell whose total ties with `best` is.
template <class Lift, class Stored, class Number>
int64_t find_first(Lift lift, const Stored* cells, int64_t size, Number best) {
  using V = Vec<Number>;
  using Ints = IntsFor<V>;
  constexpr int N = kWidth<V>;
  const auto find = [&](const auto& ties) TORCH_OPS_LAMBDA_INLINE -> int64_t {
    for (int64_t i = 0;; i = least(i + N, size - N)) {
      const Ints lanes = ties(lift(load_as<V>(cells + i))) ? lane_numbers<Ints>() : splat<Ints>(N);
      const int64_t lane = fold_lanes(lanes, [](Ints a, Ints b) { return a < b ? a : b; });
      if (lane < N) return i + lane;
      if (i == size - N) return 0;  // another thread has overwritten it
    }
  };
  if (best != best) return find([](V total) TORCH_OPS_LAMBDA_INLINE { return total != total; });
  return find([best](V total) TORCH_OPS_LAMBDA_INLINE { return total == best; });
}

template <class Reduction, class Stored>
void pool_global(const Reduction& reduction, const PoolGeometry& geometry,
                 const PoolArrays<Stored>& arrays) {
  announce(Strategy::global);
  using Number = typename Reduction::Number;
  using One = Vec<Number, 1>;
  constexpr int N = kLanes<Number>;
  const PlanePieces pieces(geometry);
  const PieceTotals totals(reduction, geometry, arrays);
  const torch_ops::Reduction<typename Reduction::Rule> values{reduction.reducer};
  // The cells beyond a piece's whole vectors. Only a plane's last piece has any.
  const auto is_rest = lane_mask<IntsFor<Vec<Number>>>({N - pieces.plane_pixels % N, N});

  parallel_for(pieces.count, pieces.plane_pixels / pieces.per_plane, [=, &totals](Range some) {
    for (int64_t piece = some.begin; piece < some.end; ++piece) {
      const auto [plane, pixels] = pieces[piece];
      const Stored* cells = arrays.input + plane * pieces.plane_pixels + pixels.begin;
      const auto total = reduce_run(values, cells, pixels.size(), is_rest);
      if constexpr (Reduction::kSelects) {
        // The lanes lost the cells' order, which decides the offset and the sign of a zero.
        if (Reduction::kTracksOffsets || (std::is_floating_point_v<Number> && total[0] == 0)) {
          const int64_t first = find_first(values.reducer.lift, cells, pixels.size(), total[0]);
          const IntsFor<One> offset{static_cast<IntFor<Number>>(pixels.begin + first)};
          totals.template put<1>(piece, 0, reduction.lift(load_as<One>(cells + first), offset));
          continue;
        }
      }
      if constexpr (!Reduction::kTracksOffsets) totals.template put<1>(piece, 0, total);
    }
  });
  totals.combine();
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
