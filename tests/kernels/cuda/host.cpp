// The CUDA kernels' surroundings on the host, and the controls that harness.py uses.
#include "tests/kernels/cuda/host.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <numeric>
#include <typeindex>
#include <vector>

#include "cuda/index/sort.h"
#include "cuda/runtime/stream.h"
#include "cuda/simd/divider.h"

namespace torch_ops::cuda {
namespace {

int64_t narrow_limit = INT32_MAX / 2;

std::map<std::type_index, int64_t>& launch_counts() {
  static std::map<std::type_index, int64_t> counts;
  return counts;
}

}  // namespace

int64_t& register_variant(const std::type_info& body) {
  return launch_counts()[body];
}

int64_t largest_narrow_index() {
  return narrow_limit;
}

void fill_bytes(void* target, int value, int64_t bytes) {
  std::memset(target, value, bytes);
}

Allocation allocate_scratch(int64_t bytes) {
  return {std::malloc(bytes), std::free};
}

int64_t read_range_check(const int64_t* first_bad) {
  return *first_bad;
}

// Like a radix sort, it sees only the low bits.
template <class Index>
void sort_pairs(Pairs<Index> unsorted, Pairs<Index> sorted, Index count, int key_bits) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  const uint64_t mask = (uint64_t{1} << key_bits) - 1;
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) {
    return (unsorted.keys[a] & mask) < (unsorted.keys[b] & mask);
  });
  for (Index i = 0; i < count; ++i) {
    sorted.keys[i] = unsorted.keys[order[i]];
    sorted.values[i] = unsorted.values[order[i]];
  }
}

template void sort_pairs(Pairs<int32_t>, Pairs<int32_t>, int32_t, int);
template void sort_pairs(Pairs<int64_t>, Pairs<int64_t>, int64_t, int);

#pragma GCC visibility push(default)

extern "C" void set_largest_narrow_index(int32_t limit) {
  narrow_limit = limit;
}

extern "C" int64_t divide(int64_t dividend, int64_t divisor, int bits) {
  if (bits == 64) return Divider<int64_t>(divisor).quotient(dividend);
  return Divider<int32_t>(divisor).quotient(static_cast<int32_t>(dividend));
}

extern "C" void for_each_variant(void (*visit)(const char* name, int64_t launches)) {
  for (const auto& [body, launches] : launch_counts()) {
    const Allocation name(abi::__cxa_demangle(body.name(), nullptr, nullptr, nullptr), std::free);
    visit(static_cast<const char*>(name.get()), launches);
  }
}

#pragma GCC visibility pop

}  // namespace torch_ops::cuda
