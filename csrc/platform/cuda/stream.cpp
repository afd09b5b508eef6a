// The kernels' stream, memory and errors, from PyTorch. The operators have already made the
// tensors' device the current one. This uses nothing of c10_cuda, so it also loads beside a
// CPU-only PyTorch.
#include "cuda/runtime/stream.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "platform/cuda/errors.h"

namespace torch_ops::cuda {
namespace {

c10::Stream pytorch_stream() {
  const c10::impl::VirtualGuardImpl gpus(c10::kCUDA);
  return gpus.getStream(gpus.getDevice());
}

}  // namespace

CUstream_st* current_stream() {
  return static_cast<CUstream_st*>(pytorch_stream().native_handle());
}

// Through PyTorch, so that torch.cuda.set_sync_debug_mode sees it.
void wait_for_stream() {
  pytorch_stream().synchronize();
}

void raise_error(int status, const std::string& message) {
  throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, status, message);
}

Allocation allocate_scratch(int64_t bytes) {
  c10::Allocator& allocator = *at::detail::getCUDAHooks().getCUDADeviceAllocator();
  return {allocator.raw_allocate(bytes), allocator.raw_deleter()};
}

}  // namespace torch_ops::cuda
