// The direct strategy: each pixel of the result visits the pixels that it depends on, in place,
// with channels in the lanes. It suits channels-last. Since it skips padding and needs no memory,
// it is also the fallback, one lane at a time, for extreme windows in any layout.
#pragma once

#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/direct/runs.isa.h"
#include "cpu/reduce/carry.isa.h"
#include "cpu/reduce/reducers.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

static_assert(kDirectListTaps <= kShortSum, "a long sum is carried between lists");

template <int N, bool kCarries, class Reduction>
class DirectPool {
  using Stored = typename Reduction::Stored;
  using Note = typename Reduction::Note;
  using V = Vec<typename Reduction::Lane, N>;
  using Offset = LaneOf<IntsFor<V>>;

 public:
  DirectPool(const Reduction& reduction, const PoolGeometry& geometry,
             const PoolArrays<Stored>& arrays)
      : reduction_(reduction),
        geometry_(geometry),
        arrays_(arrays),
        pitches_(geometry, &PoolAxis::input) {
    for (int a = 0; a < kPoolAxes; ++a) {
      const PoolAxis& axis = geometry.axes[a];
      box_.at_steps[a] = tap_pitch(geometry, pitches_, a);
      box_.offset_steps[a] = geometry.offset_step(a);
      box_.fresh[a] = axis.output == 1 ? axis.kernel : axis.stride;
    }
  }

  void operator()(const PixelRun& run) {
    const OfCells<Reduction> reduction{reduction_};
    const PoolArrays<Stored> arrays = arrays_;
    const int64_t pitch = geometry_.lanes;
    const Range lanes = run.lanes;
    const Visit<Note> d = find(0, run.d);
    const Visit<Note> h = find(1, run.h);
    const Visit<Note>* w = columns_.of(run.columns, [&](int64_t o) { return find(2, o); });
    const Visit<Note>* const end = w + run.columns.size();
    const Stored* const row = arrays.input + run.plane * pitches_.plane + d.at + h.at;
    const Note row_note = Reduction::join(d.note, h.note);

    BoxTaps::Box taps;
    for (int64_t out = run.at; w != end; ++w, out += pitch) {
      if (w->count != taps.width) taps = box_.sized(d.count, h.count, w->count);
      const auto note = splat<Vec<Note, N>>(Reduction::join(row_note, w->note));
      const Stored* const pixel = row + w->at;
      const auto first_offset = static_cast<Offset>(d.offset + h.offset + w->offset);
      for_each_lane_block<N>(lanes, [&](int64_t lane, auto vectors) TORCH_OPS_LAMBDA_INLINE {
        constexpr int kVectors = decltype(vectors)::value;
        constexpr int kBytes = kVectors * N * sizeof(Stored);
        const Stored* const corner = pixel + lane;
        Cell<V> totals[kVectors];
        unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
          totals[v] = Cell<V>{splat<V>(reduction.neutral()), IntsFor<V>{}};
        });
        const auto add = [&](const BoxTaps::Tap& tap) TORCH_OPS_LAMBDA_INLINE {
          const Stored* from = corner + tap.at;
          if (N > 1 && tap.is_fresh) prefetch_span<kBytes>(from, kStreamAhead);
          unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
            reduction.add(totals[v], {load_as<V>(from + v * N),
                                      splat<IntsFor<V>>(static_cast<Offset>(tap.offset))});
          });
        };
        Carry<V, kCarries> carries[kVectors];
        box_.for_each(taps, add, [&]() TORCH_OPS_LAMBDA_INLINE {
          unrolled<kVectors>([&](auto v)
                                 TORCH_OPS_LAMBDA_INLINE { carries[v].take(totals[v].value); });
        });
        if constexpr (N > 1) prefetch_span<kBytes>(arrays.output + out + lane, kStreamAhead);
        unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
          carries[v].settle(totals[v].value);
          const int64_t at = out + lane + v * N;
          if constexpr (Reduction::kTracksOffsets) {
            const IntsFor<V> offset = totals[v].offset + first_offset;
            arrays.offsets.visit([&](auto* to)
                                     TORCH_OPS_LAMBDA_INLINE { store_as(to + at, offset); });
          } else {
            reduction.finish(totals[v], note,
                             taps.total + 1);  // the neutral start counts as a cell
          }
          store_as(arrays.output + at, totals[v].value);
        });
      });
    }
  }

 private:
  Visit<Note> find(int a, int64_t o) const {
    return window_visit<Reduction>(geometry_, pitches_, a, o);
  }

  Reduction reduction_;
  const PoolGeometry& geometry_;
  PoolArrays<Stored> arrays_;
  Pitches pitches_;
  BoxTaps box_;
  CachedVisits<Note> columns_;
};

template <int N, bool kCarries = false, class Reduction>
void pool_direct(const Reduction& reduction, const PoolGeometry& geometry,
                 const PoolArrays<typename Reduction::Stored>& arrays) {
  for_each_run(geometry, &PoolAxis::output, geometry.window_cells(),
               [&] { return DirectPool<N, kCarries, Reduction>(reduction, geometry, arrays); });
}

// Each input pixel sums over the windows that read it, so it is written once and needs no zeroing.
// A visit's note is that axis's factor of the divisor if all those windows agree on it, or else 0.
template <int N, bool kSelects, bool kCarries, class Stored>
class DirectAdjoint {
  using Lane = Compute<Stored>;
  using V = Vec<Lane, N>;

 public:
  DirectAdjoint(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays)
      : geometry_(geometry),
        arrays_(arrays),
        pitches_(geometry, &PoolAxis::output),
        readers_{AxisReaders(geometry.axes[0]), AxisReaders(geometry.axes[1]),
                 AxisReaders(geometry.axes[2])} {
    for (int a = 0; a < kPoolAxes; ++a) {
      const PoolAxis& axis = geometry.axes[a];
      box_.at_steps[a] = least(readers_[a].window_step, axis.output) * pitches_.axis[a];
      box_.offset_steps[a] = -least(readers_[a].tap_step, axis.kernel) * geometry.offset_step(a);
      box_.fresh[a] = 1;
    }
  }

  void operator()(const PixelRun& run) {
    const int64_t pitch = geometry_.lanes;
    const Range lanes = run.lanes;
    const Visit<Lane> d = find(0, run.d);
    const Visit<Lane> h = find(1, run.h);
    const Visit<Lane>* w = columns_.of(run.columns, [&](int64_t i) { return find(2, i); });
    const Visit<Lane>* const end = w + run.columns.size();
    const int64_t row = run.plane * pitches_.plane + d.at + h.at;
    const bool is_row_unread = d.count == 0 || h.count == 0;
    const AdjointArrays<Stored> arrays = arrays_;

    BoxTaps::Box taps;
    for (Stored* result = arrays.grad_input + run.at; w != end; ++w, result += pitch) {
      if (is_row_unread || w->count == 0) [[unlikely]] {
        for (int64_t lane = lanes.begin; lane < lanes.end; lane += N)
          store_as(result + least(lane, lanes.end - N), V{});
        continue;
      }
      if (w->count != taps.width) taps = box_.sized(d.count, h.count, w->count);
      const Lane shared_divisor = d.note * h.note * w->note;
      const auto first_offset = static_cast<IntFor<Lane>>(d.offset + h.offset + w->offset);
      for_each_lane_block<N>(lanes, [&](int64_t lane, auto vectors) TORCH_OPS_LAMBDA_INLINE {
        constexpr int kVectors = decltype(vectors)::value;
        constexpr int kBytes = kVectors * N * sizeof(Stored);
        const int64_t corner = row + w->at + lane;
        V totals[kVectors] = {};
        // `adder(tap)` gives the function that adds one vector of that tap's gradients.
        const auto sum = [&](const auto& adder) TORCH_OPS_LAMBDA_INLINE {
          const auto add_tap = [&](const BoxTaps::Tap& tap) TORCH_OPS_LAMBDA_INLINE {
            const int64_t at = corner + tap.at;
            if (N > 1 && tap.is_fresh) {
              prefetch_span<kBytes>(arrays.grad + at, kStreamAhead);
              if constexpr (kSelects) prefetch(arrays.offsets + at, kStreamAhead / 2);
            }
            const auto add = adder(tap);
            unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
              totals[v] = add(totals[v], load_as<V>(arrays.grad + at + v * N), at + v * N);
            });
          };
          Carry<V, kCarries> carries[kVectors];
          box_.for_each(taps, add_tap, [&]() TORCH_OPS_LAMBDA_INLINE {
            unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE { carries[v].take(totals[v]); });
          });
          unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE { carries[v].settle(totals[v]); });
        };
        if constexpr (kSelects) {
          sum([&](const BoxTaps::Tap& tap) TORCH_OPS_LAMBDA_INLINE {
            return [&, offset = first_offset + tap.offset](V total, V grad,
                                                           int64_t at) TORCH_OPS_LAMBDA_INLINE {
              return total + (load_as<IntsFor<V>>(arrays.offsets + at) == offset ? grad : V{});
            };
          });
        } else if (shared_divisor != 0) {
          sum([](const BoxTaps::Tap&) {
            return [](V total, V grad, int64_t) { return total + grad; };
          });
          unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE { totals[v] /= shared_divisor; });
        } else {
          sum([&](const BoxTaps::Tap& tap) TORCH_OPS_LAMBDA_INLINE {
            const Lane weight = 1 / (divisor(0, d, tap.steps[0]) * divisor(1, h, tap.steps[1]) *
                                     divisor(2, *w, tap.steps[2]));
            return [weight](V total, V grad, int64_t) { return total + grad * weight; };
          });
        }
        if constexpr (N > 1) prefetch_span<kBytes>(result + lane, kStreamAhead);
        unrolled<kVectors>(
            [&](auto v) TORCH_OPS_LAMBDA_INLINE { store_as(result + lane + v * N, totals[v]); });
      });
    }
  }

 private:
  TORCH_OPS_INLINE Lane divisor(int a, const Visit<Lane>& visit, int64_t step) const {
    if (visit.note != 0) return visit.note;
    return static_cast<Lane>(
        geometry_.divisor_factor(a, visit.window + step * readers_[a].window_step));
  }

  Visit<Lane> find(int a, int64_t position) const {
    const auto [window, tap, count] = readers_[a].of(position);
    Visit<Lane> visit{count, window * pitches_.axis[a], tap * geometry_.offset_step(a), window, 0};
    if constexpr (!kSelects) {
      const Lane first = divisor(a, visit, 0);
      int64_t agreeing = 1;
      while (agreeing < count && divisor(a, visit, agreeing) == first) ++agreeing;
      if (agreeing >= count) visit.note = first;
    }
    return visit;
  }

  const PoolGeometry& geometry_;
  AdjointArrays<Stored> arrays_;
  Pitches pitches_;
  AxisReaders readers_[kPoolAxes];
  BoxTaps box_;
  CachedVisits<Lane> columns_;
};

template <int N, bool kSelects, bool kCarries = false, class Stored>
void adjoint_direct(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays) {
  for_each_run(geometry, &PoolAxis::input, 2,
               [&] { return DirectAdjoint<N, kSelects, kCarries, Stored>(geometry, arrays); });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
