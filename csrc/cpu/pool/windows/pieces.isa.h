// The runs and channels strategies take one window at a time, and read it in memory order. They
// need no lists or tiles, so between them they take any call.
#pragma once

#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/costs.h"
#include "cpu/pool/packing.h"
#include "cpu/pool/visits.isa.h"
#include "cpu/pool/windows/streaks.h"
#include "cpu/reduce/carry.isa.h"
#include "cpu/reduce/totals.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Some of one window's real cells, which make a box. Or else all of a streak's first window.
template <class Divisor>
struct WindowPiece {
  int64_t number;
  int64_t repeats;     // the windows in the streak
  int64_t at, offset;  // of the box's first cell
  int64_t height, width;
  Range cells;  // in row-major order
  Divisor divisor;
};

// Large windows are cut into pieces if they are few, so that even one is shared between threads.
template <class Reduction, class Stored>
class WindowPieces {
  using Divisor = typename Reduction::Divisor;
  static constexpr int64_t kPieceElements = 1 << 14, kFewestPixels = 1024, kEnough = 256;

 public:
  using Piece = WindowPiece<Divisor>;

  WindowPieces(const Reduction& reduction, const PoolGeometry& geometry,
               const PoolArrays<Stored>& arrays, bool has_streaks)
      : per_window(greatest(least(most_real_cells(geometry) /
                                      greatest(kPieceElements / geometry.channels, kFewestPixels),
                                  kEnough / geometry.output_pixels()),
                            1)),
        streaks(has_streaks && per_window == 1 ? Streaks(geometry) : Streaks()),
        count(ceil_div(geometry.planes, streaks.planes) * geometry.output_pixels() * per_window),
        pixels(most_real_cells(geometry) / per_window),
        joined(joined_axes(geometry)),
        reduction_(reduction),
        geometry_(geometry),
        arrays_(arrays),
        pitches_(geometry, &PoolAxis::input),
        totals_(per_window > 1 ? count * geometry.channels : 0),
        divisors_(per_window > 1 ? count : 0) {}

  // Calls body(piece, for_each_run), where for_each_run(take) calls take(at, taps, offset) on each
  // part of a row that the piece has.
  template <class Body>
  TORCH_OPS_INLINE void for_each(Range numbers, const Body& body) const {
    const auto [depth, height, width] = geometry_.axes;
    const int64_t parts = per_window, plane_pitch = pitches_.plane;
    const int joins = joined;
    const Steps steps{{tap_pitch(geometry_, pitches_, 0), tap_pitch(geometry_, pitches_, 1),
                       tap_pitch(geometry_, pitches_, 2)},
                      {geometry_.offset_step(0), geometry_.offset_step(1)}};
    CachedVisits<Divisor> visits[kPoolAxes];
    const auto visit = [&](int a, int64_t o, int64_t size) TORCH_OPS_LAMBDA_INLINE -> const auto& {
      return visits[a].at(o, size, [this, a](int64_t window) { return find(a, window); });
    };

    int64_t number = numbers.begin, part = number % parts, rest = number / parts;
    int64_t ow = rest % width.output, oh = (rest /= width.output) % height.output;
    int64_t od = (rest /= height.output) % depth.output;
    const Streaks own = streaks;
    for (int64_t group = rest / depth.output;; ++group, od = 0) {
      const int64_t plane = group * own.planes,
                    planes = least(own.planes, geometry_.planes - plane);
      const int64_t skipped = (plane - group) * own.output_step;
      for (; od < depth.output; ++od, oh = 0) {
        const Visit<Divisor>& d = visit(0, od, depth.output);
        for (; oh < height.output; ++oh, ow = 0) {
          const Visit<Divisor>& h = visit(1, oh, height.output);
          const int64_t rows = d.count * h.count;
          while (ow < width.output) {
            if (number == numbers.end) return;
            const Visit<Divisor>& w = visit(2, ow, width.output);
            const int64_t columns =
                own.columns.contains(ow) ? least(own.columns.end - ow, numbers.end - number) : 1;
            Piece piece{number + skipped,
                        columns * planes,
                        plane * plane_pitch + d.at + h.at + w.at,
                        d.offset + h.offset + w.offset,
                        joins == 0 ? h.count : 1,
                        w.count * (joins == 0   ? 1
                                   : joins == 1 ? h.count
                                                : rows),
                        {0, rows * w.count},
                        static_cast<Divisor>(d.divisor * h.divisor * w.divisor)};
            if (parts > 1) [[unlikely]]
              piece.cells = {piece.cells.end * part / parts, piece.cells.end * (part + 1) / parts};
            body(piece, [&](const auto& take)
                            TORCH_OPS_LAMBDA_INLINE { for_each_run(piece, steps, take); });
            number += columns;
            if (++part < parts) continue;
            part = 0;
            ow += columns;
          }
        }
      }
    }
  }

  // Takes the totals of `lanes` channels, from this one, for one of the piece's repeats.
  template <class Total>
  TORCH_OPS_INLINE void put(const Piece& piece, int64_t repeat, int64_t channel, Total total,
                            int64_t lanes) const {
    constexpr int N = kLanes<typename Reduction::Number>;
    const int64_t at = (piece.number + repeat * streaks.output_step) * geometry_.channels + channel;
    if (per_window == 1) [[likely]]
      return arrays_.put_first(at, reduction_, total, splat<Vec<Divisor, N>>(piece.divisor), lanes);
    if (channel == 0) divisors_[piece.number] = piece.divisor;
    totals_.view().set_first(at, total, lanes);
  }

  // The last step, which turns the totals of several pieces into results.
  void combine() const {
    using One = Vec<typename Reduction::Number, 1>;
    const int64_t channels = geometry_.channels;
    for (int64_t first = 0; per_window > 1 && first < count; first += per_window) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        auto total = totals_.view().template get<1>(first * channels + channel);
        Carry<Reduction, One> carry;
        carry.start(reduction_);
        for (int64_t piece = first + 1; piece < first + per_window; ++piece) {
          carry.take(reduction_, total);
          total =
              reduction_.merge(total, totals_.view().template get<1>(piece * channels + channel));
        }
        carry.settle(reduction_, total);
        arrays_.put_first(first / per_window * channels + channel, reduction_, total,
                          Vec<Divisor, 1>{divisors_[first]}, 1);
      }
    }
  }

  const int64_t per_window;
  const Streaks streaks;
  const int64_t count;   // where a streak through planes counts as one
  const int64_t pixels;  // in a piece, at most
  const int joined;

 private:
  struct Steps {
    int64_t at[kPoolAxes], offset[kPoolAxes - 1];
  };

  __attribute__((noinline)) Visit<Divisor> find(int a, int64_t o) const {
    return window_visit<Divisor, Reduction::kDivides>(geometry_, pitches_, a, o);
  }

  template <class Take>
  TORCH_OPS_INLINE static void for_each_run(const Piece& piece, const Steps& steps,
                                            const Take& take) {
    int64_t at = piece.at, offset = piece.offset, h = 0, w = 0;
    if (piece.cells.begin > 0) [[unlikely]] {
      const int64_t row = piece.cells.begin / piece.width, d = row / piece.height;
      h = row % piece.height;
      w = piece.cells.begin % piece.width;
      at += d * steps.at[0] + h * steps.at[1];
      offset += d * steps.offset[0] + h * steps.offset[1];
    }
    for (int64_t left = piece.cells.size(); left > 0; w = 0) {
      const int64_t taps = least(piece.width - w, left);
      take(at + w * steps.at[2], taps, offset + w);
      left -= taps;
      at += steps.at[1];
      offset += steps.offset[1];
      if (++h < piece.height) continue;
      at += steps.at[0] - h * steps.at[1];
      offset += steps.offset[0] - h * steps.offset[1];
      h = 0;
    }
  }

  Reduction reduction_;
  const PoolGeometry& geometry_;
  PoolArrays<Stored> arrays_;
  Pitches pitches_;
  ScratchTotals<Reduction> totals_;
  Scratch<Divisor> divisors_;
};

// Merges get(0) to get(3) in pairs, so that a running total waits for one merge in four.
template <class Reduction, class Get>
TORCH_OPS_INLINE auto total_of_four(const Reduction& reduction, const Get& get) {
  return reduction.merge(reduction.merge(get(0), get(1)), reduction.merge(get(2), get(3)));
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
