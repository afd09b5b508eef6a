#include "cpu/runtime/parallel.h"

#include <ATen/Parallel.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <exception>

namespace torch_ops::cpu {

// at::parallel_for is a header template that silently uses one thread unless its caller was built
// with PyTorch's own OpenMP runtime. torch_parallel_for is the same loop inside libtorch.
void run_in_parallel(int64_t count, int64_t grain, void (*run)(const void*, Range),
                     const void* body) {
  if (count <= grain) {
    if (count > 0) run(body, {0, count});
    return;
  }
  // The C interface would reduce an exception to an error code.
  std::atomic_flag failed;
  std::exception_ptr failure;
  auto guarded = [&](Range items) {
    try {
      run(body, items);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  };
  TORCH_CHECK(torch_parallel_for(
                  0, count, grain,
                  [](int64_t begin, int64_t end, void* erased) {
                    (*static_cast<decltype(guarded)*>(erased))({begin, end});
                  },
                  &guarded) == AOTI_TORCH_SUCCESS,
              "torch_ops: PyTorch's thread pool failed");
  if (failure) std::rethrow_exception(failure);
}

int64_t thread_count() {
  return at::get_num_threads();
}

}  // namespace torch_ops::cpu
