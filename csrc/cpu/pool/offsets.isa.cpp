#include "cpu/pool/offsets.isa.h"

#include "cpu/pool/axes/plan.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// Below this, multiplying by a rounded reciprocal in float32 finds the exact quotient.
constexpr int64_t kSmallDividend = 1 << 20;

template <class V>
class Divider {
 public:
  explicit Divider(int64_t divisor)
      : divisor_(divisor), reciprocal_(1 / static_cast<float>(divisor)) {}

  TORCH_OPS_INLINE V operator()(V dividend) const {
    if constexpr (sizeof(LaneOf<V>) == 8) {
      return dividend / divisor_;
    } else {
      const auto real = convert<float>(reinterpret<IntsFor<V>>(dividend));
      return reinterpret<V>(convert<int32_t>((real + 0.5f) * reciprocal_));
    }
  }

 private:
  uint64_t divisor_;
  float reciprocal_;
};

// Calls body(outputs, places, numbering) for all the outputs.
template <class Body>
void for_each_selected(const PoolGeometry& geometry, const void* offsets, bool counts_pixels,
                       const Body& body) {
  const Bands bands = Bands::of_output(geometry);
  const int64_t plane_size = geometry.input_pixels() * geometry.channels;
  parallel_for(bands.count, 4 * bands.most_elements, [&](Range numbers) {
    with_decoder(geometry, offsets, [&](auto&& decoder) {
      for (int64_t number = numbers.begin; number < numbers.end; ++number) {
        const Band band = bands[number];
        const Numbering numbering{counts_pixels, counts_pixels ? 0 : band.planes.begin * plane_size,
                                  band.planes.size() * plane_size};
        decoder.for_each(band, numbering, [&](Range outputs, const auto* places) {
          body(outputs, places, numbering);
        });
      }
    });
  });
}

}  // namespace

bool has_narrow_places(const PoolGeometry& geometry) {
  constexpr int64_t kFar = 1 << 29;
  const PoolAxis& width = geometry.axes[2];
  // Bands of the output may have many planes.
  const int64_t planes = ceil_div(Bands::kTargetElements, geometry.output_pixels());
  const int64_t cells = geometry.input_pixels() * geometry.channels;
  return greatest(geometry.window_cells(), geometry.channels + 2 * kMostDecoded) < kSmallDividend &&
         cells < kFar / least(planes, geometry.planes) && width.extent() < kFar &&
         width.pad_before < kFar;
}

template <class Place>
void OffsetDecoder<Place>::walk(const WindowBox& box, Numbering numbering, const void* body,
                                void (*call)(const void*, Range, const Place*)) {
  const PoolGeometry& geometry = geometry_;
  const Pitches outputs(geometry, &PoolAxis::output);
  Pitches pitches(geometry, &PoolAxis::input);
  if (numbering.counts_pixels) {
    pitches.plane = 0;
    for (int64_t& pitch : pitches.axis) pitch /= geometry.channels;
  }
  // Here a visit's `at` is the position of tap 0, and its `offset` is the first real tap.
  const auto visit = [&](CachedVisits<int>& visits, int a, int64_t o) TORCH_OPS_LAMBDA_INLINE {
    return visits.at(o, box.windows[a].end, [&](int64_t window) {
      const Range taps = geometry.real_taps(a, window);
      return Visit<int>{taps.size(), geometry.start(a, window), taps.begin};
    });
  };

  const Range whole{box.windows[2].begin * geometry.channels,
                    box.windows[2].end * geometry.channels};
  if (whole.size() == 0) return;
  const int64_t most_rows = least(kMostDecoded / whole.size(), kMostRows);
  int64_t rows = 0, first_row = 0;
  const auto flush = [&] {
    for (int64_t first = whole.begin; rows > 0 && first < whole.end; first += kMostDecoded) {
      const Range part{first, least(first + kMostDecoded, whole.end)};
      geometry.axes[0].kernel > 1
          ? decode<true>(first_row + first, rows, part, pitches, numbering)
          : decode<false>(first_row + first, rows, part, pitches, numbering);
      call(body, Range{0, rows * part.size()}.shifted(first_row + first), places_);
    }
    rows = 0;
  };
  for (int64_t plane = box.planes.begin; plane < box.planes.end; ++plane) {
    for (int64_t od = box.windows[0].begin; od < box.windows[0].end; ++od) {
      const Visit<int> d = visit(depths_, 0, od);
      const Word place =
          plane * pitches.plane - numbering.origin + static_cast<uint64_t>(d.at) * pitches.axis[0];
      for (int64_t oh = box.windows[1].begin; oh < box.windows[1].end; ++oh) {
        const int64_t row = plane * outputs.plane + od * outputs.axis[0] + oh * outputs.axis[1];
        if (rows >= most_rows || row != first_row + rows * whole.size()) [[unlikely]] {
          flush();
          first_row = row;
        }
        const Visit<int> h = visit(heights_, 1, oh);
        rows_[rows++] = {static_cast<Word>(place + static_cast<uint64_t>(h.at) * pitches.axis[1]),
                         {static_cast<Word>(d.offset), static_cast<Word>(d.count)},
                         {static_cast<Word>(h.offset), static_cast<Word>(h.count)}};
      }
    }
  }
  flush();
}

template <class Place>
template <bool kHasDepth>
void OffsetDecoder<Place>::decode(int64_t first_output, int64_t rows, Range part,
                                  const Pitches& pitches, Numbering numbering) {
  using V = Vec<Word>;
  const int64_t length = part.size();
  offsets_.visit([&](const auto* offsets) {
    for_each_vector<N>(rows * length, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
      prefetch(offsets + first_output + i, kStreamAhead);
      store(given_ + i, convert<Place>(load_once<lanes>(offsets + first_output + i)));
    });
  });

  const auto words = [](int64_t value)
                         TORCH_OPS_LAMBDA_INLINE { return splat<V>(static_cast<Word>(value)); };
  const auto& [depth, height, width] = geometry_.axes;
  const int64_t channels = geometry_.channels;
  const Divider<V> by_channels(channels), by_width(width.kernel),
      by_area(height.kernel * width.kernel);
  const V cells = words(geometry_.window_cells()), limit = words(numbering.limit);
  const V kernel_width = words(width.kernel), kernel_height = words(height.kernel);
  const V dilation = words(width.dilation), column_step = words(pitches.axis[2]);
  const V height_step = words(height.dilation) * words(pitches.axis[1]);
  const V depth_step = words(depth.dilation) * words(pitches.axis[0]);
  const V first_window = words(part.begin / channels), first_channel = words(part.begin % channels);

  Word starts[kMostDecoded + 3 * N], ends[kMostDecoded + 3 * N];  // of adaptive windows
  if (geometry_.is_adaptive) {
    const int64_t first = part.begin / channels, origin = geometry_.start(2, first);
    WindowWalk windows({width.input, width.output}, first);
    for (int64_t i = 0; i <= (length + N) / channels + 1; ++i) {
      const Range span = windows.next().shifted(origin);
      starts[i] = static_cast<Word>(span.begin);
      ends[i] = static_cast<Word>(span.end);
    }
  }

  // A row's last vector spills onto the start of the next row, so the columns go backwards.
  for (int64_t i = (length - 1) / N * N; i >= 0; i -= N) {
    const V element = lane_numbers<V>() + words(i) + first_channel, pixel = by_channels(element);
    const V channel = numbering.counts_pixels ? V{} : element - pixel * words(channels);
    const V window = first_window + pixel;
    V start = window * words(width.stride) - words(width.pad_before), end = words(width.input);
    if (geometry_.is_adaptive) {
      const auto picks = reinterpret<IntsFor<V>>(pixel - pixel[0]);
      start = permute(load<V>(starts + pixel[0]), picks);
      end = permute(load<V>(ends + pixel[0]), picks);
    }
    const Row* row = rows_;
    for (int64_t at = i; at < rows * length; at += length, ++row) {
      V offset = load<V>(given_ + at);
      offset = offset < cells ? offset : cells;  // which is beyond the last tap of the first axis
      V height_tap = by_width(offset);
      const V column = start + (offset - height_tap * kernel_width) * dilation;
      V place = row->place + channel + column * column_step;
      if constexpr (kHasDepth) {
        const V depth_tap = by_area(offset);
        height_tap -= depth_tap * kernel_height;
        place += depth_tap * depth_step;
        height_tap = depth_tap - row->depth.first < row->depth.count ? height_tap : kernel_height;
      }
      place += height_tap * height_step;
      place = height_tap - row->height.first < row->height.count ? place : limit;
      place = column < end ? place : limit;
      store(places_ + at, place < limit ? place : limit + lane_numbers<V>());
    }
  }
}

template class OffsetDecoder<int32_t>;
template class OffsetDecoder<int64_t>;

void window_select(const PoolGeometry& geometry, Element element, const void* input,
                   const void* offsets, void* output) {
  const auto run = [&]<class Word>(Word) {
    for_each_selected(geometry, offsets, /*counts_pixels=*/false,
                      [=](Range outputs, const auto* places, Numbering numbering) {
                        const Word* const from = static_cast<const Word*>(input) + numbering.origin;
                        Word* const to = static_cast<Word*>(output) + outputs.begin;
                        for (int64_t i = 0; i < outputs.size(); ++i)
                          to[i] = places[i] < numbering.limit ? load<Word>(from + places[i]) : 0;
                      });
  };
  with_float_type(element, [&]<class Stored>(Stored) { run(IntFor<Stored>()); });
}

void window_indices(const PoolGeometry& geometry, const void* offsets, int64_t* indices) {
  for_each_selected(geometry, offsets, /*counts_pixels=*/true,
                    [=](Range outputs, const auto* places, Numbering numbering) {
                      for_each_vector<kLanes<int64_t>>(
                          outputs.size(), [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
                            const auto pixels = load_as<Vec<int64_t, lanes>>(places + i);
                            store(indices + outputs.begin + i,
                                  pixels | (pixels >= numbering.limit));
                          });
                    });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
