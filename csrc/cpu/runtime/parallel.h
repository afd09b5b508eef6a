// PyTorch's thread pool, for kernels that include none of its headers.
#pragma once

#include "core/common.h"

namespace torch_ops::cpu {

// Less work than this, in elements, is not worth waking another thread for.
inline constexpr int64_t kElementsPerThread = 32768;

TORCH_OPS_SHARED void run_in_parallel(int64_t count, int64_t grain,
                                      void (*run)(const void* body, Range), const void* body);

// Calls `body` once per thread, on disjoint ranges that cover [0, count).
template <class Body>
TORCH_OPS_INLINE void parallel_for(int64_t count, int64_t elements_per_item, const Body& body) {
  run_in_parallel(
      count, ceil_div(kElementsPerThread, greatest(elements_per_item, 1)),
      [](const void* erased, Range items) { (*static_cast<const Body*>(erased))(items); }, &body);
}

TORCH_OPS_SHARED int64_t thread_count();

TORCH_OPS_INLINE void fill_in_parallel(void* target, int byte, int64_t bytes) {
  parallel_for(bytes / 4 + 1, 1, [=](Range words) TORCH_OPS_LAMBDA_INLINE {
    const Range own = Range{4 * words.begin, 4 * words.end}.clipped(bytes);
    __builtin_memset(static_cast<char*>(target) + own.begin, byte, own.size());
  });
}

}  // namespace torch_ops::cpu
