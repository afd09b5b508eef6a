// Kernels that follow saved offsets one element at a time, at the same cost for any window.
#include "cpu/pool/offsets.isa.h"

#include "cpu/pool/arrays.isa.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

Range uncut_windows(const PoolGeometry& geometry, int a) {
  return geometry.is_adaptive ? Range{} : geometry.axes[a].uncut_windows();
}

int64_t cut_windows(const PoolGeometry& geometry) {
  int64_t count = 0;
  for (int a = 0; a < kPoolAxes; ++a)
    count += geometry.axes[a].output - uncut_windows(geometry, a).size();
  return count;
}

// How many offsets get an entry. A small output would not repay the making of a large table, and
// the margins of a kernel beyond `longest_kernel` would overflow their fields.
int64_t tabled_offsets(const PoolGeometry& geometry, int64_t longest_kernel) {
  constexpr int64_t kMostTabled = 4096;
  for (const PoolAxis& axis : geometry.axes) {
    if (axis.kernel > longest_kernel) return 0;
  }
  return least(geometry.window_cells(), least(kMostTabled, 4 * geometry.output_size()));
}

template <class Body>
void for_each_selected(const PoolGeometry& geometry, const void* offsets, int64_t scale,
                       const Body& body) {
  const OffsetDecoder decoder(geometry, scale);
  const Bands bands = Bands::of_output(geometry);
  Offsets(geometry, offsets).visit([&](const auto* typed) {
    parallel_for(bands.count, 4 * bands.most_elements, [&](Range numbers) {
      for (int64_t number = numbers.begin; number < numbers.end; ++number)
        decoder.for_each(typed, bands[number], body);
    });
  });
}

}  // namespace

OffsetDecoder::OffsetDecoder(const PoolGeometry& geometry, int64_t scale)
    : geometry_(geometry),
      tabled_(tabled_offsets(geometry, kGuard)),
      taps_(tabled_),
      listed_(cut_windows(geometry)) {
  Part* next = listed_.data();
  Part tap_steps[kPoolAxes];
  for (int a = kPoolAxes - 1; a >= 0; --a) {
    const PoolAxis& axis = geometry.axes[a];
    pitches_[a] = a == kPoolAxes - 1 ? scale : pitches_[a + 1] * geometry.axes[a + 1].input;
    const Range uncut = uncut_windows(geometry, a);
    axes_[a] = {uncut, part_of(a, axis.start(0), {0, axis.kernel}), axis.stride * pitches_[a],
                next};
    for (const Range cut : {Range{0, uncut.begin}, Range{uncut.end, axis.output}}) {
      for (int64_t o = cut.begin; o < cut.end; ++o)
        *next++ = part_of(a, geometry.start(a, o), geometry.real_taps(a, o));
    }
    // The next tap adds 1 to the axis's lower field, and takes 1 from its upper one.
    tap_steps[a] = {axis.dilation * pitches_[a], (uint64_t{1} - (1 << kFieldBits))
                                                     << 2 * a * kFieldBits};
    last_margins_ += (axis.kernel - 1) * tap_steps[a].margins;
  }
  int64_t offset = 0;
  Part deep{};
  for (; offset < tabled_; deep = deep + tap_steps[0]) {
    Part high = deep;
    for (int64_t h = 0; h < geometry.axes[1].kernel && offset < tabled_; ++h) {
      Part tap = high;
      for (int64_t w = 0; w < geometry.axes[2].kernel && offset < tabled_; ++w) {
        taps_[offset++] = tap;
        tap = tap + tap_steps[2];
      }
      high = high + tap_steps[1];
    }
  }
}

OffsetDecoder::Part OffsetDecoder::part_of(int a, int64_t start, Range real_taps) const {
  const uint64_t margins =
      (kGuard - real_taps.begin) + ((kGuard + real_taps.end - 1) << kFieldBits);
  return {start * pitches_[a], margins << 2 * a * kFieldBits};
}

int64_t OffsetDecoder::place_by_division(int64_t offset, int64_t od, int64_t oh, int64_t ow) const {
  if (offset < 0 || offset >= geometry_.window_cells()) return kNowhere;
  const int64_t windows[] = {od, oh, ow};
  uint64_t place = 0;
  for (int a = kPoolAxes - 1; a >= 0; --a) {
    const PoolAxis& axis = geometry_.axes[a];
    const int64_t tap = offset % axis.kernel;
    offset /= axis.kernel;
    if (!geometry_.real_taps(a, windows[a]).contains(tap)) return kNowhere;
    place += axes_[a][windows[a]].place + tap * axis.dilation * pitches_[a];
  }
  return static_cast<int64_t>(place);
}

void window_select(const PoolGeometry& geometry, Element element, const void* input,
                   const void* offsets, void* output) {
  const auto run = [&]<class Word>(Word) {
    for_each_selected(geometry, offsets, geometry.channels,
                      [from = static_cast<const Word*>(input), to = static_cast<Word*>(output)](
                          int64_t at, int64_t first, int64_t place) {
                        to[at] =
                            place == OffsetDecoder::kNowhere ? 0 : load<Word>(from + first + place);
                      });
  };
  with_float_type(element, [&]<class Stored>(Stored) { run(IntFor<Stored>()); });
}

void window_indices(const PoolGeometry& geometry, const void* offsets, int64_t* indices) {
  for_each_selected(geometry, offsets, 1,
                    [=](int64_t at, int64_t, int64_t pixel) { indices[at] = pixel; });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
