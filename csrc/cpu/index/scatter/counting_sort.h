#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu {

// A stable sort of `count` items by their digits, in chunks that threads share. Of a range of the
// items, for_each_digit(range, visit) calls visit(digit) for those that there are. place(range,
// next) does the same, and moves each item to the place that next(digit) returns.
//
// Returns where each digit's items start, and then where the last one's end. If the two passes
// disagree, because another thread is changing the indices, those are all 0.
template <class ForEachDigit, class Place>
std::vector<int64_t> counting_sort(int64_t count, int64_t digits, int64_t most_chunks,
                                   const ForEachDigit& for_each_digit, const Place& place) {
  constexpr int64_t kItemsPerThread = kElementsPerThread / 4, kLine = 8;
  const int64_t chunks =
      std::clamp<int64_t>(count / greatest(kItemsPerThread, digits), 1, most_chunks);
  const int64_t chunk_size = ceil_div(count, chunks), pitch = digits + kLine;
  std::vector<int64_t> cursors(chunks * pitch), ends(chunks * pitch), starts(digits + 1);
  const auto for_each_chunk = [&](const auto& body) {
    parallel_for(chunks, kElementsPerThread, [&](Range some) {
      for (int64_t chunk = some.begin; chunk < some.end; ++chunk)
        body(Range{0, chunk_size}.shifted(chunk * chunk_size).clipped(count),
             &cursors[chunk * pitch]);
    });
  };

  for_each_chunk([&](Range items, int64_t* counts) {
    for_each_digit(items, [=](int64_t digit) { ++counts[digit]; });
  });
  for (int64_t digit = 0, total = 0; digit < digits; starts[++digit] = total) {
    for (int64_t i = digit; i < chunks * pitch; i += pitch)
      ends[i] = total += std::exchange(cursors[i], total);
  }
  for_each_chunk([&](Range items, int64_t* next) {
    place(items, [=, last = count - 1](int64_t digit) { return least(next[digit]++, last); });
  });
  if (cursors != ends) std::ranges::fill(starts, 0);
  return starts;
}

}  // namespace torch_ops::cpu
