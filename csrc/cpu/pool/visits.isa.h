// Where the pixels that one result depends on are, an axis at a time.
#pragma once

#include "core/pool_geometry.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// &PoolAxis::input or &PoolAxis::output.
using SideSize = int64_t PoolAxis::*;

// The distances between neighbours on each axis of one side, and between its planes.
struct Pitches {
  Pitches(const PoolGeometry& geometry, SideSize size) : plane(geometry.channels) {
    for (int a = kPoolAxes - 1; a >= 0; --a) {
      axis[a] = plane;
      plane *= geometry.axes[a].*size;
    }
  }
  int64_t plane;
  int64_t axis[kPoolAxes];
};

// The distance between a window's taps. A dilation beyond the input's size is never stepped, but
// could overflow.
TORCH_OPS_INLINE int64_t tap_pitch(const PoolGeometry& geometry, const Pitches& pitches, int a) {
  return least(geometry.axes[a].dilation, geometry.axes[a].input) * pitches.axis[a];
}

// One axis of the box that a result pixel visits.
template <class Divisor>
struct Visit {
  int64_t count;
  int64_t at;      // the first pixel's part of the address,
  int64_t offset;  // and of the offset
  int64_t window;
  Divisor divisor;            // this axis's factor of it
  Divisor first_divisors[2];  // in an adjoint, those of the first two windows
};

// The real cells of window `o` on axis `a`.
template <class Divisor, bool kDivides>
Visit<Divisor> window_visit(const PoolGeometry& geometry, const Pitches& pitches, int a,
                            int64_t o) {
  const Range taps = geometry.real_taps(a, o);
  return {taps.size(),
          (geometry.start(a, o) + taps.begin * geometry.axes[a].dilation) * pitches.axis[a],
          taps.begin * geometry.offset_step(a), o,
          static_cast<Divisor>(kDivides ? geometry.divisor_factor(a, o) : 1)};
}

inline constexpr int64_t kCachedVisits = 256;

// The visits along part of an axis. The next row or plane has the same ones, and they take
// divisions to find.
template <class Divisor>
class CachedVisits {
 public:
  template <class Find>
  TORCH_OPS_INLINE const Visit<Divisor>* of(Range positions, const Find& find) {
    if (positions != positions_) {
      positions_ = positions;
      for (int64_t i = 0; i < positions.size(); ++i) visits_[i] = find(positions.begin + i);
    }
    return visits_;
  }

  TORCH_OPS_INLINE void forget() { positions_ = {}; }

  // For a walk along an axis of this `size`.
  template <class Find>
  TORCH_OPS_INLINE const Visit<Divisor>& at(int64_t position, int64_t size, const Find& find) {
    if (!positions_.contains(position)) [[unlikely]]
      of({position, least(position + kCachedVisits, size)}, find);
    return visits_[position - positions_.begin];
  }

 private:
  Range positions_;
  Visit<Divisor> visits_[kCachedVisits];
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
