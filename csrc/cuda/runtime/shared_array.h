#pragma once

#include "cuda/runtime/launch.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {

// An array in the launch's shared memory. An element of several accesses has each in an array of
// its own, so that a warp which takes neighbouring elements meets no bank twice.
template <class T>
struct SharedArray {
  static constexpr int kWordBytes = least(sizeof(T), kAccessBytes);
  static constexpr int kWords = sizeof(T) / kWordBytes;
  using Word = Pack<uint32_t, kWordBytes / 4>;

  int32_t start, size;

  // The next array may start here.
  int32_t end() const {
    return static_cast<int32_t>(round_up(start + size * sizeof(T), kAccessBytes));
  }

  TORCH_OPS_DEVICE T operator[](int32_t i) const {
    Word words[kWords];
#pragma unroll
    for (int w = 0; w < kWords; ++w) words[w] = dynamic_shared<Word>(start)[w * size + i];
    return same_bits<T>(words);
  }

  // Of an array of packs, counted through them all.
  TORCH_OPS_DEVICE auto slot(int32_t i) const {
    static_assert(kWords == 1);
    return dynamic_shared<std::remove_extent_t<decltype(T::slots)>>(start)[i];
  }

  TORCH_OPS_DEVICE void set(int32_t i, const T& value) const {
    const auto words = same_bits<Pack<Word, kWords>>(value);
#pragma unroll
    for (int w = 0; w < kWords; ++w) dynamic_shared<Word>(start)[w * size + i] = words[w];
  }
};

}  // namespace torch_ops::cuda
