// The kernels' stream and memory, from PyTorch. The operators have already made the tensors' device
// the current one. This uses nothing of c10_cuda, so it also loads beside a CPU-only PyTorch.
#include "cuda/runtime/stream.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/VirtualGuardImpl.h>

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

Allocation allocate_scratch(int64_t bytes) {
  c10::Allocator& allocator = *at::detail::getCUDAHooks().getCUDADeviceAllocator();
  return {allocator.raw_allocate(bytes), allocator.raw_deleter()};
}

}  // namespace torch_ops::cuda
