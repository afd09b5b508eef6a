#include <limits>

#include "cuda/kernels/entry_points.h"
#include "cuda/kernels/pool.h"

namespace torch_ops::cuda {
namespace {

template <class T>
struct Max {
  using Real = float;
  using Value = Compute<T>;
  struct Total {
    Value value;
    int32_t offset;  // dropped by the compiler unless it is written
  };

  using Bounds = std::numeric_limits<Value>;
  static constexpr Value kLowest = Bounds::has_infinity ? -Bounds::infinity() : Bounds::lowest();

  TORCH_OPS_INLINE Total start(int32_t offset) const { return {kLowest, offset}; }

  // A tie keeps the earlier cell, which shows in the sign of a zero. A NaN is never replaced.
  TORCH_OPS_INLINE void add(Total& best, T cell, int32_t offset) const {
    const auto value = static_cast<Value>(cell);
    const bool keeps = value <= best.value || best.value != best.value;
    best.value = keeps ? best.value : value;
    best.offset = keeps ? best.offset : offset;
  }

  TORCH_OPS_INLINE T finish(Total best, Real) const { return static_cast<T>(best.value); }
};

template <class T>
struct ArgMax : Max<T> {
  Offsets<void> offsets;
};

}  // namespace

void max_pool(const PoolGeometry& geometry, Element element, const void* input, void* output,
              void* offsets) {
  with_element(element, [&]<class T>(T) {
    if (offsets == nullptr) return pool<T>(geometry, input, output, [](auto) { return Max<T>{}; });
    pool<T>(geometry, input, output, [&](auto) { return ArgMax<T>{{}, {geometry, offsets}}; });
  });
}

}  // namespace torch_ops::cuda
