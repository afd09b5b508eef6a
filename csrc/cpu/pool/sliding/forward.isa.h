// The sliding strategy: moves each tile into its lanes, through its passes, and out again.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/sliding/pass.isa.h"
#include "cpu/pool/sliding/plan.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// A tile's part of the input or of the output.
struct SlidingSide {
  int64_t at, pixels;
  int64_t lanes;       // that are in use
  int64_t channels;    // with one, each lane is in a plane of its own,
  int64_t plane_size;  // and they are this far apart

  // For the first of `bytes` of the next tile, whose lanes follow these.
  Upcoming next(const void* array, int64_t array_size, int64_t bytes, int lanes_in_all) const {
    if (channels > 1) return {array, (at + lanes_in_all) * bytes, channels * bytes};
    const int64_t first = at + lanes_in_all * plane_size;
    if (first >= array_size) return {array, 0, 0};
    return {array, first * bytes, pixels == plane_size ? lanes_in_all * bytes : 0};
  }
};

template <class Reduction, class View>
__attribute__((noinline)) void slide_in(const Reduction reduction, const View input,
                                        const SlidingSide& side, const Totals<Reduction> to) {
  using V = Vec<typename Reduction::Number>;
  constexpr int N = kWidth<V>;
  const auto [first, pixels, lanes, channels, plane_size] = side;
  for (int64_t i = 0; channels > 1 && i < pixels; ++i)
    to.set(i * N, reduction.lift(load_as<V>(input.at(first + i * channels))));
  for (int64_t i = 0; channels == 1 && i < pixels; i += N) {
    V square[N];
    TORCH_OPS_UNROLL for (int lane = 0; lane < N; ++lane) {
      square[lane] = load_as<V>(input.at(first + least(lane, lanes - 1) * plane_size + i));
    }
    transpose(square);
    TORCH_OPS_UNROLL for (int j = 0; j < N; ++j) to.set((i + j) * N, reduction.lift(square[j]));
  }
}

// Stores get(pixel) for each pixel.
template <class V, class Stored, class Get>
__attribute__((noinline)) void slide_out(const Get get, const SlidingSide& side, Stored* array) {
  constexpr int N = kWidth<V>;
  const auto [first, pixels, lanes, channels, plane_size] = side;
  for (int64_t i = 0; channels > 1 && i < pixels; ++i)
    store_first_as(array + first + i * channels, get(i), lanes);
  for (int64_t i = 0; channels == 1 && i < pixels; i += N) {
    V square[N];
    TORCH_OPS_UNROLL for (int j = 0; j < N; ++j) square[j] = get(i + j);
    transpose(square);
    Stored* const to = array + first + i;
    if (lanes == N && i + N <= pixels) [[likely]] {
      TORCH_OPS_UNROLL for (int lane = 0; lane < N; ++lane) {
        store_as(to + lane * plane_size, square[lane]);
      }
    } else {
      V spilt[N];
      TORCH_OPS_UNROLL for (int lane = 0; lane < N; ++lane) spilt[lane] = square[lane];
      for (int lane = 0; lane < lanes; ++lane)
        store_first_as(to + lane * plane_size, spilt[lane], pixels - i);
    }
  }
}

// The second parts of tracking totals, for slide_out().
struct PixelOffsets {
  const int32_t* offsets;

  TORCH_OPS_INLINE Vec<int32_t> operator()(int64_t pixel) const {
    return load<Vec<int32_t>>(offsets + pixel * kLanes<int32_t>);
  }
};

template <class Reduction, class Stored>
class SlidingPool {
  using Divisor = typename Reduction::Divisor;
  using V = Vec<typename Reduction::Number>;
  static constexpr int N = kWidth<V>;

 public:
  SlidingPool(const Reduction& reduction, const PoolGeometry& geometry, const SlidingPlan& plan,
              const PoolArrays<Stored>& arrays)
      : reduction_(reduction),
        geometry_(geometry),
        plan_(plan),
        arrays_(arrays),
        input_(as_loaded(arrays.input), geometry.input_size()),
        buffer_size_((plan.tile_pixels + N) * N),
        buffers_(2 * buffer_size_, kZeroed),
        divisors_(Reduction::kDivides ? plan.tile_pixels + N : 0, kZeroed) {}

  void run(int64_t tile) {
    const int64_t group = tile % plan_.groups, first = tile / plan_.groups * plan_.band;
    const PoolAxis& banded = geometry_.axes[plan_.banded];
    const Range windows = Range{first, first + plan_.band}.clipped(banded.output);
    const Range cells =
        Range{banded.start(first), banded.start(windows.end - 1) + banded.kernel}.clipped(
            banded.input);
    const SlidingSide read = side(group, cells, &PoolAxis::input);
    const SlidingSide written = side(group, windows, &PoolAxis::output);
    const Upcoming upcoming[] = {
        read.next(arrays_.input, geometry_.input_size(), sizeof(Stored), N),
        written.next(arrays_.output, geometry_.output_size(), sizeof(Stored), N),
        {arrays_.input, 0, 0}};

    Totals<Reduction> from = buffers_.view(), to = from.from(buffer_size_);
    slide_in(reduction_, input_.view(), read, from);
    int64_t lines = read.pixels, inner = 1;
    for (int a = kPoolAxes - 1, pass = 0; a >= plan_.banded; --a) {
      const PoolAxis& axis = geometry_.axes[a];
      const Range sources = a == plan_.banded ? cells : Range{0, axis.input};
      const Range targets = a == plan_.banded ? windows : Range{0, axis.output};
      lines /= sources.size();
      if (!axis.is_identity()) {
        slide(reduction_,
              {lines, sources.size(), targets.size(), inner, axis.kernel, axis.stride,
               axis.start(targets.begin) - sources.begin, geometry_.offset_step(a)},
              from, to, upcoming[pass++]);
        std::swap(from, to);
      }
      inner *= targets.size();
    }

    if (Reduction::kDivides && windows != divided_) find_divisors(windows);
    const auto result = [reduction = reduction_, from,
                         divisors = divisors_.data()](int64_t pixel) TORCH_OPS_LAMBDA_INLINE {
      const auto divisor = splat<Vec<Divisor, N>>(Reduction::kDivides ? divisors[pixel] : 0);
      return reduction.finish(from.get(pixel * N), divisor);
    };
    slide_out<V>(result, written, arrays_.output);
    if constexpr (Reduction::kTracksOffsets) {
      arrays_.offsets.visit([&](auto* offsets) {
        slide_out<IntsFor<V>>(PixelOffsets{from.seconds}, written, offsets);
      });
    }
  }

 private:
  SlidingSide side(int64_t group, Range band, int64_t PoolAxis::* size) const {
    const int64_t channels = geometry_.channels;
    int64_t row = 1;
    for (int a = plan_.banded + 1; a < kPoolAxes; ++a) row *= geometry_.axes[a].*size;
    const int64_t plane_size = row * geometry_.axes[plan_.banded].*size * channels;
    const int64_t per_plane = ceil_div(channels, N), channel = group % per_plane * N;
    const int64_t plane = channels == 1 ? group * N : group / per_plane;
    return {plane * plane_size + band.begin * row * channels + channel, band.size() * row,
            least(channels == 1 ? geometry_.planes - plane : channels - channel, N), channels,
            plane_size};
  }

  void find_divisors(Range band) {
    divided_ = band;
    Range windows[kPoolAxes];
    for (int a = 0; a < kPoolAxes; ++a)
      windows[a] = a == plan_.banded ? band : Range{0, geometry_.axes[a].output};
    const auto factor = [&](int a, int64_t o) {
      return static_cast<Divisor>(geometry_.divisor_factor(a, o));
    };
    Divisor* next = divisors_.data();
    for (int64_t d = windows[0].begin; d < windows[0].end; ++d) {
      for (int64_t h = windows[1].begin; h < windows[1].end; ++h) {
        const Divisor outer = factor(0, d) * factor(1, h);
        for (int64_t w = windows[2].begin; w < windows[2].end; ++w) *next++ = outer * factor(2, w);
      }
    }
  }

  Reduction reduction_;
  const PoolGeometry& geometry_;
  const SlidingPlan& plan_;
  PoolArrays<Stored> arrays_;
  Padded<Loaded<Stored>, N> input_;
  int64_t buffer_size_;
  ScratchTotals<Reduction> buffers_;
  Scratch<Divisor> divisors_;
  Range divided_;
};

template <class Reduction, class Stored>
void pool_sliding(const Reduction& reduction, const PoolGeometry& geometry,
                  const PoolArrays<Stored>& arrays) {
  announce(Strategy::sliding);
  constexpr int N = kLanes<typename Reduction::Number>;
  const SlidingPlan plan(geometry, N);
  parallel_for(plan.bands * plan.groups, 2 * N * plan.tile_pixels, [&](Range tiles) {
    SlidingPool pool(reduction, geometry, plan, arrays);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) pool.run(tile);
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
