#pragma once

#include "core/gather_geometry.h"
#include "cuda/simd/divider.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {

// StridedAxes with its divisions prepared. No axis is empty.
template <class Index>
struct Strides {
  int rank;
  Divider<Index> count;
  Divider<Index> sizes[StridedAxes::kMaxRank];
  Index strides[StridedAxes::kMaxRank] = {};

  explicit Strides(const StridedAxes& axes) : rank(axes.rank), count(axes.count()) {
    for (int axis = 0; axis < rank; ++axis) {
      sizes[axis] = Divider<Index>(axes.sizes[axis]);
      strides[axis] = static_cast<Index>(axes.strides[axis]);
    }
  }

  // Where N elements are, by their positions in row-major order.
  template <int N>
  TORCH_OPS_DEVICE Pack<Index, N> addresses(Pack<Index, N> rests) const {
    Pack<Index, N> sums{};
#pragma unroll 1
    for (int axis = rank - 1; axis > 0; --axis) {
#pragma unroll
      for (int i = 0; i < N; ++i) sums[i] += peel(rests[i], sizes[axis]) * strides[axis];
    }
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i] += rests[i] * strides[0];
    return sums;
  }

  TORCH_OPS_DEVICE Index address(Index position) const { return addresses<1>({position})[0]; }
};

}  // namespace torch_ops::cuda
