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
        step_(rule.columns == 1 ? 0 : N % rule.columns * rule.column_stride),
        first_columns_(lane_numbers<V>()) {
    if (rule.columns < N) first_columns_ = rule.columns == 1 ? V{} : first_columns_ % rule.columns;
    first_columns_ *= column_stride_;
  }

  // The first is in `column`.
  TORCH_OPS_INLINE void run(const Index* indices, int64_t count, int64_t column,
                            int64_t* addresses) {
    const int64_t rank = rule_.axes.rank;
    const auto wrapped = [&](V at) TORCH_OPS_LAMBDA_INLINE {
      return at >= row_stride_ ? at - row_stride_ : at;
    };
    V columns = wrapped(first_columns_ + column * column_stride_);
    int64_t i = 0;
    // Adds to the addresses what a vector of indices says of one axis.
    const auto add = [wraps = rule_.wrap_negative, clamps = rule_.clamp](
                         V index, int64_t size, uint64_t stride, Unsigned& address, V& is_outside)
                         TORCH_OPS_LAMBDA_INLINE {
                           if (wraps || clamps) [[unlikely]] {
                             if (wraps) index += (index < 0) & size;
                             if (clamps) index = index < 0 ? V{} : index;
                             if (clamps) index = index >= size ? splat<V>(size - 1) : index;
                           }
                           const auto position = reinterpret<Unsigned>(index);
                           address += position * stride;
                           is_outside |= position >= static_cast<uint64_t>(size);
                         };
    V misses{};
    const auto sweep = [&](const auto& add_all) TORCH_OPS_LAMBDA_INLINE {
      for (; i + N <= count; i += N) {
        auto address = reinterpret<Unsigned>(columns);
        V is_outside{};
        add_all(address, is_outside);
        static_assert(IndexRule::kNowhere == -1);
        store(addresses + i, reinterpret<V>(address) | is_outside);
        misses |= is_outside;
        if (step_ != 0) columns = wrapped(columns + step_);  // on which the next vector waits
      }
    };
    // In one loop, the tuples' addresses would take the registers.
    if (rank == 1) {
      sweep([&](Unsigned& address, V& is_outside) TORCH_OPS_LAMBDA_INLINE {
        prefetch(indices + i, kStreamAhead);
        add(convert<int64_t>(load_once<N>(indices + i)), size_, stride_, address, is_outside);
      });
    } else {
      sweep([&](Unsigned& address, V& is_outside) TORCH_OPS_LAMBDA_INLINE {
        for (int axis = 0; axis < rank; ++axis) {
          prefetch(indices + i * rank + axis * N, kStreamAhead);
          V index{};
          TORCH_OPS_UNROLL for (int lane = 0; lane < N; ++lane) {
            index[lane] = load_once(indices + (i + lane) * rank + axis);
          }
          add(index, rule_.axes.sizes[axis], rule_.axes.strides[axis], address, is_outside);
        }
      });
    }
    misses_ |= misses;
    if (i == count) return;
    int64_t along = rule_.columns == 1 ? 0 : (column + i) % rule_.columns;
    for (; i < count; ++i) {
      const int64_t start =
          rule_.locate([&](int axis) { return load_once(indices + i * rank + axis); });
      addresses[i] = start == IndexRule::kNowhere ? start : start + along * column_stride_;
      missed_ |= start == IndexRule::kNowhere;
      if (++along == rule_.columns) along = 0;
    }
  }

  TORCH_OPS_INLINE bool found_all() const { return !missed_ && !is_any_set(misses_); }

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

// Copies `positions`, unless `copy` is null, and says whether they are all in range.
template <class Index>
bool copy_checked(const IndexRule& rule, const Index* indices, Index* copy, Range positions) {
  using V = Vec<int64_t>;
  using Unsigned = Vec<uint64_t>;
  constexpr int N = kWidth<V>;
  // The sizes that a vector of coordinates is held to, from any axis on.
  const int64_t rank = rule.axes.rank, axis_step = N % rank;
  int64_t sizes[StridedAxes::kMaxRank + N];
  for (int i = 0, axis = 0; i < rank + N; ++i, axis = axis + 1 < rank ? axis + 1 : 0)
    sizes[i] = rule.axes.sizes[axis];
  const uint64_t wraps = rule.wrap_negative ? ~uint64_t{0} : 0;

  V misses{};
  int64_t i = positions.begin;
  for (int64_t axis = i % rank; i + N <= positions.end; i += N) {
    prefetch(indices + i, kStreamAhead);
    const auto index = load_once<N>(indices + i);
    if (copy != nullptr) store(copy + i, index);
    const auto size = load<Unsigned>(sizes + axis), below = size & wraps;
    misses |= reinterpret<Unsigned>(convert<int64_t>(index)) + below >= size + below;
    axis += axis_step - (axis + axis_step < rank ? 0 : rank);
  }
  if (copy != nullptr) std::memcpy(copy + i, indices + i, (positions.end - i) * sizeof(Index));
  return !is_any_set(misses) &&
         first_out_of_range(rule, copy != nullptr ? copy : indices, {i, positions.end}) < 0;
}

}  // namespace

bool locate_lookups(const IndexRule& rule, const void* indices, Range lookups, int64_t* addresses) {
  bool found_all = false;
  with_index_type(rule.type, [&]<class Index>(Index) {
    Locator<Index> locator(rule);
    locator.run(static_cast<const Index*>(indices) + lookups.begin * rule.axes.rank, lookups.size(),
                rule.columns == 1 ? 0 : lookups.begin % rule.columns, addresses);
    found_all = locator.found_all();
  });
  return found_all;
}

bool Listing::locate(const IndexRule& rule, Range lookups, int64_t* addresses) const {
  if (order == nullptr) return locate_lookups(rule, indices, lookups, addresses);
  constexpr int N = kLanes<int64_t>;
  const Listing own = *this;
  int64_t i = 0;
  if (indices == nullptr) {
    const int64_t* const words = order + lookups.begin;
    for (; i + N <= lookups.size(); i += N) {
      prefetch(words + i, kStreamAhead);
      store(addresses + i, load<Vec<int64_t>>(words + i) >> 32);
    }
    for (; i < lookups.size(); ++i) addresses[i] = words[i] >> 32;
  } else {
    with_index_type(rule.type, [&]<class Index>(Index) {
      for (; i < lookups.size(); ++i)
        addresses[i] =
            load_once(static_cast<const Index*>(own.indices) + own.number(lookups.begin + i));
    });
  }
  Locator<int64_t> locator(rule);
  locator.run(addresses, lookups.size(), /*column=*/0, addresses);
  return locator.found_all();
}

void Listing::label(const IndexRule& rule, Range lookups, int64_t* labels) const {
  if (period == 0) {
    locate(rule.in_bins(), lookups, labels);
    return;
  }
  for (int64_t i = 0; i < lookups.size(); ++i) {
    const int64_t own = number(lookups.begin + i);
    labels[i] = own < period ? own : own % period;
  }
}

int64_t check_indices(const IndexRule& rule, int64_t count, const void* indices, void* copy,
                      std::string_view) {
  int64_t first_bad = -1;
  with_index_type(rule.type, [&]<class Index>(Index) {
    const auto* from = static_cast<const Index*>(indices);
    bool any_bad = false;
    parallel_for(count, 1, [&](Range positions) {
      if (!copy_checked(rule, from, static_cast<Index*>(copy), positions)) {
        __atomic_store_n(&any_bad, true, __ATOMIC_RELAXED);
      }
    });
    if (copy != nullptr) from = static_cast<Index*>(copy);
    if (any_bad) first_bad = first_out_of_range(rule, from, {0, count});
  });
  return first_bad;
}

int64_t check_offsets(const OffsetRule& rule, int64_t lists, const int64_t* bag_offsets,
                      std::string_view) {
  constexpr int N = kLanes<int64_t>;
  for (int64_t first = 0; first < lists * rule.length; first += rule.length) {
    const int64_t* const list = bag_offsets + first;
    Vec<int64_t> falls{};
    int64_t next = 1;
    for (; next + N < rule.length; next += N)
      falls |= load<Vec<int64_t>>(list + next) < load<Vec<int64_t>>(list + next - 1);
    const bool starts_well = rule.allows(list, 0) && !is_any_set(falls);
    for (int64_t place = starts_well ? next : 0; place < rule.length; ++place) {
      if (!rule.allows(list, place)) return first + place;
    }
  }
  return -1;
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
