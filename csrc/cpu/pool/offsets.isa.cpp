// Kernels that follow saved offsets one element at a time, at the same cost for any window.
#include "cpu/pool/offsets.isa.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/costs.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

constexpr int64_t kNowhere = -1;

// Finds the input pixel, within its plane, that an offset names.
class OffsetDecoder {
 public:
  explicit OffsetDecoder(const PoolGeometry& geometry)
      : geometry_(geometry),
        cells_(geometry.window_cells()),
        tabled_(least(cells_, least(kMaxTabled,
                                    geometry.planes * geometry.channels * geometry.output_pixels() +
                                        kByteOffsetCells))),
        table_(tabled_),
        adaptive_cells_(geometry.is_adaptive ? geometry.axes[0].output + geometry.axes[1].output +
                                                   geometry.axes[2].output
                                             : 0) {
    Range* next = adaptive_cells_.data();
    for (int a = 0; geometry.is_adaptive && a < kPoolAxes; ++a) {
      const PoolAxis& axis = geometry.axes[a];
      cells_of_[a] = next;
      for (int64_t o = 0; o < axis.output; ++o)
        *next++ = AdaptiveWindows{axis.input, axis.output}.cells_of({o, o + 1});
    }
    for (int64_t offset = 0; offset < tabled_; ++offset) table_[offset] = divide(offset);
  }

  // Calls body(position in the output, channel, pixel or kNowhere) for a box of a plane's windows.
  template <class Offset, class Body>
  void for_each(const Offset* offsets, int64_t plane, const Range (&windows)[kPoolAxes],
                Range channels, const Body& body) const {
    const auto [depth, height, width] = geometry_.axes;
    const int64_t pitch = geometry_.channels;
    const auto tabled = static_cast<uint64_t>(tabled_);
    const Reach* const table = table_.data();
    for (int64_t od = windows[0].begin; od < windows[0].end; ++od) {
      const Range deep = reach_of(0, od);
      for (int64_t oh = windows[1].begin; oh < windows[1].end; ++oh) {
        const Range high = reach_of(1, oh);
        const int64_t row = ((plane * depth.output + od) * height.output + oh) * width.output;
        const auto visit = [&](int64_t ow, Range wide, int64_t channel) TORCH_OPS_LAMBDA_INLINE {
          const int64_t at = (row + ow) * pitch + channel;
          const int64_t offset = load_once(offsets + at);
          const Reach reach =
              static_cast<uint64_t>(offset) < tabled ? table[offset] : divide(offset);
          const uint64_t d = deep.begin + reach.d;
          const uint64_t h = high.begin + reach.h;
          const uint64_t w = wide.begin + reach.w;
          const bool is_real = d < static_cast<uint64_t>(deep.end) &&
                               h < static_cast<uint64_t>(high.end) &&
                               w < static_cast<uint64_t>(wide.end);
          body(at, channel,
               is_real ? static_cast<int64_t>((d * height.input + h) * width.input + w) : kNowhere);
        };
        const Range* const adaptive = cells_of_[2];
        if (pitch == 1 && adaptive == nullptr) {
          for (int64_t ow = windows[2].begin; ow < windows[2].end; ++ow)
            visit(ow, {width.start(ow), width.input}, 0);
        } else if (pitch == 1) {
          for (int64_t ow = windows[2].begin; ow < windows[2].end; ++ow) visit(ow, adaptive[ow], 0);
        } else {
          for (int64_t ow = windows[2].begin; ow < windows[2].end; ++ow) {
            const Range wide = reach_of(2, ow);
            for (int64_t channel = channels.begin; channel < channels.end; ++channel)
              visit(ow, wide, channel);
          }
        }
      }
    }
  }

 private:
  static constexpr int64_t kMaxTabled = 4096;

  struct Reach {
    int64_t d, h, w;  // from the window's start
  };

  // From where a window starts to where its real cells must end.
  TORCH_OPS_INLINE Range reach_of(int a, int64_t o) const {
    const PoolAxis& axis = geometry_.axes[a];
    return cells_of_[a] != nullptr ? cells_of_[a][o] : Range{axis.start(o), axis.input};
  }

  Reach divide(int64_t offset) const {
    const auto& [depth, height, width] = geometry_.axes;
    if (offset < 0 || offset >= cells_) return {-depth.input - depth.output * depth.stride, 0, 0};
    const int64_t row = offset / width.kernel;
    return {row / height.kernel * depth.dilation, row % height.kernel * height.dilation,
            offset % width.kernel * width.dilation};
  }

  const PoolGeometry& geometry_;
  int64_t cells_;
  int64_t tabled_;
  Scratch<Reach> table_;
  Scratch<Range> adaptive_cells_;  // each would take two divisions
  const Range* cells_of_[kPoolAxes] = {};
};

// Work is shared out in bands across the outermost axis that has more than one position.
int banded_axis(const PoolGeometry& geometry) {
  return geometry.axes[0].input > 1 ? 0 : geometry.axes[1].input > 1 ? 1 : 2;
}

// Calls body(position in the output, position of the same plane and channel's pixel 0, pixel).
template <class Body>
void for_each_selected(const PoolGeometry& geometry, const void* offsets, const Body& body) {
  const OffsetDecoder decoder(geometry);
  const int axis = banded_axis(geometry);
  const int64_t rows = geometry.axes[axis].output;
  const int64_t plane_size = geometry.input_pixels() * geometry.channels;
  const int64_t row_size = geometry.output_pixels() / rows * geometry.channels;
  Offsets(geometry, offsets).visit([&](const auto* typed) {
    parallel_for(geometry.planes * rows, 4 * row_size, [&](Range items) {
      Range windows[kPoolAxes];
      for (int a = 0; a < kPoolAxes; ++a) windows[a] = {0, geometry.axes[a].output};
      for (int64_t plane = items.begin / rows; plane * rows < items.end; ++plane) {
        windows[axis] = items.shifted(-plane * rows).clipped(rows);
        decoder.for_each(
            typed, plane, windows, {0, geometry.channels},
            [body, first = plane * plane_size](int64_t at, int64_t channel, int64_t pixel)
                TORCH_OPS_LAMBDA_INLINE { body(at, first + channel, pixel); });
      }
    });
  });
}

// One thread owns a band of the input, and looks at every window that overlaps it, in order.
template <class Number, class Stored, class Offset>
void scatter(const PoolGeometry& geometry, const Stored* grad, const Offset* offsets,
             Stored* grad_input) {
  constexpr int64_t kBandElements = 32768;
  constexpr int64_t kMaxBandElements = 16 * kBandElements;
  constexpr int64_t kStripeChannels = 64;
  const OffsetDecoder decoder(geometry);
  const int axis = banded_axis(geometry);
  const PoolAxis& banded = geometry.axes[axis];
  const int64_t row_pixels = geometry.input_pixels() / banded.input;
  const int64_t stripe_channels = least(geometry.channels, kStripeChannels);
  const int64_t stripes = ceil_div(geometry.channels, stripe_channels);
  // Windows that straddle bands are looked at twice, so a band is several windows high.
  const int64_t overlap =
      banded.output == 1 ? 0 : least(greatest(banded.extent() - banded.stride, 0), banded.input);
  const int64_t band_rows = least(
      banded.input, greatest(ceil_div(kBandElements, row_pixels * stripe_channels), 4 * overlap));
  const int64_t band_pixels = least(band_rows * row_pixels, kMaxBandElements / stripe_channels);
  const int64_t bands = ceil_div(geometry.input_pixels(), band_pixels);
  const int64_t band_size = band_pixels * stripe_channels;

  parallel_for(geometry.planes * bands * stripes, band_size, [&](Range items) {
    const Scratch<Number> scratch(band_size + kLanes<Number>);
    Number* const sums = scratch.data();
    Range windows[kPoolAxes];
    for (int a = 0; a < kPoolAxes; ++a) windows[a] = {0, geometry.axes[a].output};
    for (int64_t item = items.begin; item < items.end; ++item) {
      const int64_t plane = item / stripes / bands;
      const int64_t first_pixel = item / stripes % bands * band_pixels;
      const int64_t first_channel = item % stripes * stripe_channels;
      const Range channels =
          Range{first_channel, first_channel + stripe_channels}.clipped(geometry.channels);
      const Range pixels =
          Range{first_pixel, first_pixel + band_pixels}.clipped(geometry.input_pixels());

      std::memset(sums, 0, (pixels.size() * stripe_channels + kLanes<Number>)*sizeof(Number));
      windows[axis] = geometry.windows_over(
          axis, {pixels.begin / row_pixels, ceil_div(pixels.end, row_pixels)});
      decoder.for_each(offsets, plane, windows, channels,
                       [=](int64_t at, int64_t channel, int64_t pixel) TORCH_OPS_LAMBDA_INLINE {
                         if (!pixels.contains(pixel)) return;
                         sums[(pixel - pixels.begin) * stripe_channels + channel - first_channel] +=
                             load_one<Number>(grad + at);
                       });

      Stored* to =
          grad_input + (plane * geometry.input_pixels() + pixels.begin) * geometry.channels;
      if (stripes == 1) {
        store_run(to, sums, pixels.size() * stripe_channels);
        continue;
      }
      for (int64_t i = 0; i < pixels.size(); ++i) {
        store_run(to + i * geometry.channels + first_channel, sums + i * stripe_channels,
                  channels.size());
      }
    }
  });
}

}  // namespace

void window_select(const PoolGeometry& geometry, Element element, const void* input,
                   const void* offsets, void* output) {
  const auto run = [&]<class Word>(Word) {
    for_each_selected(geometry, offsets,
                      [from = static_cast<const Word*>(input), to = static_cast<Word*>(output),
                       channels = geometry.channels](int64_t at, int64_t first, int64_t pixel) {
                        to[at] =
                            pixel == kNowhere ? 0 : load<Word>(from + first + pixel * channels);
                      });
  };
  with_float_type(element, [&]<class Stored>(Stored) { run(IntFor<Stored>()); });
}

void window_indices(const PoolGeometry& geometry, const void* offsets, int64_t* indices) {
  for_each_selected(geometry, offsets,
                    [=](int64_t at, int64_t, int64_t pixel) { indices[at] = pixel; });
}

void scatter_at_offsets(const PoolGeometry& geometry, Element element, const void* grad,
                        const void* offsets, void* grad_input) {
  announce(Strategy::scatter);
  with_float_type(element, [&]<class Stored>(Stored) {
    Offsets(geometry, offsets).visit([&](const auto* typed) {
      const auto* from = static_cast<const Stored*>(grad);
      auto* to = static_cast<Stored*>(grad_input);
      most_readers(geometry) > kShortChain ? scatter<double>(geometry, from, typed, to)
                                           : scatter<Compute<Stored>>(geometry, from, typed, to);
    });
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
