#include "cpu/pool/runs/batches.isa.h"

#include "cpu/pool/bounds.h"
#include "cpu/pool/visits.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

class BatchWalk {
 public:
  BatchWalk(const RunPlan& plan, Range pieces, Range channels)
      : plan_(plan),
        geometry_(plan.geometry),
        pitches_(geometry_, &PoolAxis::input),
        end_(pieces.end),
        batch_{.pieces = {0, pieces.begin}, .channels = channels, .streaks = streaks_},
        part_(pieces.begin % plan.per_window),
        plane_(pieces.begin / plan.per_window) {
    for (int a = kPoolAxes - 1; a >= 0; --a) {
      window_[a] = plane_ % geometry_.axes[a].output;
      plane_ /= geometry_.axes[a].output;
      batch_.at_steps[a] = tap_pitch(geometry_, pitches_, a);
      if (a < kPoolAxes - 1) batch_.offset_steps[a] = geometry_.offset_step(a);
    }
  }

  // Null after the last.
  const Batch* next() {
    const int64_t first = batch_.pieces.end, windows = geometry_.output_pixels();
    int64_t count = least(end_ - first, plan_.batch), planes = 1;
    if (count == 0) return nullptr;
    if (plan_.crosses_planes) {
      const int64_t done = first - plane_ * windows;
      if (done == 0) planes = greatest(count / windows, 1);
      count = least(count, planes * windows - done);
    }
    batch_.pieces = {first, first + count};
    batch_.origin = plane_ * pitches_.plane + batch_.channels.begin;
    if (planes == 1) {
      list(count, 1);
    } else {
      const int64_t next_plane = plane_ + planes;
      if (planes != listed_planes_) list(windows, planes);
      plane_ = next_plane;
    }
    return &batch_;
  }

 private:
  TORCH_OPS_INLINE Visit<int64_t> visit(int a) {
    const auto find = [this, a](int64_t o) {
      return window_visit<int64_t, /*kDivides=*/true>(geometry_, pitches_, a, o);
    };
    // Streaks skip most of a long row.
    const int64_t size = geometry_.axes[a].output;
    if (a == 2 && size > kCachedVisits) return find(window_[a]);
    return visits_[a].at(window_[a], size, find);
  }

  // Lists the next `count` pieces, each with its like in the planes that follow, and moves on.
  void list(int64_t count, int64_t planes) {
    const PoolAxis& width = geometry_.axes[2];
    const int64_t vectors = ceil_div(batch_.channels.size(), plan_.lanes);
    const int64_t parts = plan_.per_window, first_plane = plane_;
    const int joined = plan_.joined;
    const Range uncut = planes > 1 ? Range{} : plan_.columns;
    const int64_t apart = planes > 1          ? pitches_.plane
                          : plan_.vectors > 1 ? plan_.lanes
                                              : least(width.stride, width.input) * pitches_.axis[2];
    Streak* streak = streaks_;
    for (int64_t done = 0; done < count;) {
      const Visit<int64_t> d = visit(0), h = visit(1), w = visit(2);
      const int64_t rows = d.count * h.count, cells = rows * w.count;
      const int64_t columns =
          uncut.contains(window_[2]) ? least(uncut.end - window_[2], count - done) : 1;
      *streak++ = {
          .repeats = columns * planes * vectors,
          .at = (plane_ - first_plane) * pitches_.plane + d.at + h.at + w.at,
          .apart = apart,
          .first_total = done * vectors,
          .offset = d.offset + h.offset + w.offset,
          .height = joined == 0 ? h.count : 1,
          .width = joined == 2 ? cells : w.count * (joined == 1 ? h.count : 1),
          .cells = {floor_div(cells * part_, parts), floor_div(cells * (part_ + 1), parts)},
          .divisor = d.divisor * h.divisor * w.divisor};
      done += columns;
      if (++part_ < parts) continue;
      part_ = 0;
      window_[2] += columns;
      for (int a = kPoolAxes - 1; a >= 0 && window_[a] == geometry_.axes[a].output; --a) {
        window_[a] = 0;
        ++(a > 0 ? window_[a - 1] : plane_);
      }
    }
    batch_.streak_count = streak - streaks_;
    batch_.total_step = planes > 1 ? count : 1;
    listed_planes_ = planes;
  }

  const RunPlan& plan_;
  const PoolGeometry& geometry_;
  Pitches pitches_;
  int64_t end_;
  Batch batch_;
  int64_t part_, plane_, window_[kPoolAxes];  // of the next piece
  int64_t listed_planes_ = 0;
  CachedVisits<int64_t> visits_[kPoolAxes];
  Streak streaks_[RunPlan::kMostTotals];
};

}  // namespace

void for_each_batch(const RunPlan& plan, const void* body, void (*run)(const void*, const Batch&)) {
  const int64_t pieces = plan.pieces, vectors = plan.vectors;
  // Stripes are narrower only if there are too few pieces to share out.
  const int64_t stripes = greatest(ceil_div(vectors, RunPlan::kMostTotals),
                                   least(thread_count() / pieces, vectors / 4));
  const int64_t steps = most_real_cells(plan.geometry) / plan.per_window / plan.packing.taps + 2;
  parallel_for(pieces * stripes, steps * (vectors / stripes) * plan.lanes, [&](Range items) {
    for (int64_t stripe = items.begin / pieces; stripe * pieces < items.end; ++stripe) {
      const Range channels{stripe * vectors / stripes * plan.lanes,
                           (stripe + 1) * vectors / stripes * plan.lanes};
      BatchWalk walk(plan, items.shifted(-stripe * pieces).clipped(pieces),
                     channels.clipped(plan.geometry.channels));
      while (const Batch* batch = walk.next()) run(body, *batch);
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
