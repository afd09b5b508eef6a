// Comes between the kernels and three functions of cuda/runtime/stream.h, by the linker's --wrap.
// Through them, controls.py lowers the limit of 32-bit indices, and plants mistakes.
#include "tools/simulated_gpu/library/surroundings.h"

#include <cuda_runtime_api.h>

#include "cuda/simd/divider.h"
#include "tools/simulated_gpu/library/arrays.h"

using namespace torch_ops;

namespace {

enum class Mistake { none, wrong_stream, wrong_device, wait };

Mistake planted = Mistake::none;
int64_t narrow_limit = 0;  // none

}  // namespace

// CMakeLists.txt gives the functions' mangled names.
#define TESTS_WRAP(Result, name, ...)                              \
  Result real_##name(__VA_ARGS__) asm("__real_" name##_SYMBOL);    \
  Result wrapped_##name(__VA_ARGS__) asm("__wrap_" name##_SYMBOL); \
  Result wrapped_##name(__VA_ARGS__)

TESTS_WRAP(int64_t, largest_narrow_index) {
  return narrow_limit != 0 ? narrow_limit : real_largest_narrow_index();
}

TESTS_WRAP(cudaStream_t, current_stream) {
  return planted == Mistake::wrong_stream ? nullptr : real_current_stream();
}

TESTS_WRAP(cuda::Allocation, allocate_scratch, int64_t bytes) {
  return simulated_gpu::as_scratch(real_allocate_scratch(bytes), bytes);
}

void simulated_gpu::make_planted_mistake() {
  if (planted == Mistake::wrong_device) cudaSetDevice(0);
  if (planted == Mistake::wait) cuda::wait_for_stream();
}

#pragma GCC visibility push(default)
extern "C" {

void plant(Mistake mistake) {
  planted = mistake;
}

void set_largest_narrow_index(int limit) {
  narrow_limit = limit;
}

int64_t divide(int64_t dividend, int64_t divisor, int bits) {
  if (bits == 17) return cuda::SmallDivider(divisor).quotient(static_cast<int32_t>(dividend));
  if (bits == 64) return cuda::Divider<int64_t>(divisor).quotient(dividend);
  return cuda::Divider<int32_t>(divisor).quotient(static_cast<int32_t>(dividend));
}
}
#pragma GCC visibility pop
