// Moving data whatever its dtype. A *word* is the most that is contiguous and aligned on both
// sides, up to 16 bytes.
#pragma once

#include <initializer_list>

#include "core/gather_geometry.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {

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
