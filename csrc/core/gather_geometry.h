#pragma once

#include "core/common.h"

namespace torch_ops {

// Some axes of a strided array, outermost first. Strides are in elements.
struct StridedAxes {
  static constexpr int kMaxRank = 16;

  int rank = 0;
  int64_t sizes[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};

  TORCH_OPS_INLINE int64_t count() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= sizes[axis];
    return product;
  }

  // How far from the first element the i-th in row-major order is.
  TORCH_OPS_INLINE int64_t address(int64_t i) const {
    int64_t sum = 0;
    for (int axis = rank - 1; axis > 0; --axis) {
      sum += i % sizes[axis] * strides[axis];
      i /= sizes[axis];
    }
    return sum + i * strides[0];
  }

  // Adds an innermost axis, merged with the one before it where the strides allow.
  TORCH_OPS_INLINE void append(int64_t size, int64_t stride) {
    if (size == 1) return;
    if (rank == 0 || strides[rank - 1] != size * stride) sizes[rank++] = 1;
    sizes[rank - 1] *= size;
    strides[rank - 1] = stride;
  }

  TORCH_OPS_INLINE bool is_contiguous() const {
    return rank == 0 || (rank == 1 && strides[0] == 1);
  }
};

// A dense array of *lookups*, each with one coordinate per axis in `axes`.
struct IndexRule {
  static constexpr int64_t kNowhere = -1;

  Element type = Element::int64;
  StridedAxes axes;
  bool wrap_negative = false;
  bool clamp = false;

  // The position that `index` names on an axis of `size`, or kNowhere.
  TORCH_OPS_INLINE int64_t position(int64_t index, int64_t size) const {
    if (wrap_negative && index < 0) index += size;
    if (clamp) index = least(greatest(index, 0), size - 1);
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(size) ? index : kNowhere;
  }

  // The address of the slice at coordinate(0), coordinate(1) and so on, or kNowhere.
  template <class Coordinate>
  TORCH_OPS_INLINE int64_t locate(const Coordinate& coordinate) const {
    int64_t address = 0;
    for (int axis = 0; axis < axes.rank; ++axis) {
      const int64_t along = position(coordinate(axis), axes.sizes[axis]);
      if (along == kNowhere) return kNowhere;
      address += along * axes.strides[axis];
    }
    return address;
  }

  // The same rule, but locating a slice gives its *bin*: its number in row-major order.
  TORCH_OPS_INLINE IndexRule in_bins() const {
    IndexRule rule = *this;
    for (int64_t axis = axes.rank - 1, bins = 1; axis >= 0; --axis) {
      rule.axes.strides[axis] = bins;
      bins *= axes.sizes[axis];
    }
    return rule;
  }
};

// result[b][o][i][...] = params[b][o][indices[b][i]][...], where params may have any strides and
// the result and the indices are dense. Each params[b][o] is a *table*. For the adjoint, params is
// dense as well.
struct GatherGeometry {
  StridedAxes batch;
  StridedAxes outer;
  IndexRule index;
  StridedAxes slice;
  int64_t lookups = 0;  // per batch entry
  // For the adjoint: the gradient is [b][o][...], the same for every i.
  bool grad_repeats = false;
};

}  // namespace torch_ops
