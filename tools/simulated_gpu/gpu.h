// Two simulated GPUs, whose memory is the host's. runtime/ answers to the CUDA runtime's interface,
// and runs kernels on the PTX interpreter. This is what it offers beyond that interface.
//
// Work runs as soon as it is enqueued, with two exceptions. A capturing stream adds it to its
// graph. A stream that torch.cuda._sleep() has reached *holds* it until something waits for that
// stream, so work that strays to another stream runs too early.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "tools/ptx/ptx.h"

#pragma GCC visibility push(default)
namespace simulated_gpu {

// Work that throws leaves a *fault*. As on a GPU, that fails every later call, and no work runs.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
bool defers_work(cudaStream_t stream);

// Returns the fault's message, or nothing. Unlike a GPU, this one then works again.
std::string take_fault();

std::optional<int> device_of(const void* memory);

// Of the launches since the last call, while ptx::settings.counts was set.
std::vector<ptx::Counts> take_counts();

// How often each kernel that has PTX has been launched, by its mangled name.
const std::map<std::string, int64_t>& launches();

}  // namespace simulated_gpu
#pragma GCC visibility pop
