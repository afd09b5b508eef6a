// Moving data whatever its dtype. A *word* is the most that is contiguous and aligned on both
// sides, up to 16 bytes.
#pragma once

#include <initializer_list>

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

// Recounts a source array in the widest words that it allows, and returns their size. `inner` holds
// its innermost axes, and `others` the rest.
template <class... Axes>
int64_t widen(const void* source, int64_t word_bytes, StridedAxes& inner, Axes&... others) {
  const int last = inner.rank - 1;
  if (last < 0 || inner.strides[last] != 1) return word_bytes;
  for (; word_bytes < kAccessBytes && is_aligned(source, 2 * word_bytes); word_bytes *= 2) {
    const auto for_each_count = [&](const auto& visit) {
      visit(inner.sizes[last]);
      for (int axis = 0; axis < last; ++axis) visit(inner.strides[axis]);
      for (StridedAxes* axes : std::initializer_list<StridedAxes*>{&others...}) {
        for (int axis = 0; axis < axes->rank; ++axis) visit(axes->strides[axis]);
      }
    };
    bool all_even = true;
    for_each_count([&](int64_t count) { all_even &= count % 2 == 0; });
    if (!all_even) break;
    for_each_count([](int64_t& count) { count /= 2; });
  }
  return word_bytes;
}

// Calls visit(Word{}) for the word of this size, which is from kLeast to kMost.
template <int kLeast = 1, int kMost = 16, class Visit>
void with_word(int64_t bytes, const Visit& visit) {
  const auto is = [&]<class Word>(Word word) {
    if constexpr (sizeof(Word) >= kLeast && sizeof(Word) <= kMost) {
      if (bytes == sizeof(Word)) return visit(word), true;
    }
    return false;
  };
  if (is(uint8_t{}) || is(uint16_t{}) || is(uint32_t{}) || is(uint64_t{}) ||
      is(Pack<uint64_t, 2>{}))
    return;
  no_kernel_for_element();
}

}  // namespace torch_ops::cuda
