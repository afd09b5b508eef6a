// The kernels' surroundings, from PyTorch. The operators have already made the tensors' device the
// current one.
#include "cuda/runtime/stream.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAStream.h>

namespace torch_ops::cuda {

int64_t largest_narrow_index() {
  return INT32_MAX / 2;
}

CUstream_st* current_stream() {
  return c10::cuda::getCurrentCUDAStream().stream();
}

void check_status(int status) {
  TORCH_CHECK(status != cudaErrorNoKernelImageForDevice,
              "torch_ops was not built for this GPU. Rebuild it with the GPU visible, or with its "
              "compute capability in TORCH_CUDA_ARCH_LIST.");
  C10_CUDA_CHECK(static_cast<cudaError_t>(status));
}

Allocation allocate_scratch(int64_t bytes) {
  namespace allocator = c10::cuda::CUDACachingAllocator;
  return {allocator::raw_alloc(bytes), allocator::raw_delete};
}

void fill_bytes(void* target, int value, int64_t bytes) {
  check_status(cudaMemsetAsync(target, value, bytes, current_stream()));
}

int64_t read_range_check(const int64_t* first_bad) {
  TORCH_CHECK(c10::cuda::currentStreamCaptureStatusMayInitCtx() == c10::cuda::CaptureStatus::None,
              "torch_ops: checking the range of indices waits for the stream, so it cannot be "
              "captured in a CUDA graph. Use torch.compile(mode=\"reduce-overhead\"), or give "
              "a gather or a scatter out_of_range=\"zero\" or \"clamp\" instead of \"error\".");
  int64_t position = 0;
  c10::cuda::memcpy_and_sync(&position, first_bad, sizeof(position), cudaMemcpyDeviceToHost,
                             current_stream());
  return position;
}

}  // namespace torch_ops::cuda
