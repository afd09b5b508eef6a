#pragma once

#include "core/gather_geometry.h"
#include "cuda/index/asserter.h"
#include "cuda/runtime/stream.h"
#include "cuda/simd/divider.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {

// Goes off at an index that is out of range, if anyone is listening.
struct Alarm {
  int64_t* flag = nullptr;
  Asserter asserter{};  // only a gather stops

  TORCH_OPS_DEVICE void raise() const {
    if (flag != nullptr) *flag = 1;
  }
};

// Calls run(alarm). If it `checks`, it waits, and returns whether the alarm stayed silent.
template <class Run>
bool with_alarm(bool checks, const Run& run) {
  if (!checks) {
    run(Alarm{});
    return true;
  }
  const Scratch<int64_t> flag(1);
  fill_bytes(flag.get(), 0, sizeof(int64_t));
  run(Alarm{flag.get()});
  return read_range_check(flag.get()) == 0;
}

// An array of lookups. Their type is the same for every thread, so a branch on it costs less
// than three times the kernels would.
template <class Index>
struct Indices {
  IndexRule rule;
  const void* data;
  Divider<Index> columns{rule.columns};

  // Calls visit(coordinates), with a pointer of their own type.
  template <class Visit>
  TORCH_OPS_DEVICE auto with_coordinates(const Visit& visit) const {
    if (rule.type == Element::int64) return visit(static_cast<const int64_t*>(data));
    if (rule.type == Element::int32) return visit(static_cast<const int32_t*>(data));
    return visit(static_cast<const int16_t*>(data));
  }

  template <int N>
  TORCH_OPS_DEVICE void add_columns(Pack<Index, N> lookups, Pack<Index, N>& addresses) const {
    if (columns.divisor == 1) return;
#pragma unroll
    for (int i = 0; i < N; ++i)
      addresses[i] += peel(lookups[i], columns) * static_cast<Index>(rule.column_stride);
  }

  // Stops at the first coordinate of a lookup that is out of range.
  TORCH_OPS_DEVICE void assert_in_range(Index lookup, const Asserter& asserter) const {
#pragma unroll 1
    for (int axis = 0; axis < rule.axes.rank; ++axis) {
      const int64_t size = rule.axes.sizes[axis];
      const int64_t index = with_coordinates([&](const auto* all) -> int64_t {
        return read_only(all + axis + int64_t{lookup} * rule.axes.rank);
      });
      if (rule.position(index, size) == IndexRule::kNowhere)
        asserter.stop_at_index(rule, index, size);
    }
  }

  // The addresses of the slices that N lookups name, or kNowhere. Their loads fly together.
  template <int N>
  TORCH_OPS_DEVICE Pack<Index, N> locate(const Pack<Index, N>& lookups) const {
    const StridedAxes& axes = rule.axes;
    Pack<Index, N> addresses{};
    add_columns(lookups, addresses);
#pragma unroll 1
    for (int axis = 0; axis < axes.rank; ++axis) {
      int64_t coordinates[N];
      with_coordinates([&](const auto* all) {
#pragma unroll
        for (int i = 0; i < N; ++i)
          coordinates[i] = read_only(all + axis + int64_t{lookups[i]} * axes.rank);
      });
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const auto along = static_cast<Index>(rule.position(coordinates[i], axes.sizes[axis]));
        addresses[i] = (addresses[i] | along) < 0
                           ? Index{IndexRule::kNowhere}
                           : addresses[i] + along * static_cast<Index>(axes.strides[axis]);
      }
    }
    return addresses;
  }
};

}  // namespace torch_ops::cuda
