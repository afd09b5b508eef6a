#include "cpu/index/indices.isa.h"

#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/elements.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// Locates runs of lookups. It holds copies of what it needs, so that those stay in registers.
template <class Index>
class Locator {
  using V = Vec<int64_t>;
  using Unsigned = Vec<uint64_t>;
  static constexpr int N = kLanes<int64_t>;

 public:
  TORCH_OPS_INLINE explicit Locator(const IndexRule& rule)
      : rule_(rule),
        size_(rule.axes.sizes[0]),
        stride_(rule.axes.strides[0]),
        column_stride_(rule.column_stride),
        row_stride_(rule.columns * rule.column_stride),
        step_(N % rule.columns * rule.column_stride),
        first_columns_(lane_numbers<V>()) {
    if (rule.columns < N) first_columns_ = rule.columns == 1 ? V{} : first_columns_ % rule.columns;
    first_columns_ *= column_stride_;
  }

  // The first is in `column`. `ahead` is how far beyond each index to prefetch, in bytes.
  TORCH_OPS_INLINE void run(const Index* indices, int64_t count, int64_t column, int64_t ahead,
                            int64_t* addresses) {
    const int64_t rank = rule_.axes.rank;
    const int64_t wrap = rule_.wrap_negative ? size_ : 0;
    const bool adjusts = rule_.wrap_negative || rule_.clamp, clamps = rule_.clamp;
    V columns = first_columns_ + column * column_stride_;
    int64_t i = 0;
    for (; rank == 1 && i + N <= count; i += N) {
      prefetch(indices + i, ahead);
      V index = load_as<V>(indices + i);
      if (adjusts) [[unlikely]] {
        index += (index < 0) & wrap;
        if (clamps) index = index < 0 ? V{} : index;
        if (clamps) index = index >= size_ ? splat<V>(size_ - 1) : index;
      }
      columns -= (columns >= row_stride_) & row_stride_;
      const auto position = reinterpret<Unsigned>(index);
      const V address = reinterpret<V>(position * stride_ + reinterpret<Unsigned>(columns));
      static_assert(IndexRule::kNowhere == -1);
      const V is_outside = position >= static_cast<uint64_t>(size_);
      store(addresses + i, address | is_outside);
      misses_ |= is_outside;
      columns += step_;
    }
    if (i == count) return;
    int64_t along = (column + i) % rule_.columns;
    for (; i < count; ++i) {
      const int64_t start =
          rule_.locate([&](int axis) { return load_once(indices + i * rank + axis); });
      addresses[i] = start == IndexRule::kNowhere ? start : start + along * column_stride_;
      missed_ |= start == IndexRule::kNowhere;
      if (++along == rule_.columns) along = 0;
    }
  }

  TORCH_OPS_INLINE bool found_all() const {
    return !missed_ &&
           fold_lanes(misses_, [](V a, V b) TORCH_OPS_LAMBDA_INLINE { return a | b; }) == 0;
  }

 private:
  const IndexRule& rule_;
  int64_t size_;
  uint64_t stride_;
  int64_t column_stride_, row_stride_, step_;
  V first_columns_, misses_{};
  bool missed_ = false;
};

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

bool locate_lookups(const IndexRule& rule, const void* indices, Range lookups, int64_t* addresses) {
  bool found_all = false;
  with_index_type(rule.type, [&]<class Index>(Index) {
    Locator<Index> locator(rule);
    locator.run(static_cast<const Index*>(indices) + lookups.begin * rule.axes.rank, lookups.size(),
                lookups.begin % rule.columns, kStreamAhead, addresses);
    found_all = locator.found_all();
  });
  return found_all;
}

void locate_stripe(const IndexRule& rule, const void* indices, Range rows, Range columns,
                   int64_t* addresses) {
  with_index_type(rule.type, [&]<class Index>(Index) {
    Locator<Index> locator(rule);
    const int64_t ahead = rows.size() * rule.columns * int64_t{sizeof(Index)};
    for (int64_t row = rows.begin; row < rows.end; ++row, addresses += columns.size()) {
      const int64_t first = (row * rule.columns + columns.begin) * rule.axes.rank;
      locator.run(static_cast<const Index*>(indices) + first, columns.size(), 0, ahead, addresses);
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
