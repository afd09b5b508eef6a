// What the library says about the real CUDA runtime's errors. This needs no GPU.
#include <c10/util/Exception.h>
#include <cuda_runtime_api.h>

#include <iostream>

#include "cuda/runtime/stream.h"

int main() {
  for (const cudaError_t status : {cudaSuccess, cudaErrorInsufficientDriver,
                                   cudaErrorNoKernelImageForDevice, cudaErrorIllegalAddress}) {
    try {
      torch_ops::cuda::check_status(status);
    } catch (const c10::AcceleratorError& error) {
      std::cout << error.get_error_code() << ' ' << error.msg() << '\n';
    }
  }
}
