// The rows strategy: channels-first windows of a common width and stride are reduced straight from
// the input, with neighbouring windows in the lanes. Any height and depth will do.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/padding.isa.h"
#include "cpu/pool/rows/taps.isa.h"
#include "cpu/pool/rows/vectors.isa.h"
#include "cpu/pool/visits.isa.h"
#include "cpu/reduce/order.isa.h"
#include "cpu/runtime/lookahead.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// One thread's part. It lives on that thread's stack and is inlined whole, which tells the compiler
// that no store to the result changes it.
template <int kKernel, int kStride, class Reduction, class Stored>
class RowPool {
  using Divisor = typename Reduction::Divisor;
  using V = Vec<typename Reduction::Number>;
  using Total = typename Reduction::template Total<V>;
  using Ints = IntsFor<V>;
  using Taps = RowTaps<kKernel, kStride, V, Stored>;
  static constexpr int N = kWidth<V>;
  static constexpr int kFewestTaps = RowWindow{kKernel, kStride}.fewest_taps();
  static constexpr int kOverlap = kKernel - kStride;
  static constexpr auto kBytes = static_cast<int64_t>(sizeof(Stored));

 public:
  // Rows of the result are counted across planes.
  TORCH_OPS_INLINE RowPool(const Reduction& reduction, const PoolGeometry& geometry,
                           const PoolArrays<Stored>& arrays, Range rows,
                           const RowVectors<Ints, Divisor>& vectors)
      : reduction_(reduction),
        geometry_(geometry),
        arrays_(arrays),
        pitches_(geometry, &PoolAxis::input),
        vectors_(vectors),
        rows_(rows),
        width_(geometry.axes[2].output),
        input_size_(geometry.planes * pitches_.plane) {}

  TORCH_OPS_INLINE void run() const {
    const PoolAxis depth = geometry_.axes[0];
    const PoolAxis height = geometry_.axes[1];
    const Pitches pitches = pitches_;
    const auto find = [&geometry = geometry_, &pitches](int axis, int64_t o) {
      return window_visit<Divisor, Reduction::kDivides>(geometry, pitches, axis, o);
    };
    const bool slides = uses(Strategy::shared_rows, kOverlap > 0 && has_square_windows(geometry_));
    // Going down reads a band out of order, so it should stay in L1. The last takes the remainder.
    const int64_t band_rows = greatest(kBandBytes / (kStride * pitches.axis[1] * kBytes), 8);

    CachedVisits<Divisor> heights;
    Band band{rows_.begin / height.output / depth.output,
              find(0, rows_.begin / height.output % depth.output),
              nullptr,
              {0, rows_.begin}};
    for (int64_t h = rows_.begin % height.output; band.rows.end < rows_.end;) {
      const int64_t count =
          least(least(height.output - h, rows_.end - band.rows.end), kCachedVisits);
      band.rows = {band.rows.end, band.rows.end + count};
      band.heights = heights.of({h, h + count}, [&](int64_t o) { return find(1, o); });
      if (kOverlap == 0 || !slides) {
        go_across(band);
      } else if constexpr (kOverlap > 0) {
        for (Band part = band; part.rows.size() > 0; part.rows = {part.rows.end, band.rows.end}) {
          if (part.rows.size() >= 2 * band_rows) part.rows.end = part.rows.begin + band_rows;
          go_down(part, height);
          part.heights += part.rows.size();
        }
      }
      h = h + count < height.output ? h + count : 0;
      if (h > 0) continue;
      const int64_t d = band.depth.window + 1 < depth.output ? band.depth.window + 1 : 0;
      if (d == 0) ++band.plane;
      if (depth.output > 1) band.depth = find(0, d);
    }
  }

 private:
  static constexpr int64_t kBandBytes = 6 << 10;
  static constexpr int kRowBytes = kStride * N * kBytes;  // that a vector reads from one row

  // Consecutive rows of one plane of the result, at one depth.
  struct Band {
    int64_t plane;
    Visit<Divisor> depth;
    const Visit<Divisor>* heights;
    Range rows;
  };

  // Row by row, for a window of any height and depth.
  TORCH_OPS_INLINE void go_across(const Band& band) const {
    const Visit<Divisor> d = band.depth;
    const int64_t origin = band.plane * pitches_.plane + d.at - pad_before_;
    const Visit<Divisor>* next = band.heights;
    for (int64_t row = band.rows.begin; row < band.rows.end; ++row) {
      const Visit<Divisor> h = *next++;
      vectors_.for_each([&](const auto& vector) TORCH_OPS_LAMBDA_INLINE {
        Total total = opening(vector, d, h);
        int64_t depth_tap = 0;
        do {
          int64_t at = origin + h.at + vector.column * kStride + depth_tap * depth_step_;
          const int64_t offset = d.offset + h.offset + depth_tap * depth_offset_;
          int64_t tap = 0;
          do {
            prefetch_span<kRowBytes>(arrays_.input, at * kBytes + kStreamAhead);
            total = merge(total, reduce_row(vector, at), offset + tap * taps());
            at += row_step_;
          } while (++tap < h.count);
        } while (++depth_tap < d.count);
        prefetch(arrays_.output, (row * width_ + vector.column) * kBytes + kStreamAhead);
        write(vector, row, total, d, h);
      });
    }
  }

  // Column by column, for square windows that overlap. The rows they share are reduced once.
  TORCH_OPS_INLINE void go_down(const Band& band, const PoolAxis& height) const {
    const int64_t pitch = pitches_.axis[1];
    const int64_t top = height.start(band.heights->window);
    const int64_t origin = band.plane * pitches_.plane + band.depth.at + top * pitch - pad_before_;
    const int64_t steps = band.rows.size() * ceil_div(width_, N);
    const auto next_band = [&](const Stored* array, int64_t first, int64_t size,
                               int64_t repeats) TORCH_OPS_LAMBDA_INLINE {
      return Lookahead(array, first * kBytes + greatest(size * kBytes, kStreamAhead), size * kBytes,
                       steps * repeats);
    };
    constexpr int kLines = kStride * ceil_div(kRowBytes, kCacheLine);
    Lookahead reads = next_band(arrays_.input, origin + kOverlap * pitch,
                                band.rows.size() * kStride * pitch, kLines)
                          .within(input_size_ * kBytes);
    Lookahead writes =
        next_band(arrays_.output, band.rows.begin * width_, band.rows.size() * width_, 1)
            .within(output_size_ * kBytes);
    const Total padding_row = reduction_.template identity<V>();
    vectors_.for_each([&](const auto vector) TORCH_OPS_LAMBDA_INLINE {
      int64_t y = top;
      int64_t at = origin + vector.column * kStride;
      Total parts[kKernel];
      const auto read_next = [&](Total& part) TORCH_OPS_LAMBDA_INLINE {
        const bool is_real = static_cast<uint64_t>(y++) < static_cast<uint64_t>(height.input);
        part = __builtin_expect(is_real, true) ? reduce_row(vector, at) : padding_row;
        at += pitch;
      };
      TORCH_OPS_UNROLL for (int i = 0; i < kOverlap; ++i) read_next(parts[i]);
      const Visit<Divisor>* h = band.heights;
      for (int64_t row = band.rows.begin; row < band.rows.end; ++row, ++h) {
        TORCH_OPS_UNROLL for (int i = kOverlap; i < kKernel; ++i) read_next(parts[i]);
        TORCH_OPS_UNROLL for (int line = 0; line < kLines; ++line) reads.step();
        writes.step();
        Total total = fold<kKernel>([&](int i) TORCH_OPS_LAMBDA_INLINE {
          return reduction_.shifted(parts[i], static_cast<LaneOf<Ints>>(i * kKernel));
        });
        if (Reduction::kTracksOffsets && (vector.kIsEdge || h->offset > 0))
          total = merge(opening(vector, band.depth, *h), total, 0);
        write(vector, row, total, band.depth, *h);
        TORCH_OPS_UNROLL for (int i = 0; i < kOverlap; ++i) parts[i] = parts[i + kStride];
      }
    });
  }

  TORCH_OPS_INLINE int64_t taps() const { return kFewestTaps == kKernel ? kKernel : taps_; }

  template <class Vector>
  TORCH_OPS_INLINE Total opening(const Vector& vector, const Visit<Divisor>& d,
                                 const Visit<Divisor>& h) const {
    return reduction_.template identity<V>(vector.first_real +
                                           static_cast<LaneOf<Ints>>(d.offset + h.offset));
  }

  TORCH_OPS_INLINE Total merge(Total total, Total row, int64_t row_offset) const {
    return reduction_.merge(total, reduction_.shifted(row, static_cast<LaneOf<Ints>>(row_offset)));
  }

  // Merges get(0) to get(kCount - 1).
  template <int kCount, class Get>
  TORCH_OPS_INLINE Total fold(const Get& get) const {
    Total total = get(in_merge_order<Reduction>(0, kCount));
    TORCH_OPS_UNROLL for (int i = 1; i < kCount; ++i) {
      total = merge_next(reduction_, total, get(in_merge_order<Reduction>(i, kCount)));
    }
    return total;
  }

  template <class Vector>
  TORCH_OPS_INLINE Total reduce_row(const Vector& vector, int64_t at) const {
    const Stored* from = arrays_.input;
    Stored copy[Taps::kSpan];
    if (!Vector::kIsEdge || static_cast<uint64_t>(at) < safe_starts_) [[likely]] {
      from += at;
    } else {
      for (int i = 0; i < Taps::kSpan; ++i)
        copy[i] = from[least(greatest(at + i, 0), input_size_ - 1)];
      from = copy;
    }
    V cells[kKernel];
    Taps::read(from, cells);
    const auto lift = [&](int tap) TORCH_OPS_LAMBDA_INLINE {
      const Total cell = reduction_.lift(cells[tap], splat<Ints>(tap));
      return Vector::kIsEdge ? without_padding(reduction_, vector.is_real[tap], cell) : cell;
    };
    Total total = fold<kFewestTaps>(lift);
    TORCH_OPS_UNROLL for (int tap = kFewestTaps; tap < kKernel; ++tap) {
      if (tap < taps()) total = reduction_.merge(total, lift(tap));
    }
    return total;
  }

  template <class Vector>
  TORCH_OPS_INLINE void write(const Vector& vector, int64_t row, Total total,
                              const Visit<Divisor>& d, const Visit<Divisor>& h) const {
    total =
        map_parts([](auto part) TORCH_OPS_LAMBDA_INLINE { return Taps::in_order(part); }, total);
    // A short row spills onto the next ones, as long as this thread will write them later.
    const int64_t at = row * width_ + vector.column;
    const int64_t room = Vector::kIsEdge ? rows_.end * width_ - at : N;
    const auto put = [&]<class T>(T* to, auto lanes) TORCH_OPS_LAMBDA_INLINE {
      const auto narrowed = narrow<T>(lanes);
      if (room >= N) [[likely]]
        return store(to + at, narrowed);
      store_first(to + at, narrowed, room);
    };
    put(arrays_.output,
        reduction_.finish(total, static_cast<Divisor>(d.divisor * h.divisor) * vector.divisors));
    if constexpr (Reduction::kTracksOffsets) {
      arrays_.offsets.visit([&](auto* to) TORCH_OPS_LAMBDA_INLINE { put(to, total.second); });
    }
  }

  const Reduction reduction_;
  const PoolGeometry& geometry_;
  const PoolArrays<Stored> arrays_;
  const Pitches pitches_;
  const RowVectors<Ints, Divisor> vectors_;
  const Range rows_;
  const int64_t width_;
  const int64_t input_size_;
  const int64_t output_size_ = geometry_.output_size();
  const uint64_t safe_starts_ = greatest(input_size_ - Taps::kSpan + 1, 0);
  const int64_t taps_ = geometry_.axes[2].kernel;
  const int64_t pad_before_ = geometry_.axes[2].pad_before;
  const int64_t row_step_ = tap_pitch(geometry_, pitches_, 1);
  const int64_t depth_step_ = tap_pitch(geometry_, pitches_, 0);
  const int64_t depth_offset_ = geometry_.offset_step(0);
};

template <int kKernel, int kStride, class Reduction, class Stored>
void pool_some_rows(const Reduction& reduction, const PoolGeometry& geometry,
                    const PoolArrays<Stored>& arrays, Range rows, Range columns) {
  using V = Vec<typename Reduction::Number>;
  const RowVectors<IntsFor<V>, typename Reduction::Divisor> vectors(
      geometry, columns, kKernel, RowTaps<kKernel, kStride, V, Stored>::window_in);
  RowPool<kKernel, kStride, Reduction, Stored>(reduction, geometry, arrays, rows, vectors).run();
}

// One of the first kWindows of kRowWindows must serve the geometry.
template <size_t kWindows, class Reduction, class Stored>
void pool_rows(const Reduction& reduction, const PoolGeometry& geometry,
               const PoolArrays<Stored>& arrays) {
  announce(Strategy::rows);
  const PoolAxis& axis = geometry.axes[2];
  decltype(&pool_some_rows<2, 2, Reduction, Stored>) pool_some = nullptr;
  unrolled<kWindows>([&](auto i) {
    constexpr RowWindow kWindow = kRowWindows[i];
    if (kWindow.serves(axis))
      pool_some = pool_some_rows<kWindow.kernel, kWindow.stride, Reduction, Stored>;
  });

  // Long rows are cut into pieces, so that even one is shared between threads.
  constexpr int64_t kPieceColumns = 8192;
  const int64_t rows = geometry.planes * geometry.output_pixels() / axis.output;
  const int64_t pieces = rows < 4 * thread_count() ? greatest(axis.output / kPieceColumns, 1) : 1;
  parallel_for(rows * pieces, axis.output / pieces * geometry.window_cells() / 2, [&](Range items) {
    for (int64_t piece = items.begin / rows; piece * rows < items.end; ++piece) {
      const Range columns{piece * kPieceColumns,
                          piece + 1 == pieces ? axis.output : (piece + 1) * kPieceColumns};
      pool_some(reduction, geometry, arrays, items.shifted(-piece * rows).clipped(rows), columns);
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
