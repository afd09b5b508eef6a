#pragma once

#include <new>

#include "cpu/runtime/large_array.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

inline constexpr struct Zeroed {
} kZeroed;

// An array that starts on a cache line, uninitialised unless it is asked for kZeroed. Not
// std::vector, whose out-of-line members the linker would share between instruction sets.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t size) {
    const int64_t bytes = size * int64_t{sizeof(T)};
    if (bytes >= kLargeBytes) {
      Allocation memory = allocate_large(bytes);
      release_ = memory.get_deleter();
      data_ = static_cast<T*>(memory.release());
    } else if (bytes > 0) {
      data_ = static_cast<T*>(operator new(bytes, kAlignment));
    }
  }
  Scratch(int64_t size, Zeroed) : Scratch(size) {
    if (size > 0) std::memset(data_, 0, size * sizeof(T));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release_ != nullptr ? release_(data_) : operator delete(data_, kAlignment); }

  T* data() const { return data_; }
  T& operator[](int64_t i) const { return data_[i]; }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};
  T* data_ = nullptr;
  void (*release_)(void*) = nullptr;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
