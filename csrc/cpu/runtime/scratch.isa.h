#pragma once

#include <new>

#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// An uninitialised array that starts on a cache line. Not std::vector, whose out-of-line members
// the linker would share between instruction sets.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t size)
      : data_(size == 0 ? nullptr : static_cast<T*>(operator new(size * sizeof(T), kAlignment))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { operator delete(data_, kAlignment); }

  T* data() const { return data_; }
  T& operator[](int64_t i) const { return data_[i]; }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};
  T* data_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
