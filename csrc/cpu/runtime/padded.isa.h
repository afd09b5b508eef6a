#pragma once

#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// An array in which N elements can be read from any position. It keeps a copy of the last few,
// or of all if there are at most kCopiedWhole.
template <class T, int N, int kCopiedWhole = N>
class Padded {
 public:
  // Loops take one of these, so that it lives in registers.
  struct View {
    const T* array;
    const T* copy;
    int64_t copied_from;

    // In a small array, a branch would be mispredicted.
    TORCH_OPS_INLINE const T* at(int64_t i) const {
      const auto own = reinterpret_cast<uintptr_t>(array);
      const uintptr_t detour = reinterpret_cast<uintptr_t>(copy) - copied_from * sizeof(T) - own;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      return reinterpret_cast<const T*>(own + i * sizeof(T) +
                                        (detour & (copied_from - 1 - i) >> 63));
    }
    // The same for a place in the array, where reads go through it in order.
    TORCH_OPS_INLINE const T* mostly_within(const T* place) const {
      if (place < array + copied_from) [[likely]]
        return place;
      return copy + (place - (array + copied_from));
    }
    TORCH_OPS_INLINE View from(int64_t i) const { return {array + i, copy, copied_from - i}; }
  };

  Padded(const T* array, int64_t size)
      : array_(array), copied_from_(size > kCopiedWhole ? size - N : 0) {
    if (size > 0) std::memcpy(copy_, array + copied_from_, (size - copied_from_) * sizeof(T));
  }

  View view() const { return {array_, copy_, copied_from_}; }

 private:
  const T* array_;
  int64_t copied_from_;
  T copy_[kCopiedWhole + N] = {};
};

// The same for rows of one length: N elements can be read from any position in one.
template <class T, int N>
class PaddedRows {
 public:
  PaddedRows(const T* array, int64_t size, int64_t length)
      : array_(array),
        copied_from_(greatest(size - length - N, 0)),
        copy_(length + 2 * N, kZeroed) {
    if (size > 0)
      std::memcpy(copy_.data(), array + copied_from_, (size - copied_from_) * sizeof(T));
  }

  // The row that starts at element i.
  TORCH_OPS_INLINE const T* at(int64_t i) const {
    return i < copied_from_ ? array_ + i : copy_.data() + (i - copied_from_);
  }

 private:
  const T* array_;
  int64_t copied_from_;
  Scratch<T> copy_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
