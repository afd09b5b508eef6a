// Stands in for a thread pool, and for the allocator.
#include "cpu/runtime/large_array.h"
#include "cpu/runtime/parallel.h"
#include "tests/kernels/random.h"

namespace torch_ops::cpu {

using tests::threads;

// Splits even small jobs, and takes the parts last to first, so that one which writes beyond its
// own spoils a finished one.
void run_in_parallel(int64_t count, int64_t, void (*run)(const void*, Range), const void* body) {
  for (int64_t thread = threads - 1; thread >= 0; --thread) {
    const Range part{count * thread / threads, count * (thread + 1) / threads};
    if (part.size() > 0) run(body, part);
  }
}

Allocation allocate_large(int64_t bytes) {
  return {operator new(bytes), [](void* freed) { operator delete(freed); }};
}

int64_t thread_count() {
  return threads;
}

}  // namespace torch_ops::cpu
