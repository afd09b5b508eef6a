#pragma once

#include <cuda_runtime_api.h>

namespace simulated_gpu {

// The null stream is the current device's own.
int device_of_stream(cudaStream_t stream);

void hold(cudaStream_t stream);

}  // namespace simulated_gpu
