// Vectors of neighbouring windows along a channels-first row, for one width and stride.
#pragma once

#include "core/pool_geometry.h"
#include "cpu/simd/elements.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The cells that a vector of neighbouring windows has in one row of the input.
template <int kKernel, int kStride, class V, class Stored>
class RowTaps {
  static constexpr int N = kWidth<V>;
  // Two bfloat16 fill a lane, so shifting and masking deals them.
  static constexpr bool kArePairs = kIsBFloat16<Stored> && kStride == 2;
  static constexpr int kBlock = kArePairs || kStride % 2 != 0 ? N : kCheapShuffleLanes<V>;

 public:
  static constexpr int kSpan = (N - 1) * kStride + kKernel;

  // Lanes are in an order that is cheap to shuffle to. Results are put right once, at the end.
  static constexpr int window_in(int lane) { return dealt_to<N, kStride, kBlock>(lane); }

  template <class Lanes>
  TORCH_OPS_INLINE static Lanes in_order(Lanes lanes) {
    return shuffle(lanes, lanes, [](int window) {
      int lane = 0;
      while (window_in(lane) != window) ++lane;
      return lane;
    });
  }

  // Taps that start at the same place share their loads, once inlined.
  template <int kTap>
  TORCH_OPS_INLINE static V read(const Stored* cells) {
    constexpr int kStart = least(kTap / kStride * kStride, kKernel - kStride);
    if constexpr (kArePairs) {
      const auto pairs = load<Vec<uint32_t>>(cells + kStart);
      return reinterpret<V>(kTap == kStart ? pairs << 16 : pairs & 0xffff0000);
    } else {
      V v[kStride];
      unrolled<kStride>([&](auto i)
                            TORCH_OPS_LAMBDA_INLINE { v[i] = load_as<V>(cells + kStart + i * N); });
      deal<kBlock>(v);
      return v[kTap - kStart];
    }
  }
};

// Covers a row of the result with vectors: at most two edges, and uncut windows between them.
// Vectors may overlap. Only a row that is shorter than one has lanes to spare.
template <int kKernel, class Taps, class Reduction>
class RowVectors {
  using Note = typename Reduction::Note;
  using Ints = IntsFor<Vec<typename Reduction::Lane>>;
  static constexpr int N = kWidth<Ints>;
  using Notes = Vec<Note, N>;
  static_assert(kKernel - 1 <= N, "two edges must hold every cut window");

 public:
  template <bool kIsCut>
  struct Vector {
    static constexpr bool kIsEdge = kIsCut;
    int64_t column;
    Notes notes;
    Ints is_real[kKernel];  // only for an edge
  };

  // `columns` are the whole row, or several vectors of it that start at a multiple of N.
  TORCH_OPS_INLINE RowVectors(const PoolGeometry& geometry, Range columns) : inner_(columns) {
    const int64_t width = geometry.axes[2].output;
    PoolAxis as_read = geometry.axes[2];
    as_read.kernel = kKernel;  // taps that are left out are still loaded
    const Range uncut = as_read.uncut_windows();
    const bool is_short = uncut.size() < N;
    if (columns.begin == 0 && (uncut.begin > 0 || is_short)) {
      edges_[edge_count_++] = edge_at(geometry, 0);
      inner_.begin = N;
    }
    if (columns.end == width && inner_.size() > 0 && (uncut.end < width || is_short)) {
      edges_[edge_count_++] = edge_at(geometry, width - N);
      inner_.end = width - N;
    }
    last_inner_ = uncut.end - N;
    inner_note_ = is_short ? 0 : Reduction::note(geometry, 2, uncut.begin);
  }

  template <class Body>
  TORCH_OPS_INLINE void for_each(const Body& body) const {
    for (int64_t column = inner_.begin; column < inner_.end; column += N) {
      body(Vector<false>{least(column, last_inner_), splat<Notes>(inner_note_)});
    }
    for (int i = 0; i < edge_count_; ++i) body(edges_[i]);
  }

 private:
  static Vector<true> edge_at(const PoolGeometry& geometry, int64_t column) {
    const PoolAxis& axis = geometry.axes[2];
    Vector<true> edge{column};
    for (int lane = 0; lane < N; ++lane) {
      edge.notes[lane] = Reduction::note(geometry, 2, least(column + lane, axis.output - 1));
      const int64_t start = axis.start(column + Taps::window_in(lane));
      for (int tap = 0; tap < kKernel; ++tap) {
        edge.is_real[tap][lane] = Range{0, axis.input}.contains(start + tap) ? -1 : 0;
      }
    }
    return edge;
  }

  Range inner_;
  int64_t last_inner_;
  Note inner_note_;
  Vector<true> edges_[2] = {};
  int edge_count_ = 0;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
