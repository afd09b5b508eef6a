// The global strategies: when the one window is the whole plane, the input is simply read in order.
// Lanes go along a channels-first plane. In channels-last, each channel has a running total.
#pragma once

#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/strategy.h"
#include "cpu/reduce/carry.isa.h"
#include "cpu/reduce/reducers.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction>
typename Reduction::Note global_note(const PoolGeometry& geometry) {
  const auto note = [&](int axis) { return Reduction::note(geometry, axis, 0); };
  return Reduction::join(Reduction::join(note(0), note(1)), note(2));
}

// Large planes are cut into pieces, so that even one is shared between threads.
struct PlanePieces {
  explicit PlanePieces(const PoolGeometry& geometry)
      : plane_pixels(geometry.input_pixels()),
        per_plane(greatest(plane_pixels / kPiecePixels, 1)),
        count(geometry.planes * per_plane) {}

  struct Piece {
    int64_t plane;
    Range pixels;
  };

  TORCH_OPS_INLINE Piece operator[](int64_t piece) const {
    if (per_plane == 1) return {piece, {0, plane_pixels}};
    const int64_t first = piece % per_plane * kPiecePixels;
    const bool is_last = (piece + 1) % per_plane == 0;
    return {piece / per_plane, {first, is_last ? plane_pixels : first + kPiecePixels}};
  }

  int64_t plane_pixels;
  int64_t per_plane;
  int64_t count;
};

// Turns the totals of pieces into results. A plane of one piece needs no second step.
template <class Reduction>
class PieceTotals {
  using Lane = typename Reduction::Lane;
  using Note = typename Reduction::Note;

 public:
  // `cells_added` counts a whole plane's, the neutral ones included.
  PieceTotals(const Reduction& reduction, const PoolGeometry& geometry,
              const PoolArrays<typename Reduction::Stored>& arrays, int64_t cells_added)
      : reduction_(reduction),
        arrays_(arrays),
        pieces_(geometry),
        lanes_(geometry.lanes),
        note_(global_note<Reduction>(geometry)),
        cells_added_(cells_added),
        values_(pieces_.per_plane > 1 ? pieces_.count * lanes_ : 0),
        offsets_(pieces_.per_plane > 1 ? pieces_.count * lanes_ : 0) {}

  template <class V>
  TORCH_OPS_INLINE void put(int64_t piece, int64_t lane, Cell<V> total) const {
    const int64_t at = piece * lanes_ + lane;
    if (pieces_.per_plane == 1) return write(at, total);
    store(&values_[at], total.value);
    if constexpr (Reduction::kTracksOffsets) store(&offsets_[at], total.offset);
  }

  void combine() const {
    using One = Vec<Lane, 1>;
    const int64_t per_plane = pieces_.per_plane;
    for (int64_t plane = 0; per_plane > 1 && plane * per_plane < pieces_.count; ++plane) {
      for (int64_t lane = 0; lane < lanes_; ++lane) {
        const auto piece = [&](int64_t i) {
          const int64_t at = (plane * per_plane + i) * lanes_ + lane;
          return Cell<One>{One{values_[at]}, Reduction::kTracksOffsets
                                                 ? load<IntsFor<One>>(&offsets_[at])
                                                 : IntsFor<One>{}};
        };
        Cell<One> total = piece(0);
        Carry<One, kAddsFloat32<Reduction>> carry;
        for (int64_t i = 1; i < per_plane; ++i) {
          carry.take(total.value);
          reduction_.add(total, piece(i));
        }
        carry.settle(total.value);
        write(plane * lanes_ + lane, total);
      }
    }
  }

 private:
  template <class V>
  TORCH_OPS_INLINE void write(int64_t at, Cell<V> total) const {
    reduction_.finish(total, splat<Vec<Note, kWidth<V>>>(note_), cells_added_);
    store_as(arrays_.output + at, total.value);
    if constexpr (Reduction::kTracksOffsets) {
      arrays_.offsets.visit([&](auto* to) { store_as(to + at, total.offset); });
    }
  }

  Reduction reduction_;
  PoolArrays<typename Reduction::Stored> arrays_;
  PlanePieces pieces_;
  int64_t lanes_;
  Note note_;
  int64_t cells_added_;
  Scratch<Lane> values_;
  Scratch<IntFor<Lane>> offsets_;
};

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
    if (i == size - N) return 0;  // another thread has overwritten it
  }
}

// Planes have at least a vector of cells.
template <class Reduction>
void pool_global(const Reduction& reduction, const PoolGeometry& geometry,
                 const PoolArrays<typename Reduction::Stored>& arrays) {
  using Lane = typename Reduction::Lane;
  using V = Vec<Lane>;
  constexpr int N = kLanes<Lane>;
  const PlanePieces pieces(geometry);
  // Each piece starts from a vector that holds the cells beyond its whole vectors, if it has any.
  const PieceTotals totals(reduction, geometry, arrays,
                           (pieces.plane_pixels / N + pieces.per_plane) * N);
  const auto is_rest = lane_mask<IntsFor<V>>({N - pieces.plane_pixels % N, N});
  const auto combine = [](V a, V b) TORCH_OPS_LAMBDA_INLINE {
    if constexpr (Reduction::kIsMax) {
      return Reduction::larger(a, b);
    } else {
      return a + b;
    }
  };

  parallel_for(pieces.count, pieces.plane_pixels / pieces.per_plane, [=, &totals](Range some) {
    for (int64_t piece = some.begin; piece < some.end; ++piece) {
      const auto [plane, pixels] = pieces[piece];
      const auto* cells = arrays.input + plane * pieces.plane_pixels + pixels.begin;
      const int64_t size = pixels.size();
      V lanes = splat<V>(reduction.neutral());
      if (size % N != 0) lanes = blend(is_rest, load_as<V>(cells + size - N), lanes);
      const auto add = [&](Range part) TORCH_OPS_LAMBDA_INLINE {
        for (int64_t i = part.begin; i + N <= part.end; i += N) {
          prefetch(cells + i, kStreamAhead);
          lanes = combine(lanes, load_as<V>(cells + i));
        }
      };
      if (kAddsFloat32<Reduction> && size > kShortSum * N) {
        Carry<V, kAddsFloat32<Reduction>> carry;
        for (int64_t first = 0; first < size; first += kShortSum * N) {
          carry.take(lanes);
          add({first, least(first + kShortSum * N, size)});
        }
        carry.settle(lanes);
      } else {
        add({0, size});
      }
      Cell<Vec<Lane, 1>> total{};
      total.value[0] = fold_lanes(lanes, combine);
      // The lanes lost the cells' order, which decides the offset and the sign of a zero.
      if (Reduction::kTracksOffsets || (Reduction::kIsMax && total.value[0] == 0)) {
        const int64_t first = find_first(cells, size, total.value[0]);
        total.value[0] = load_one<Lane>(cells + first);
        total.offset[0] = static_cast<IntFor<Lane>>(pixels.begin + first);
      }
      totals.put(piece, 0, total);
    }
  });
  totals.combine();
}

// Pixels have at least a vector of channels.
template <class Reduction>
void pool_global_lanes(const Reduction& reduction, const PoolGeometry& geometry,
                       const PoolArrays<typename Reduction::Stored>& arrays) {
  using V = Vec<typename Reduction::Lane>;
  using Ints = IntsFor<V>;
  constexpr int N = kWidth<V>;
  constexpr int64_t kMaxVectors = 8192 / sizeof(V);  // their totals stay in L1
  const PlanePieces pieces(geometry);
  // Each piece's neutral start counts as a cell.
  const PieceTotals totals(reduction, geometry, arrays, pieces.plane_pixels + pieces.per_plane);
  const int64_t lanes = geometry.lanes;
  const int64_t vectors = ceil_div(lanes, N);
  // Slices are narrower only if there are too few pieces to share out.
  const int64_t slices =
      greatest(ceil_div(vectors, kMaxVectors), least(thread_count() / pieces.count, vectors / 4));
  const int64_t item_size = pieces.plane_pixels / pieces.per_plane * lanes / slices;

  parallel_for(pieces.count * slices, item_size, [=, &totals](Range items) {
    Cell<V> running[kMaxVectors];
    Carry<V, kAddsFloat32<Reduction>> carries[kMaxVectors];
    for (int64_t item = items.begin; item < items.end; ++item) {
      const auto [plane, pixels] = pieces[item / slices];
      const int64_t first = item % slices * vectors / slices;
      const int64_t count = (item % slices + 1) * vectors / slices - first;
      const auto lane_of = [&](int64_t v) TORCH_OPS_LAMBDA_INLINE {
        return least((first + v) * N, lanes - N);
      };
      for (int64_t v = 0; v < count; ++v) {
        running[v] = Cell<V>{splat<V>(reduction.neutral()), Ints{}};
      }
      // A few pixels at a time, so that a total is not loaded and stored for each.
      const auto add_pixels = [&](int64_t pixel, auto how_many) TORCH_OPS_LAMBDA_INLINE {
        const auto* const cells = arrays.input + (plane * pieces.plane_pixels + pixel) * lanes;
        const auto add = [&](Cell<V>& sum, int64_t lane) TORCH_OPS_LAMBDA_INLINE {
          Cell<V> total = sum;
          unrolled<how_many>([&](auto i) TORCH_OPS_LAMBDA_INLINE {
            reduction.add(total, {load_as<V>(cells + i * lanes + lane),
                                  splat<Ints>(static_cast<LaneOf<Ints>>(pixel + i))});
          });
          sum = total;
        };
        for (int64_t v = 0; v < count - 1; ++v) add(running[v], (first + v) * N);
        add(running[count - 1], lane_of(count - 1));
      };
      for (int64_t pixel = pixels.begin;;) {
        const int64_t end = least(pixel + kShortSum, pixels.end);
        for (; pixel + 4 <= end; pixel += 4) add_pixels(pixel, std::integral_constant<int, 4>());
        for (; pixel < end; ++pixel) add_pixels(pixel, std::integral_constant<int, 1>());
        if (pixel == pixels.end) break;
        for (int64_t v = 0; v < count; ++v) carries[v].take(running[v].value);
      }
      for (int64_t v = 0; v < count; ++v) {
        if (pixels.size() > kShortSum) carries[v].settle(running[v].value);
        totals.put(item / slices, lane_of(v), running[v]);
      }
    }
  });
  totals.combine();
}

template <class Stored>
void mean_adjoint_global(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays) {
  using Lane = Compute<Stored>;
  constexpr int N = kLanes<Lane>;
  const PlanePieces pieces(geometry);
  const Lane divisor = global_note<Mean<Stored>>(geometry);
  parallel_for(pieces.count, pieces.plane_pixels / pieces.per_plane, [=](Range some) {
    for (int64_t piece = some.begin; piece < some.end; ++piece) {
      const auto [plane, pixels] = pieces[piece];
      const auto share =
          narrow<Stored>(splat<Vec<Lane>>(load_one<Lane>(arrays.grad + plane) / divisor));
      Stored* cells = arrays.grad_input + plane * pieces.plane_pixels + pixels.begin;
      const int64_t size = pixels.size();
      for (int64_t i = 0; i < size; i += N) {
        prefetch(cells + i, kStreamAhead);
        store(cells + least(i, size - N), share);
      }
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
