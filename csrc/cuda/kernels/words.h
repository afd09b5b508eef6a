// Moving data whatever its dtype. A *word* is the most that is contiguous and aligned on both
// sides, up to 16 bytes. A thread fetches enough words for one 16-byte store.
#pragma once

#include "core/gather_geometry.h"
#include "cuda/kernels/divider.h"
#include "cuda/kernels/launch.h"
#include "cuda/kernels/pack.h"

namespace torch_ops::cuda {

// StridedAxes with its divisions prepared. No axis is empty.
template <class Index>
struct Strides {
  int rank;
  Divider<Index> sizes[StridedAxes::kMaxRank];
  Index strides[StridedAxes::kMaxRank] = {};

  explicit Strides(const StridedAxes& axes) : rank(axes.rank) {
    for (int axis = 0; axis < rank; ++axis) {
      sizes[axis] = Divider<Index>(axes.sizes[axis]);
      strides[axis] = static_cast<Index>(axes.strides[axis]);
    }
  }

  TORCH_OPS_INLINE Index offset(Index position) const {
    Index sum = 0;
#pragma unroll 1
    for (int axis = rank - 1; axis > 0; --axis) sum += peel(position, sizes[axis]) * strides[axis];
    return sum + position * strides[0];
  }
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

// Calls visit(Word{}).
template <class Visit>
void with_word(int64_t bytes, const Visit& visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 4) return visit(uint32_t{});
  if (bytes == 8) return visit(uint64_t{});
  visit(Pack<uint64_t, 2>{});
}

// Sets target[i] = fetch(i) over the item's 16 bytes, or over what is left of `count` words.
template <class Word, class Index, class Fetch>
TORCH_OPS_INLINE void fill_pack(Word* target, Index count, Index item, const Fetch& fetch) {
  constexpr int N = kPackSize<Word>;
  const Index first = item * N;
  if (count - first < N) {
#pragma unroll 1
    for (Index word = first; word < count; ++word) target[word] = fetch(word);
    return;
  }
  Pack<Word, N> words;
#pragma unroll
  for (int slot = 0; slot < N; ++slot) words[slot] = fetch(first + slot);
  store(target + first, words);
}

}  // namespace torch_ops::cuda
