// The exact bytes that a call of a kernel may touch. They are tighter than its tensors' storage.
#pragma once

#include <functional>
#include <initializer_list>

#include "core/kernels.h"
#include "tests/ptx/ptx.h"

namespace tests {

struct Array {
  ptx::Role role;
  const char* name;
  const void* data;  // may be null
  int64_t bytes;
};

inline Array reads(const char* name, const void* data, int64_t bytes) {
  return {ptx::Role::input, name, data, bytes};
}

inline Array fills(const char* name, void* data, int64_t bytes) {
  return {ptx::Role::output, name, data, bytes};
}

// Lets `call` at these arrays, and checks that it fills what it should. Calls take turns.
void with_arrays(std::initializer_list<Array> arrays, const std::function<void()>& call);

// A test that expects an error of its own could swallow one of these.
extern int64_t faults_seen;

int64_t bytes_of(torch_ops::Element element);

// In elements, but for the offsets and indices.
int64_t offset_bytes(const torch_ops::PoolGeometry& geometry);
int64_t params_size(const torch_ops::GatherGeometry& geometry);  // from the first to the last
int64_t result_size(const torch_ops::GatherGeometry& geometry);
int64_t bins_size(const torch_ops::GatherGeometry& geometry);  // of a scatter's result
int64_t offset_bytes(const torch_ops::GatherGeometry& geometry);
int64_t index_bytes(const torch_ops::GatherGeometry& geometry);

}  // namespace tests
