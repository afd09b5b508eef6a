#pragma once

#include <cuda_runtime_api.h>

#include <string>

namespace simulated_gpu {

// An error of one call. These return their status.
cudaError_t refuse(cudaError_t status, std::string reason);

// One that lasts.
void set_fault(cudaError_t status, std::string reason);
cudaError_t fault();

}  // namespace simulated_gpu
