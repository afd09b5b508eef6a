#include <cub/device/device_radix_sort.cuh>

#include "cuda/index/sort.h"
#include "cuda/runtime/stream.h"

namespace torch_ops::cuda {

template <class Index>
void sort_pairs(Pairs<Index> unsorted, Pairs<Index> sorted, Index count, int key_bits) {
  size_t bytes = 0;
  const auto sort = [&](void* workspace) {
    check_status(cub::DeviceRadixSort::SortPairs(workspace, bytes, unsorted.keys, sorted.keys,
                                                 unsorted.values, sorted.values, count,
                                                 /*begin_bit=*/0, key_bits, current_stream()));
  };
  sort(nullptr);  // only sets `bytes`, and never to 0
  sort(allocate_scratch(static_cast<int64_t>(bytes)).get());
}

template void sort_pairs(Pairs<int32_t>, Pairs<int32_t>, int32_t, int);
template void sort_pairs(Pairs<int64_t>, Pairs<int64_t>, int64_t, int);

}  // namespace torch_ops::cuda
