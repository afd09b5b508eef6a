// The global strategies: when the one window is the whole plane, the input is simply read in order.
// In channels-first the lanes go along the plane. In channels-last each channel has a running
// total.
#pragma once

#include "cpu/kernels/reductions.h"
#include "cpu/kernels/shuffle.h"
#include "cpu/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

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
        prefetch(cells + i, kStreamAhead);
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

// Pixels have at least a vector of channels.
template <class Reduction>
void pool_global_lanes(const Reduction& reduction, const PoolGeometry& geometry,
                       const PoolArrays<typename Reduction::Stored>& arrays) {
  using V = Vec<typename Reduction::Lane>;
  using Ints = IntsFor<V>;
  constexpr int N = kWidth<V>;
  constexpr int64_t kMaxVectors = 128;  // their totals stay in L1
  const int64_t pixels = geometry.input_pixels();
  const int64_t lanes = geometry.lanes;
  const int64_t vectors = ceil_div(lanes, N);
  // Slices are narrower only if there are too few planes to share out.
  const int64_t slices = greatest(ceil_div(vectors, kMaxVectors),
                                  least(thread_count() / geometry.planes, vectors / 4));
  const auto note = splat<Vec<typename Reduction::Note>>(global_note<Reduction>(geometry));

  parallel_for(geometry.planes * slices, pixels * lanes / slices, [=](Range items) {
    Cell<V> totals[kMaxVectors];
    for (int64_t item = items.begin; item < items.end; ++item) {
      const int64_t plane = item / slices;
      const int64_t first = item % slices * vectors / slices;
      const int64_t count = (item % slices + 1) * vectors / slices - first;
      const auto lane_of = [&](int64_t v) TORCH_OPS_LAMBDA_INLINE {
        return least((first + v) * N, lanes - N);
      };
      for (int64_t v = 0; v < count; ++v)
        totals[v] = Cell<V>{splat<V>(reduction.neutral()), Ints{}};
      const int64_t last_lane = lane_of(count - 1);
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        const auto* const cells = arrays.input + (plane * pixels + pixel) * lanes;
        const auto add = [&](Cell<V>& total, const auto* from) TORCH_OPS_LAMBDA_INLINE {
          prefetch(from, kStreamAhead);
          reduction.add(total, {load_as<V>(from), splat<Ints>(static_cast<LaneOf<Ints>>(pixel))});
        };
#pragma GCC unroll 4
        for (int64_t v = 0; v < count - 1; ++v) add(totals[v], cells + (first + v) * N);
        add(totals[count - 1], cells + last_lane);
      }

      for (int64_t v = 0; v < count; ++v) {
        const int64_t at = plane * lanes + lane_of(v);
        reduction.finish(totals[v], note, pixels + 1);  // the neutral start counts as a cell
        store_as(arrays.output + at, totals[v].value);
        if constexpr (Reduction::kTracksOffsets) {
          arrays.offsets.visit([&](auto* to) { store_as(to + at, totals[v].offset); });
        }
      }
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
      const auto share =
          narrow<Stored>(splat<Vec<Lane>>(load_one<Lane>(arrays.grad + plane) / divisor));
      Stored* cells = arrays.grad_input + plane * size;
      for (int64_t i = 0; i < size; i += N) {
        prefetch(cells + i, kStreamAhead);
        store(cells + least(i, size - N), share);
      }
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
