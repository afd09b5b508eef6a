// The global strategies: when the one window is the whole plane, the input is simply read in order.
// So is each of several windows that cut a plane evenly, and here they count as planes.
#pragma once

#include "cpu/pool/arrays.isa.h"
#include "cpu/reduce/carry.isa.h"
#include "cpu/reduce/totals.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Divisor>
Divisor global_divisor(const PoolGeometry& geometry) {
  const auto factor = [&](int axis) {
    return static_cast<Divisor>(geometry.divisor_factor(axis, 0));
  };
  return static_cast<Divisor>(factor(0) * factor(1) * factor(2));
}

// Large planes are cut into pieces, so that even one is shared between threads.
struct PlanePieces {
  static constexpr int64_t kPiecePixels = 1 << 14;  // the last takes the remainder

  explicit PlanePieces(const PoolGeometry& geometry)
      : plane_pixels(geometry.window_cells()),
        per_plane(greatest(plane_pixels / kPiecePixels, 1)),
        count(geometry.planes * geometry.output_pixels() * per_plane) {}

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
template <class Reduction, class Stored>
class PieceTotals {
  using Divisor = typename Reduction::Divisor;

 public:
  PieceTotals(const Reduction& reduction, const PoolGeometry& geometry,
              const PoolArrays<Stored>& arrays)
      : reduction_(reduction),
        arrays_(arrays),
        pieces_(geometry),
        channels_(geometry.channels),
        divisor_(Reduction::kDivides ? global_divisor<Divisor>(geometry) : 1),
        totals_(pieces_.per_plane > 1 ? pieces_.count * channels_ : 0) {}

  // For N channels, from this one.
  template <int N, class Total>
  TORCH_OPS_INLINE void put(int64_t piece, int64_t channel, Total total) const {
    const int64_t at = piece * channels_ + channel;
    if (pieces_.per_plane > 1) return totals_.view().set(at, total);
    arrays_.put(at, reduction_, total, splat<Vec<Divisor, N>>(divisor_));
  }

  void combine() const {
    using One = Vec<typename Reduction::Number, 1>;
    const int64_t per_plane = pieces_.per_plane;
    for (int64_t plane = 0; per_plane > 1 && plane * per_plane < pieces_.count; ++plane) {
      for (int64_t channel = 0; channel < channels_; ++channel) {
        auto total = reduction_.template identity<One>();
        Carry<Reduction, One> carry;
        carry.start(reduction_);
        for (int64_t piece = plane * per_plane; piece < (plane + 1) * per_plane; ++piece) {
          total =
              reduction_.merge(total, totals_.view().template get<1>(piece * channels_ + channel));
          carry.take(reduction_, total);
        }
        carry.settle(reduction_, total);
        arrays_.put(plane * channels_ + channel, reduction_, total, Vec<Divisor, 1>{divisor_});
      }
    }
  }

 private:
  Reduction reduction_;
  PoolArrays<Stored> arrays_;
  PlanePieces pieces_;
  int64_t channels_;
  Divisor divisor_;
  ScratchTotals<Reduction> totals_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
