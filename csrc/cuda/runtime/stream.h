// What the kernels need from their surroundings. In the library, platform/cuda supplies it from
// PyTorch and the CUDA runtime. Everything is ordered on the current stream.
#pragma once

#include <memory>

#include "core/common.h"

struct CUstream_st;

namespace torch_ops::cuda {

// It leaves room for a thread to step past the end of its work. It is not a constant, so that the
// tests can reach with small tensors what lies beyond it.
int64_t largest_narrow_index();

TORCH_OPS_SHARED CUstream_st* current_stream();
TORCH_OPS_SHARED void wait_for_stream();

// Throws unless `status` is cudaSuccess.
void check_status(int status);

// Uninitialised and 16-byte aligned. It may be released as soon as its last reader is launched.
using Allocation = std::unique_ptr<void, void (*)(void*)>;
TORCH_OPS_SHARED Allocation allocate_scratch(int64_t bytes);

template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : memory_(allocate_scratch(count * int64_t{sizeof(T)})) {}
  T* get() const { return static_cast<T*>(memory_.get()); }

 private:
  Allocation memory_;
};

void fill_bytes(void* target, int value, int64_t bytes);

// The only way in which a kernel waits for the stream.
int64_t read_range_check(const int64_t* first_bad);

}  // namespace torch_ops::cuda
