// The scatter strategy, for the average's adjoint. A row of windows is first spread along one
// *line*, which is then added to each row of the input that they read.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/packing.h"
#include "cpu/pool/scatter/bands.h"
#include "cpu/pool/visits.isa.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// One thread's part.
template <class Number, class Stored>
class ShareScatter {
  using V = Vec<Number>;
  using Ints = IntsFor<V>;
  static constexpr int N = kWidth<V>;

 public:
  ShareScatter(const PoolGeometry& geometry, const Bands& bands, const Stored* grad)
      : geometry_(geometry),
        pitches_(geometry, &PoolAxis::input),
        packing_(geometry, N),
        grad_(grad, geometry.output_size()),
        rows_overlap_(geometry.most_readers(0) * geometry.most_readers(1) > 1),
        sums_(bands.most_elements + N),
        line_(bands.most_columns * geometry.channels + N, kZeroed),
        lane_taps_(lane_quotients<Ints>(packing_.pitch)),
        lane_channels_(lane_numbers<Ints>() -
                       lane_taps_ * static_cast<LaneOf<Ints>>(least(packing_.pitch, N))) {}

  // Returns the band's gradient.
  const Number* run(const Band& band) {
    for (int a = 0; a < kPoolAxes; ++a) {
      if (band.cells[a] != cells_[a]) visits_[a].forget();
      cells_[a] = band.cells[a];
    }
    std::memset(sums_.data(), 0, (band.elements.size() + N) * sizeof(Number));
    const auto& [depth, height, width] = geometry_.axes;
    const int64_t line_size = band.cells[2].size() * geometry_.channels;
    const int64_t depth_step = tap_pitch(geometry_, pitches_, 0);
    const int64_t height_step = tap_pitch(geometry_, pitches_, 1);
    Number* sums = sums_.data();
    for (int64_t plane = band.planes.begin; plane < band.planes.end; ++plane) {
      if (plane > band.planes.begin) sums += pitches_.plane;
      for (int64_t od = band.windows[0].begin; od < band.windows[0].end; ++od) {
        const Visit<Number>& d = visit(0, od, band);
        for (int64_t oh = band.windows[1].begin; oh < band.windows[1].end; ++oh) {
          const Visit<Number>& h = visit(1, oh, band);
          if (d.count == 0 || h.count == 0) continue;
          const int64_t row = (plane * depth.output + od) * height.output + oh;
          spread(band, row * width.output, d.divisor * h.divisor);
          for (int64_t i = 0; i < d.count; ++i)
            add_line(sums + d.at + i * depth_step + h.at, h.count, height_step, line_size);
          for (int64_t i = 0; i < line_size; i += N) store(line_.data() + i, V{});
        }
      }
    }
    return sums_.data();
  }

 private:
  TORCH_OPS_INLINE const Visit<Number>& visit(int a, int64_t o, const Band& band) {
    return visits_[a].at(o, band.windows[a].end,
                         [this, a](int64_t window) { return find(a, window); });
  }

  // The window's taps in the band. Addresses are from the band's start.
  __attribute__((noinline)) Visit<Number> find(int a, int64_t o) const {
    const int64_t dilation = geometry_.axes[a].dilation;
    const int64_t start = geometry_.start(a, o) - cells_[a].begin;
    const Range taps =
        Range{ceil_div(-start, dilation), ceil_div(cells_[a].size() - start, dilation)}.clipped(
            geometry_.real_taps(a, o).end);
    return {.count = taps.size(),
            .at = taps.size() == 0 ? 0 : (start + taps.begin * dilation) * pitches_.axis[a],
            .divisor = static_cast<Number>(geometry_.divisor_factor(a, o))};
  }

  TORCH_OPS_INLINE void spread(const Band& band, int64_t first_window, Number divisor) {
    const auto ints = [](int64_t value) TORCH_OPS_LAMBDA_INLINE {
      return splat<Ints>(static_cast<LaneOf<Ints>>(least(value, N)));
    };
    const auto grad = grad_.view();
    const Packing packing = packing_;
    const Ints lane_taps = lane_taps_, lane_channels = lane_channels_;
    const int64_t channels = geometry_.channels;
    for (int64_t ow = band.windows[2].begin; ow < band.windows[2].end; ++ow) {
      const Visit<Number> w = visit(2, ow, band);
      for (int64_t channel = 0; channel < channels; channel += N) {
        const V pixel = load_as<V>(grad.at((first_window + ow) * channels + channel));
        const V share = permute(pixel, lane_channels) / (divisor * w.divisor);
        const Ints taps = lane_channels < ints(channels - channel) ? lane_taps : ints(N);
        Number* to = line_.data() + w.at + channel;
        for (int64_t left = w.count; left > 0; left -= packing.taps) {
          store(to, load<V>(to) + (taps < ints(least(left, packing.taps)) ? share : V{}));
          if (left > packing.taps) to += packing.taps * packing.pitch;
        }
      }
    }
  }

  // The line is zero beyond its size.
  TORCH_OPS_INLINE void add_line(Number* to, int64_t rows, int64_t step, int64_t size) const {
    const Number* const line = line_.data();
    const bool adds = rows_overlap_;
    for (int64_t i = 0; i < size; i += N) {
      const V shares = load<V>(line + i);
      for (int64_t row = 0; row < rows; ++row) {
        Number* const cells = to + row * step + i;
        adds ? store(cells, load<V>(cells) + shares) : store_first_as(cells, shares, size - i);
      }
    }
  }

  const PoolGeometry& geometry_;
  Pitches pitches_;
  Packing packing_;
  Padded<Stored, N> grad_;
  bool rows_overlap_;
  Scratch<Number> sums_, line_;
  Ints lane_taps_, lane_channels_;
  Range cells_[kPoolAxes];
  CachedVisits<Number> visits_[kPoolAxes];
};

template <class Stored>
void scatter_shares(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays) {
  announce(Strategy::scatter);
  const Bands bands = Bands::of_input(geometry);
  const auto run = [&]<class Number>(Number) {
    const int64_t work = bands.most_elements + 16 * geometry.output_size() / bands.count;
    parallel_for(bands.count, work, [&](Range numbers) {
      ShareScatter<Number, Stored> scatter(geometry, bands, arrays.grad);
      for (int64_t number = numbers.begin; number < numbers.end; ++number) {
        const Band band = bands[number];
        store_run(arrays.grad_input + band.elements.begin, scatter.run(band), band.elements.size());
      }
    });
  };
  const int64_t chain =
      geometry.most_readers(0) * geometry.most_readers(1) + geometry.most_readers(2);
  chain > kShortChain ? run(double()) : run(Compute<Stored>());
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
