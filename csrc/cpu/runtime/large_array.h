// Scratch that may be as large as a tensor. It comes from where results do, which has huge pages
// and keeps some that were freed. New pages from malloc would take as long as a sort does.
#pragma once

#include <memory>

#include "core/common.h"

namespace torch_ops::cpu {

inline constexpr int64_t kLargeBytes = 2 << 20;  // less than this comes from operator new

using Allocation = std::unique_ptr<void, void (*)(void*)>;
TORCH_OPS_SHARED Allocation allocate_large(int64_t bytes);

// Uninitialised.
template <class T>
class LargeArray {
 public:
  LargeArray() = default;
  explicit LargeArray(int64_t size) : memory_(allocate_large(size * int64_t{sizeof(T)})) {}

  TORCH_OPS_INLINE T* get() const { return static_cast<T*>(memory_.get()); }
  TORCH_OPS_INLINE T& operator[](int64_t i) const { return get()[i]; }

 private:
  Allocation memory_{nullptr, nullptr};
};

}  // namespace torch_ops::cpu
