#pragma once

#include "cpu/pool/rows/windows.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Covers a row of the result with vectors of neighbouring windows: at most two edges, and uncut
// windows between them. Vectors may overlap. Only a row shorter than one has lanes to spare.
template <class Ints, class Divisor>
class RowVectors {
  static constexpr int N = kWidth<Ints>;
  using Divisors = Vec<Divisor, N>;
  static_assert(kWidestRowWindow - 1 <= N, "two edges must hold every cut window");

 public:
  // Divisors are in the order of the windows, and all else is in the order of RowTaps.
  template <bool kIsCut>
  struct Vector {
    static constexpr bool kIsEdge = kIsCut;
    int64_t column;
    Divisors divisors;
    Ints first_real;
    Ints is_real[kWidestRowWindow];  // only for an edge
  };

  // `columns` are the whole row, or several vectors of it that start at a multiple of N.
  // `loaded_taps` includes any that are then left out.
  __attribute__((noinline)) RowVectors(const PoolGeometry& geometry, Range columns, int loaded_taps,
                                       int (*window_in)(int lane))
      : inner_(columns) {
    const int64_t width = geometry.axes[2].output;
    PoolAxis as_read = geometry.axes[2];
    as_read.kernel = loaded_taps;
    const Range uncut = as_read.uncut_windows();
    const bool is_short = uncut.size() < N;
    if (columns.begin == 0 && (uncut.begin > 0 || is_short)) {
      add_edge(geometry, 0, window_in);
      inner_.begin = N;
    }
    if (columns.end == width && inner_.size() > 0 && (uncut.end < width || is_short)) {
      add_edge(geometry, width - N, window_in);
      inner_.end = width - N;
    }
    last_inner_ = uncut.end - N;
    inner_divisor_ = static_cast<Divisor>(is_short ? 0 : geometry.divisor_factor(2, uncut.begin));
  }

  template <class Body>
  TORCH_OPS_INLINE void for_each(const Body& body) const {
    const int64_t end = inner_.end, last = last_inner_;
    const auto divisors = splat<Divisors>(inner_divisor_);
    for (int64_t column = inner_.begin; column < end; column += N) {
      body(Vector<false>{least(column, last), divisors});
    }
    for (int i = 0; i < edge_count_; ++i) body(edges_[i]);
  }

 private:
  __attribute__((noinline)) void add_edge(const PoolGeometry& geometry, int64_t column,
                                          int (*window_in)(int)) {
    const PoolAxis& axis = geometry.axes[2];
    Vector<true>& edge = edges_[edge_count_++];
    edge.column = column;
    for (int lane = 0; lane < N; ++lane) {
      const int64_t window = least(column + lane, axis.output - 1);
      edge.divisors[lane] = static_cast<Divisor>(geometry.divisor_factor(2, window));
      const int64_t start = axis.start(column + window_in(lane));
      edge.first_real[lane] = static_cast<LaneOf<Ints>>(greatest(-start, 0));
      for (int tap = 0; tap < kWidestRowWindow; ++tap) {
        edge.is_real[tap][lane] = Range{0, axis.input}.contains(start + tap) ? -1 : 0;
      }
    }
  }

  Range inner_;
  int64_t last_inner_;
  Divisor inner_divisor_;
  Vector<true> edges_[2] = {};
  int edge_count_ = 0;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
