// The global strategy: when the one window is a whole channels-first plane, it is a contiguous run,
// and the lanes go along it.
#pragma once

#include "cpu/kernels/reductions.h"
#include "cpu/kernels/shuffle.h"
#include "cpu/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

inline constexpr int64_t kGlobalPrefetchBytes = 4096;

template <class Reduction>
typename Reduction::Note global_note(const PoolGeometry& geometry) {
  const auto note = [&](int axis) { return Reduction::note(geometry, axis, 0); };
  return Reduction::join(Reduction::join(note(0), note(1)), note(2));
}

// Where the first cell that equals `best` is, with NaN equal to NaN. `size` is at least a vector.
template <class Lane, class Stored>
int64_t find_first(const Stored* cells, int64_t size, Lane best) {
  using V = Vec<Lane>;
  using Ints = IntsFor<V>;
  constexpr int N = kLanes<Lane>;
  for (int64_t i = 0;; i = least(i + N, size - N)) {
    const V v = load_as<V>(cells + i);
    const Ints lanes = ((v == best) | (v != v)) ? lane_numbers<Ints>() : splat<Ints>(N);
    const int64_t lane = fold_lanes(lanes, [](Ints a, Ints b) { return a < b ? a : b; });
    if (lane < N) return i + lane;
  }
}

// Planes have at least a vector of cells.
template <class Reduction>
void pool_global(const Reduction& reduction, const PoolGeometry& geometry,
                 const PoolArrays<typename Reduction::Stored>& arrays) {
  using Lane = typename Reduction::Lane;
  using V = Vec<Lane>;
  constexpr int N = kLanes<Lane>;
  const int64_t size = geometry.input_pixels();
  const int64_t whole = size / N * N;
  const auto is_rest = lane_mask<IntsFor<V>>({N - (size - whole), N});
  const Vec<typename Reduction::Note, 1> note{global_note<Reduction>(geometry)};
  const auto combine = [](V a, V b) TORCH_OPS_LAMBDA_INLINE {
    if constexpr (Reduction::kIsMax) {
      return Reduction::larger(a, b);
    } else {
      return a + b;
    }
  };

  parallel_for(geometry.planes, size, [=](Range planes) {
    for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
      const auto* cells = arrays.input + plane * size;
      V lanes = blend(is_rest, load_as<V>(cells + size - N), splat<V>(reduction.neutral()));
      for (int64_t i = 0; i < whole; i += N) {
        prefetch(cells + i, kGlobalPrefetchBytes);
        lanes = combine(lanes, load_as<V>(cells + i));
      }
      Cell<Vec<Lane, 1>> total{};
      total.value[0] = fold_lanes(lanes, combine);
      if constexpr (Reduction::kIsMax) {
        // The lanes lost the cells' order, which decides the offset and the sign of a zero.
        if (Reduction::kTracksOffsets || total.value[0] == 0) {
          const int64_t first = find_first(cells, size, total.value[0]);
          total.value[0] = load_one<Lane>(cells + first);
          if constexpr (Reduction::kTracksOffsets) {
            arrays.offsets.visit([&](auto* to) { store_one(to + plane, first); });
          }
        }
      } else {
        reduction.finish(total, note, whole + N);
      }
      store_as(arrays.output + plane, total.value);
    }
  });
}

template <class Stored>
void mean_adjoint_global(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays) {
  using Lane = Compute<Stored>;
  constexpr int N = kLanes<Lane>;
  const int64_t size = geometry.input_pixels();
  const Lane divisor = global_note<Mean<Stored>>(geometry);
  parallel_for(geometry.planes, size, [=](Range planes) {
    for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
      const auto share = narrow<Stored>(splat<Vec<Lane>>(load_one<Lane>(arrays.grad + plane) / divisor));
      Stored* cells = arrays.grad_input + plane * size;
      for (int64_t i = 0; i < size; i += N) {
        prefetch(cells + i, kGlobalPrefetchBytes);
        store(cells + least(i, size - N), share);
      }
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
