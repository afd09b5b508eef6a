#include "cpu/pool/tabled/plan.h"

#include <functional>
#include <utility>

#include "cpu/reduce/short_chain.h"

namespace torch_ops::cpu {
namespace {

// The sources of each position along an axis, in positions.
std::vector<ShufflePlan::Sources> sources_along(const PoolJob& job, int a) {
  const PoolGeometry& geometry = job.geometry;
  const PoolAxis& axis = geometry.axes[a];
  const AxisReaders readers(axis);
  std::vector<ShufflePlan::Sources> all(job.is_forward() ? axis.output : axis.input);
  for (int64_t i = 0; ShufflePlan::Sources& own : all) {
    if (job.is_forward()) {
      const Range taps = geometry.real_taps(a, i);
      own = {geometry.start(a, i) + taps.begin * axis.dilation, taps.size(), taps.begin};
    } else if (geometry.is_adaptive) {
      const Range windows = geometry.windows_over(a, {i, i + 1});
      own = {windows.begin, windows.size()};
    } else {
      const AxisReaders::Readers windows = readers.of(i);
      own = {windows.window, windows.count};
    }
    ++i;
  }
  return all;
}

// Joins a part from each axis, for each element of the output of some planes.
template <class Fact, class Part, class Join>
std::vector<Fact> tabulate(const PoolJob& job, int64_t planes, Fact neutral, Part part, Join join) {
  std::vector<Fact> facts(job.geometry.channels, neutral);
  for (int a = kPoolAxes - 1; a >= -1; --a) {
    const int64_t inner = std::ssize(facts), count = a < 0 ? planes : job.geometry.axes[a].output;
    facts.resize(count * inner);
    for (int64_t o = count - 1; o >= 0; --o) {
      const Fact own = a < 0 ? neutral : static_cast<Fact>((job.geometry.*part)(a, o));
      for (int64_t i = 0; i < inner; ++i) facts[o * inner + i] = join(own, facts[i]);
    }
  }
  facts.resize(facts.size() + job.lanes, neutral);
  return facts;
}

}  // namespace

bool TabledPlan::fits(const PoolJob& job) {
  constexpr int64_t kMostElements = 1 << 14;
  static_assert(ShufflePlan::kMostTaps <= kShortChain);
  const PoolGeometry& geometry = job.geometry;
  int64_t elements = geometry.channels, chain = 0;
  for (int a = 0; a < kPoolAxes; ++a) {
    const PoolAxis& axis = geometry.axes[a];
    const int64_t size = greatest(axis.input, axis.output);
    if (size > kMostElements / elements || axis.kernel > kMostElements) return false;
    elements *= size;
    chain += job.is_forward() ? axis.kernel : geometry.most_readers(a);
  }
  return chain <= ShufflePlan::kMostTaps;
}

// Enough that the last vector of a pass, which may be nearly empty, does not matter.
int64_t TabledPlan::planes_in_group(const PoolJob& job) {
  constexpr int64_t kLeastVectors = 16, kMostElements = 512;
  const PoolGeometry& geometry = job.geometry;
  const int64_t wanted = kLeastVectors * job.lanes / (geometry.output_pixels() * geometry.channels);
  return greatest(least(wanted, kMostElements / (geometry.input_pixels() * geometry.channels)), 1);
}

TabledPlan::TabledPlan(const PoolJob& job) : group_planes(planes_in_group(job)) {
  const PoolGeometry& geometry = job.geometry;
  // The width comes first, which keeps a window's cells in row-major order. In an adjoint it comes
  // last, since its steps serve the fewest lanes.
  for (int step = 0; step < kPoolAxes; ++step) {
    const int a = job.is_forward() ? kPoolAxes - 1 - step : step;
    if (geometry.axes[a].is_identity() && a < kPoolAxes - 1) continue;
    int64_t lines = group_planes, inner = geometry.channels;
    for (int outer = 0; outer < a; ++outer) lines *= geometry.axes[outer].input;
    for (int later = a + 1; later < kPoolAxes; ++later) inner *= geometry.axes[later].output;
    add_pass(job, a, lines, inner);
  }
  if (job.task == Task::extreme_with_offsets) {
    first_real_offsets =
        tabulate(job, group_planes, int32_t{0}, &PoolGeometry::first_real_term, std::plus());
  } else if (job.task != Task::extreme) {
    divisors = tabulate(job, group_planes, 1.0f, &PoolGeometry::divisor_factor, std::multiplies());
  }
}

// Out of line, as ShufflePlan's is.
TabledPlan::~TabledPlan() = default;

// From [lines][axis][inner] to the same.
void TabledPlan::add_pass(const PoolJob& job, int a, int64_t lines, int64_t inner) {
  const PoolAxis& axis = job.geometry.axes[a];
  const std::vector<ShufflePlan::Sources> along = sources_along(job, a);
  const int64_t line_size = (job.is_forward() ? axis.input : axis.output) * inner;
  const int64_t spacing = job.is_forward() ? least(axis.dilation, axis.input)
                          : job.geometry.is_adaptive
                              ? 1
                              : least(AxisReaders(axis).window_step, axis.output);
  Pass& pass = passes[pass_count++];
  pass.sources = lines * line_size;
  pass.targets = lines * std::ssize(along) * inner;
  pass.offset_step = job.geometry.offset_step(a);
  group_pitch = greatest(group_pitch, round_up(greatest(pass.sources, pass.targets), job.lanes));

  pass.shuffles = std::make_unique<ShufflePlan>(job.lanes, spacing * inner, pass.sources);
  ShufflePlan& shuffles = *pass.shuffles;
  ShufflePlan::Sources lanes[ShufflePlan::kMostLanes];
  int64_t filled = 0;
  for (int64_t line = 0; line < lines; ++line) {
    for (const ShufflePlan::Sources& own : along) {
      for (int64_t i = 0; i < inner; ++i) {
        lanes[filled++] = {line * line_size + own.first * inner + i, own.count, own.first_tap};
        if (filled == job.lanes) shuffles.add_vector(std::span(lanes, std::exchange(filled, 0)));
      }
    }
  }
  if (filled > 0) shuffles.add_vector(std::span(lanes, filled));
}

}  // namespace torch_ops::cpu
