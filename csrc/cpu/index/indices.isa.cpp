#include "cpu/index/indices.isa.h"

#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/elements.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// IndexRule::locate() for as many single coordinates as fill whole vectors. Returns how many.
template <class Index>
int64_t locate_vectors(const IndexRule& rule, const Index* indices, int64_t count,
                       int64_t* addresses) {
  using V = Vec<int64_t>;
  using Unsigned = Vec<uint64_t>;
  constexpr int N = kLanes<int64_t>;
  const int64_t size = rule.axes.sizes[0];
  const auto stride = static_cast<uint64_t>(rule.axes.strides[0]);
  const int64_t wrap = rule.wrap_negative ? size : 0;
  const bool clamp = rule.clamp;
  int64_t i = 0;
  for (; i + N <= count; i += N) {
    V index = load_as<V>(indices + i);
    index += (index < 0) & wrap;
    if (clamp) {
      index = index < 0 ? V{} : index;
      index = index >= size ? splat<V>(size - 1) : index;
    }
    const auto position = reinterpret<Unsigned>(index);
    static_assert(IndexRule::kNowhere == -1);
    store(addresses + i,
          reinterpret<V>(position * stride) | (position >= static_cast<uint64_t>(size)));
  }
  return i;
}

template <class Index>
int64_t first_out_of_range(const IndexRule& rule, const Index* indices, Range positions) {
  int axis = static_cast<int>(positions.begin % rule.axes.rank);
  for (int64_t i = positions.begin; i < positions.end; ++i) {
    if (rule.position(load<Index>(indices + i), rule.axes.sizes[axis]) == IndexRule::kNowhere)
      return i;
    if (++axis == rule.axes.rank) axis = 0;
  }
  return -1;
}

// Copies `positions`, and says whether they are all in range.
template <class Index>
bool copy_checked(const IndexRule& rule, const Index* indices, Index* copy, Range positions) {
  using V = Vec<Index>;
  constexpr int N = kLanes<Index>;
  if (rule.axes.rank > 1 || positions.size() < N) {
    std::memcpy(copy + positions.begin, indices + positions.begin,
                positions.size() * sizeof(Index));
    return first_out_of_range(rule, copy, positions) < 0;
  }
  const auto lower = [](V a, V b) TORCH_OPS_LAMBDA_INLINE { return a < b ? a : b; };
  const auto higher = [](V a, V b) TORCH_OPS_LAMBDA_INLINE { return a > b ? a : b; };
  V lowest = load<V>(indices + positions.begin);
  V highest = lowest;
  for (int64_t i = positions.begin; i < positions.end; i += N) {
    const int64_t at = least(i, positions.end - N);
    prefetch(indices + at, kStreamAhead);
    const V index = load<V>(indices + at);
    store(copy + at, index);
    lowest = lower(lowest, index);
    highest = higher(highest, index);
  }
  const int64_t size = rule.axes.sizes[0];
  return rule.position(fold_lanes(lowest, lower), size) != IndexRule::kNowhere &&
         rule.position(fold_lanes(highest, higher), size) != IndexRule::kNowhere;
}

}  // namespace

void locate_lookups(const IndexRule& rule, const void* indices, Range lookups, int64_t* addresses) {
  with_index_type(rule.type, [&]<class Index>(Index) {
    const int64_t rank = rule.axes.rank;
    const Index* first = static_cast<const Index*>(indices) + lookups.begin * rank;
    int64_t i = rank == 1 ? locate_vectors(rule, first, lookups.size(), addresses) : 0;
    for (; i < lookups.size(); ++i) {
      addresses[i] = rule.locate([&](int axis) { return load_once(first + i * rank + axis); });
    }
  });
}

int64_t check_indices(const IndexRule& rule, int64_t count, const void* indices, void* copy) {
  int64_t first_bad = -1;
  with_index_type(rule.type, [&]<class Index>(Index) {
    const auto* from = static_cast<const Index*>(indices);
    bool any_bad = false;
    parallel_for(count, 1, [&](Range positions) {
      if (!copy_checked(rule, from, static_cast<Index*>(copy), positions)) {
        __atomic_store_n(&any_bad, true, __ATOMIC_RELAXED);
      }
    });
    if (any_bad) first_bad = first_out_of_range(rule, static_cast<Index*>(copy), {0, count});
  });
  return first_bad;
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
