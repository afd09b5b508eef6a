// The direct strategy: each pixel of the result visits the pixels that it depends on, in place, with
// channels in the lanes. It suits channels-last. Since it skips padding and needs no memory, it is
// also the fallback, one lane at a time, for extreme windows in any layout.
#pragma once

#include "cpu/kernels/reductions.h"
#include "cpu/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

inline constexpr int kDirectVectors = 4;
inline constexpr int64_t kRunPixels = 256;
extern const int64_t kAheadIn, kAheadOut;

// Neighbouring pixels of one row of the result, and the lanes to compute in each.
struct PixelRun {
  int64_t plane, d, h;
  Range columns;
  Range lanes;
  int64_t at;  // of the first pixel's lane 0
};

// Covers a result of these sizes with runs. Each thread calls `make_body()` once, for the function
// that computes them.
template <class MakeBody>
TORCH_OPS_INLINE void for_each_run(const PoolGeometry& geometry, int64_t PoolAxis::* size,
                                   int64_t work_per_element, const MakeBody& make_body) {
  const int64_t depth = geometry.axes[0].*size;
  const int64_t height = geometry.axes[1].*size;
  const int64_t width = geometry.axes[2].*size;
  const int64_t pixels = geometry.planes * depth * height * width;
  // Lanes are split only if there are too few pixels to share out.
  constexpr int64_t kSliceLanes = 256;
  const int64_t slices = pixels < 8 * thread_count() ? greatest(geometry.lanes / kSliceLanes, 1) : 1;

  parallel_for(pixels * slices, work_per_element * (geometry.lanes / slices), [&](Range items) {
    auto body = make_body();
    for (int64_t item = items.begin; item < items.end;) {
      const int64_t slice = item / pixels;
      const int64_t pixel = item % pixels;
      const int64_t row = pixel / width;
      const int64_t w = pixel % width;
      const int64_t count = least(least(items.end - item, width - w), kRunPixels);
      const Range lanes{slice * kSliceLanes,
                        slice + 1 == slices ? geometry.lanes : (slice + 1) * kSliceLanes};
      body(PixelRun{row / height / depth, row / height % depth, row % height, {w, w + count}, lanes,
                    pixel * geometry.lanes});
      item += count;
    }
  });
}

// Calls body(lane, vectors) on blocks that cover `lanes`, which are at least N. The last may overlap.
template <int N, class Body>
TORCH_OPS_INLINE void for_each_block(Range lanes, const Body& body) {
  int64_t lane = lanes.begin;
  if constexpr (N > 1) {
    for (; lane + kDirectVectors * N <= lanes.end; lane += kDirectVectors * N) {
      body(lane, std::integral_constant<int, kDirectVectors>());
    }
  }
  for (; lane < lanes.end; lane += N) body(least(lane, lanes.end - N), std::integral_constant<int, 1>());
}

// One axis of the box of pixels that a result pixel visits.
struct Visit {
  int64_t count;
  int64_t at;      // the first pixel's part of the address
  int64_t offset;  // and of the window offset
};

struct VisitSteps {
  int64_t at[kPoolAxes];
  int64_t offset[kPoolAxes];
};

// Calls body(at, offset, steps taken on each axis) in row-major order. No count is zero.
template <class Body>
TORCH_OPS_INLINE void visit_box(Visit d, Visit h, Visit w, const VisitSteps& steps, const Body& body) {
  int64_t slab_at = d.at + h.at + w.at;
  int64_t slab_offset = d.offset + h.offset + w.offset;
  int64_t i = 0;
  do {
    int64_t row_at = slab_at;
    int64_t row_offset = slab_offset;
    int64_t j = 0;
    do {
      int64_t at = row_at;
      int64_t offset = row_offset;
      int64_t k = 0;
      do {
        body(at, offset, i, j, k);
        at += steps.at[2];
        offset += steps.offset[2];
      } while (++k < w.count);
      row_at += steps.at[1];
      row_offset += steps.offset[1];
    } while (++j < h.count);
    slab_at += steps.at[0];
    slab_offset += steps.offset[0];
  } while (++i < d.count);
}

// The distances between neighbours on each axis of one side, and between its planes.
struct Pitches {
  Pitches(const PoolGeometry& geometry, int64_t PoolAxis::* size) : plane(geometry.lanes) {
    for (int a = kPoolAxes - 1; a >= 0; --a) {
      axis[a] = plane;
      plane *= geometry.axes[a].*size;
    }
  }
  int64_t plane;
  int64_t axis[kPoolAxes];
};

template <int N, class Reduction>
void pool_direct(const Reduction& reduction, const PoolGeometry& geometry,
                 const PoolArrays<typename Reduction::Stored>& arrays) {
  using Stored = typename Reduction::Stored;
  using V = Vec<typename Reduction::Lane, N>;
  using Offset = LaneOf<IntsFor<V>>;
  const Pitches pitches(geometry, &PoolAxis::input);
  VisitSteps steps{};
  for (int a = 0; a < kPoolAxes; ++a) {
    // A dilation beyond the input's size is never stepped, but could overflow.
    steps.at[a] = least(geometry.axes[a].dilation, geometry.axes[a].input) * pitches.axis[a];
    steps.offset[a] = geometry.offset_step(a);
  }

  const auto pool_run = [=](const PixelRun& run) {
    const auto visit = [&](int a, int64_t o) TORCH_OPS_LAMBDA_INLINE {
      const PoolAxis& axis = geometry.axes[a];
      const Range taps = axis.real_taps(o);
      return Visit{taps.size(), (axis.start(o) + taps.begin * axis.dilation) * pitches.axis[a],
                   taps.begin * steps.offset[a]};
    };
    const Visit d = visit(0, run.d);
    const Visit h = visit(1, run.h);
    const auto outer_note =
        Reduction::join(Reduction::note(geometry, 0, run.d), Reduction::note(geometry, 1, run.h));
    const Stored* const plane = arrays.input + run.plane * pitches.plane;

    int64_t out = run.at;
    for (int64_t o = run.columns.begin; o < run.columns.end; ++o, out += geometry.lanes) {
      const Visit w = visit(2, o);
      const auto note = splat<Vec<typename Reduction::Note, N>>(
          Reduction::join(outer_note, Reduction::note(geometry, 2, o)));
      for_each_block<N>(run.lanes, [&](int64_t lane, auto vectors) TORCH_OPS_LAMBDA_INLINE {
        constexpr int kVectors = decltype(vectors)::value;
        Cell<V> totals[kVectors];
        unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE { totals[v] = Cell<V>{splat<V>(reduction.neutral()), IntsFor<V>{}}; });
        visit_box(d, h, w, steps, [&](int64_t at, int64_t offset, auto...) TORCH_OPS_LAMBDA_INLINE {
          const Stored* from = plane + at + lane;
          if constexpr (N > 1) prefetch_span<kVectors * N * sizeof(Stored)>(from, kAheadIn);
          unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
            reduction.add(totals[v], {load_as<V>(from + v * N), splat<IntsFor<V>>(static_cast<Offset>(offset))});
          });
        });
        if constexpr (N > 1) prefetch_span<kVectors * N * sizeof(Stored)>(arrays.output + out + lane, kAheadOut);
        unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
          const int64_t at = out + lane + v * N;
          // The neutral start counts as a cell.
          reduction.finish(totals[v], note, d.count * h.count * w.count + 1);
          store_as(arrays.output + at, totals[v].value);
          if constexpr (Reduction::kTracksOffsets) {
            arrays.offsets.visit([&](auto* to) TORCH_OPS_LAMBDA_INLINE { store_as(to + at, totals[v].offset); });
          }
        });
      });
    }
  };
  for_each_run(geometry, &PoolAxis::output, geometry.window_cells(), [&] { return pool_run; });
}

// Each input pixel sums over the windows that read it, so it is written once and needs no zeroing.
template <int N, bool kSelects, class Stored>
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
      steps_.at[a] = least(readers_[a].window_step, axis.output) * pitches_.axis[a];
      steps_.offset[a] = -least(readers_[a].tap_step, axis.kernel) * geometry.offset_step(a);
    }
  }

  void operator()(const PixelRun& run) {
    // Finding a pixel's readers takes divisions, and every row has the same columns.
    if (run.columns != columns_) {
      columns_ = run.columns;
      for (int64_t i = 0; i < columns_.size(); ++i) column_readers_[i] = find(2, columns_.begin + i);
    }
    const Found d = find(0, run.d);
    const Found h = find(1, run.h);
    const VisitSteps steps = steps_;
    const Stored* const grads = arrays_.grad + run.plane * pitches_.plane;
    const uint8_t* const offsets = kSelects ? arrays_.offsets + run.plane * pitches_.plane : nullptr;
    const int64_t lanes = geometry_.lanes;

    Stored* result = arrays_.grad_input + run.at;
    for (int64_t column = 0; column < run.columns.size(); ++column, result += lanes) {
      const Found w = column_readers_[column];
      const bool is_read = d.visit.count * h.visit.count * w.visit.count != 0;
      const Lane shared_divisor = d.shared_divisor * h.shared_divisor * w.shared_divisor;
      for_each_block<N>(run.lanes, [&](int64_t lane, auto vectors) TORCH_OPS_LAMBDA_INLINE {
        constexpr int kVectors = decltype(vectors)::value;
        V totals[kVectors] = {};
        const auto sum = [&](const auto& term) TORCH_OPS_LAMBDA_INLINE {
          visit_box(d.visit, h.visit, w.visit, steps, [&](int64_t at, auto... where) TORCH_OPS_LAMBDA_INLINE {
            if constexpr (N > 1) prefetch_span<kVectors * N * sizeof(Stored)>(grads + at + lane, kAheadIn);
            unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
              const int64_t from = at + lane + v * N;
              totals[v] += term(load_as<V>(grads + from), from, where...);
            });
          });
        };
        if (!is_read) {
          // The gradient is zero.
        } else if constexpr (kSelects) {
          sum([&](V grad, int64_t from, int64_t offset, auto...) TORCH_OPS_LAMBDA_INLINE {
            return load_as<IntsFor<V>>(offsets + from) == static_cast<IntFor<Lane>>(offset) ? grad : V{};
          });
        } else if (shared_divisor != 0) {
          sum([](V grad, auto...) TORCH_OPS_LAMBDA_INLINE { return grad; });
          unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE { totals[v] /= shared_divisor; });
        } else {
          sum([&](V grad, int64_t, int64_t, int64_t i, int64_t j, int64_t k) TORCH_OPS_LAMBDA_INLINE {
            return grad * (1 / (divisor(0, d, i) * divisor(1, h, j) * divisor(2, w, k)));
          });
        }
        if constexpr (N > 1) prefetch_span<kVectors * N * sizeof(Stored)>(result + lane, kAheadOut);
        unrolled<kVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE { store_as(result + lane + v * N, totals[v]); });
      });
    }
  }

 private:
  struct Found {
    Visit visit;
    int64_t window;
    Lane shared_divisor;  // this axis's factor if all the readers agree on it, or else 0
  };

  __attribute__((pure)) TORCH_OPS_INLINE Lane divisor(int a, const Found& found, int64_t reader) const {
    if (found.shared_divisor != 0) return found.shared_divisor;
    return Mean<Stored>::note(geometry_, a, found.window + reader * readers_[a].window_step);
  }

  Found find(int a, int64_t position) const {
    const auto [window, tap, count] = readers_[a].of(position);
    Found found{{count, window * pitches_.axis[a], tap * geometry_.offset_step(a)}, window, 0};
    if constexpr (!kSelects) {
      const Lane first = divisor(a, found, 0);
      int64_t agreeing = 1;
      while (agreeing < count && divisor(a, found, agreeing) == first) ++agreeing;
      if (agreeing >= count) found.shared_divisor = first;
    }
    return found;
  }

  const PoolGeometry& geometry_;
  AdjointArrays<Stored> arrays_;
  Pitches pitches_;
  AxisReaders readers_[kPoolAxes];
  VisitSteps steps_{};
  Range columns_;
  Found column_readers_[kRunPixels];
};

template <int N, bool kSelects, class Stored>
void adjoint_direct(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays) {
  for_each_run(geometry, &PoolAxis::input, 2,
               [&] { return DirectAdjoint<N, kSelects, Stored>(geometry, arrays); });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
