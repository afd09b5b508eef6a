// The runs strategy, for channels that do not fill a vector. The lanes go along a window's rows,
// and are folded into one pixel's worth at the end.
#pragma once

#include <limits>

#include "core/reduction.h"
#include "core/strategy.h"
#include "cpu/pool/padding.isa.h"
#include "cpu/pool/windows/pieces.isa.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The lanes lose the cells' order, which such a reduction has no offsets to restore.
template <class Reduction>
inline constexpr bool kMayDoubt = Reduction::kSelects && !Reduction::kTracksOffsets &&
                                  std::is_floating_point_v<typename Reduction::Number>;

// One thread's part. It is inlined whole, which tells the compiler that no store changes it.
template <class Reduction, class Stored>
class RunPool {
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  using Ints = IntsFor<V>;
  using Pieces = WindowPieces<Reduction, Stored>;
  static constexpr int N = kWidth<V>;

 public:
  TORCH_OPS_INLINE RunPool(const Reduction& reduction, const PoolGeometry& geometry,
                           const Pieces& pieces, const Padded<Stored, N>& input)
      : reduction_(reduction),
        pieces_(pieces),
        input_(input.view()),
        packing_(geometry, N, pieces.joined),
        channels_(geometry.channels),
        step_(packing_.taps * packing_.pitch),
        lane_taps_(lane_quotients<Ints>(packing_.pitch)) {
    const int64_t rows = most_real_cells(geometry) / packing_.row;
    is_long_ = Reduction::kDrifts && rows * ceil_div(packing_.row, packing_.taps) > kShortChain;
    const Pitches pitches(geometry, &PoolAxis::input);
    for (int a = 0; a < kPoolAxes; ++a)
      reach_ += (most_real_taps(geometry.axes[a]) - 1) * tap_pitch(geometry, pitches, a);
  }

  // Returns false, with the result unfinished, if only the cells' order can break a tie.
  TORCH_OPS_INLINE bool run(Range numbers) {
    constexpr int kWindows = Streaks::kWindows;
    const int64_t apart = pieces_.streaks.input_step;
    pieces_.for_each(
        numbers, [&](const auto& piece, const auto& for_each_run) TORCH_OPS_LAMBDA_INLINE {
          for (int64_t next = 0; next < piece.repeats && !is_in_doubt_;) {
            // A streak's last windows overlap those before them.
            const int64_t first = least(next, piece.repeats - kWindows);
            const int64_t farthest = piece.at + (first + kWindows - 1) * apart + reach_;
            if (first >= 0 && !is_long_ && farthest <= input_.copied_from) {
              reduce_several(piece, first, apart, for_each_run);
              next = first + kWindows;
            } else {
              put(piece, next, reduce_one(piece, next * apart, for_each_run));
              ++next;
            }
          }
        });
    return !is_in_doubt_;
  }

 private:
  TORCH_OPS_INLINE static Ints ints(int64_t value) {
    return splat<Ints>(static_cast<LaneOf<Ints>>(value));
  }

  TORCH_OPS_INLINE Total lift(const Stored* cells, int64_t offset) const {
    prefetch(cells, kStreamAhead);
    return reduction_.lift(load_as<V>(cells), lane_taps_ + ints(offset));
  }

  template <class Piece, class ForEachRun>
  TORCH_OPS_INLINE void reduce_several(const Piece& piece, int64_t first, int64_t apart,
                                       const ForEachRun& for_each_run) {
    Total totals[Streaks::kWindows];
    TORCH_OPS_UNROLL for (Total& total : totals) total =
        reduction_.template identity<V>(ints(piece.offset));
    for_each_run([&](int64_t at, int64_t taps, int64_t offset) TORCH_OPS_LAMBDA_INLINE {
      const Stored* cells = input_.array + at + first * apart;
      for (int64_t tap = 0;; cells += step_) {
        const auto is_real = lane_taps_ < ints(taps - tap);
        TORCH_OPS_UNROLL for (int i = 0; i < Streaks::kWindows; ++i) totals[i] = reduction_.merge(
            totals[i], without_padding(reduction_, is_real, lift(cells + i * apart, offset + tap)));
        tap += packing_.taps;
        if (tap >= taps) break;
      }
    });
    fold(totals);
    TORCH_OPS_UNROLL for (int i = 0; i < Streaks::kWindows; ++i)
        pieces_.put(piece, first + i, 0, totals[i], channels_);
  }

  template <class Piece, class ForEachRun>
  TORCH_OPS_INLINE Total reduce_one(const Piece& piece, int64_t shift,
                                    const ForEachRun& for_each_run) const {
    Total total = reduction_.template identity<V>(ints(piece.offset));
    Carry<Reduction, V> carry;
    int64_t chain = 0;
    carry.start(reduction_);
    const auto take = [&](Total later) TORCH_OPS_LAMBDA_INLINE {
      total = reduction_.merge(total, later);
      if (Reduction::kDrifts && ++chain > kShortChain) [[unlikely]] {
        carry.take(reduction_, total);
        chain = 0;
      }
    };
    for_each_run([&](int64_t at, int64_t taps, int64_t offset) TORCH_OPS_LAMBDA_INLINE {
      int64_t tap = 0;
      for (at += shift; tap + 4 * packing_.taps <= taps && at + 3 * step_ <= input_.copied_from;
           tap += 4 * packing_.taps, at += 4 * step_) {
        take(total_of_four(reduction_, [&](int i) TORCH_OPS_LAMBDA_INLINE {
          return lift(input_.array + at + i * step_, offset + tap + i * packing_.taps);
        }));
      }
      for (; tap < taps; tap += packing_.taps, at += step_) {
        take(without_padding(reduction_, lane_taps_ < ints(taps - tap),
                             lift(input_.at(at), offset + tap)));
      }
    });
    if (is_long_) carry.settle(reduction_, total);
    return total;
  }

  template <class Piece>
  TORCH_OPS_INLINE void put(const Piece& piece, int64_t repeat, Total total) {
    Total totals[] = {total};
    fold(totals);
    pieces_.put(piece, repeat, 0, totals[0], channels_);
  }

  // Leaves the total of all the taps in the lanes of the first.
  template <int kCount>
  TORCH_OPS_INLINE void fold(Total (&totals)[kCount]) {
    if constexpr (kMayDoubt<Reduction>) {
      // Two equal floats differ only if one is -0, whose bits are the least integer.
      Ints lowest = reinterpret<Ints>(totals[0]);
      TORCH_OPS_UNROLL for (const Total& total : totals) lowest =
          reinterpret<Ints>(total) < lowest ? reinterpret<Ints>(total) : lowest;
      is_in_doubt_ |= has_lane(lowest, std::numeric_limits<LaneOf<Ints>>::lowest());
    }
    for (int64_t distance = step_ >> 1; distance >= packing_.pitch; distance >>= 1) {
      const Ints picks = lane_numbers<Ints>() + ints(distance);
      TORCH_OPS_UNROLL for (Total& total : totals) {
        const Total other = map_parts(
            [&](auto part) TORCH_OPS_LAMBDA_INLINE { return permute(part, picks); }, total);
        if constexpr (Reduction::kTracksOffsets) {
          const auto is_earlier = total.second < other.second;
          total =
              map_parts([&](auto a, auto b) TORCH_OPS_LAMBDA_INLINE { return is_earlier ? a : b; },
                        reduction_.merge(total, other), reduction_.merge(other, total));
        } else {
          total = reduction_.merge(total, other);
        }
      }
    }
  }

  const Reduction reduction_;
  const Pieces& pieces_;
  const typename Padded<Stored, N>::View input_;
  const Packing packing_;
  const int64_t channels_;
  const int64_t step_;  // between the vectors of a row
  const Ints lane_taps_;
  bool is_long_;
  bool is_in_doubt_ = false;
  int64_t reach_ = 0;  // from a window's first cell to its last, at most
};

template <class Reduction, class Stored>
void pool_runs(const Reduction& reduction, const PoolGeometry& geometry,
               const PoolArrays<Stored>& arrays) {
  announce(Strategy::runs);
  constexpr int N = kLanes<typename Reduction::Number>;
  const WindowPieces pieces(reduction, geometry, arrays, /*has_streaks=*/true);
  const Padded<Stored, N> input(arrays.input, geometry.input_size());
  const int64_t vectors = ceil_div(pieces.pixels, Packing(geometry, N, pieces.joined).taps) + 8;
  bool is_done = true;
  parallel_for(pieces.count, pieces.streaks.planes * vectors * N, [&](Range numbers) {
    if (!RunPool<Reduction, Stored>(reduction, geometry, pieces, input).run(numbers))
      __atomic_store_n(&is_done, false, __ATOMIC_RELAXED);
  });
  if constexpr (kMayDoubt<Reduction>) {
    using Tracking = torch_ops::Reduction<typename Reduction::Rule, /*kTracks=*/true>;
    if (!is_done) return pool_runs(Tracking{reduction.reducer}, geometry, arrays);
  }
  pieces.combine();
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
