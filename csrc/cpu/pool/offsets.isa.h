// Finds the input pixel that a saved offset names. Splitting an offset into taps takes divisions,
// so a table holds that work for the first `tabled_` offsets, and only the rest are divided.
#pragma once

#include "cpu/pool/scatter/bands.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

class OffsetDecoder {
 public:
  static constexpr int64_t kNowhere = -1;

  // A pixel's *place* is its number in its plane, times `scale`.
  OffsetDecoder(const PoolGeometry& geometry, int64_t scale);

  // Calls body(at, first, place) for each output in the box. `at` is its address, and `first` the
  // input's address of pixel 0 in the same plane and channel. `place` is kNowhere if the offset
  // names padding or is out of range.
  template <class Offset, class Body>
  TORCH_OPS_INLINE void for_each(const Offset* offsets, const WindowBox& box,
                                 const Body body) const {
    const int64_t channels = geometry_.channels, plane_size = geometry_.input_pixels() * channels;
    const int64_t depth = geometry_.axes[0].output, height = geometry_.axes[1].output,
                  width = geometry_.axes[2].output;
    const Part* const taps = taps_.data();
    const auto tabled = static_cast<uint64_t>(tabled_);
    const uint64_t last_margins = last_margins_;
    const Axis columns = axes_[2];
    const Range own = box.windows[2];
    for (int64_t plane = box.planes.begin; plane < box.planes.end; ++plane) {
      const int64_t first = plane * plane_size;
      for (int64_t od = box.windows[0].begin; od < box.windows[0].end; ++od) {
        const Part deep = axes_[0][od];
        for (int64_t oh = box.windows[1].begin; oh < box.windows[1].end; ++oh) {
          const Part row = deep + axes_[1][oh];
          int64_t at = (((plane * depth + od) * height + oh) * width + own.begin) * channels;
          const auto visit = [&](int64_t ow, Part window, int64_t channel) TORCH_OPS_LAMBDA_INLINE {
            const int64_t offset = load_once(offsets + at);
            int64_t place;
            if (static_cast<uint64_t>(offset) < tabled) [[likely]] {
              const Part cell = window + taps[offset];
              place = (~cell.margins & kGuards) == 0 ? static_cast<int64_t>(cell.place) : kNowhere;
            } else {
              place = place_by_division(offset, od, oh, ow);
            }
            body(at++, first + channel, place);
          };
          for (int64_t ow = own.begin; channels == 1 && ow < own.end; ++ow)
            visit(ow, row + columns[ow], 0);
          for (int64_t ow = own.begin; channels > 1 && ow < own.end; ++ow) {
            const Part window = row + columns[ow];
            int64_t channel = 0;
            // If a window's first and last taps are real, all are, so its channels need no test.
            if ((~(window.margins & (window.margins + last_margins)) & kGuards) == 0) {
              for (; channel < channels; ++channel, ++at) {
                const uint64_t offset = load_once(offsets + at);
                if (offset >= tabled) break;
                body(at, first + channel, static_cast<int64_t>(window.place + taps[offset].place));
              }
            }
            for (; channel < channels; ++channel) visit(ow, window, channel);
          }
        }
      }
    }
  }

 private:
  // Adding a window's part on each axis to a tap's part gives a cell's place, and tests it for
  // padding on all axes at once. For that, `margins` packs two fields for each axis, whose sums are
  //
  //     kGuard + (tap - first real tap)   and   kGuard + (last real tap - tap).
  //
  // A negative difference clears that field's kGuard bit, so a cell is real if all kGuards are set.
  struct Part {
    uint64_t place, margins;

    TORCH_OPS_INLINE Part operator+(Part other) const {
      return {place + other.place, margins + other.margins};
    }
  };
  static constexpr int kFieldBits = 10;
  static constexpr uint64_t kGuard = 1 << (kFieldBits - 1);
  static constexpr uint64_t kGuards =
      kGuard * (((uint64_t{1} << 2 * kPoolAxes * kFieldBits) - 1) / ((1 << kFieldBits) - 1));

  // The windows' parts along one axis. Those in `uncut` read no padding and are evenly spaced, so
  // their parts are computed. Only the others are listed.
  struct Axis {
    Range uncut;
    Part first;  // window 0's part, as if it read no padding
    uint64_t step;
    const Part* listed;

    TORCH_OPS_INLINE Part operator[](int64_t o) const {
      if (o < uncut.begin) return listed[o];
      return o < uncut.end ? Part{first.place + o * step, first.margins} : listed[o - uncut.size()];
    }
  };

  Part part_of(int a, int64_t start, Range real_taps) const;
  int64_t place_by_division(int64_t offset, int64_t od, int64_t oh, int64_t ow) const;

  const PoolGeometry& geometry_;
  uint64_t pitches_[kPoolAxes];
  int64_t tabled_;
  uint64_t last_margins_ = 0;  // of the last tap
  Scratch<Part> taps_, listed_;
  Axis axes_[kPoolAxes];
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
