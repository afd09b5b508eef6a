#pragma once

#include "core/common.h"

namespace torch_ops {

// Some axes of a strided array, outermost first. Strides are in elements.
struct StridedAxes {
  static constexpr int kMaxRank = 16;

  int rank = 0;
  int64_t sizes[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};

  TORCH_OPS_INLINE int64_t count() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= sizes[axis];
    return product;
  }

  // Along which elements are evenly spaced.
  struct Innermost {
    int64_t size, stride;
  };
  TORCH_OPS_INLINE Innermost innermost() const {
    return rank == 0 ? Innermost{1, 0} : Innermost{sizes[rank - 1], strides[rank - 1]};
  }

  // How far from the first element the i-th in row-major order is.
  TORCH_OPS_INLINE int64_t address(int64_t i) const {
    int64_t sum = 0;
    for (int axis = rank - 1; axis > 0; --axis) {
      sum += i % sizes[axis] * strides[axis];
      i /= sizes[axis];
    }
    return sum + i * strides[0];
  }

  // Adds an innermost axis, merged with the one before it where the strides allow.
  TORCH_OPS_INLINE void append(int64_t size, int64_t stride) {
    if (size == 1) return;
    if (rank == 0 || strides[rank - 1] != size * stride) sizes[rank++] = 1;
    sizes[rank - 1] *= size;
    strides[rank - 1] = stride;
  }

  TORCH_OPS_INLINE bool is_contiguous() const {
    return rank == 0 || (rank == 1 && strides[0] == 1);
  }
};

// A dense array of *lookups*, each with one coordinate per axis in `axes`.
struct IndexRule {
  static constexpr int64_t kNowhere = -1;

  Element type = Element::int64;
  StridedAxes axes;
  bool wrap_negative = false;
  bool clamp = false;
  // Where each element has an index of its own, lookup n is in *column* n % columns, and its slice
  // is that many column strides further on. A lookup for every column makes a *row*.
  int64_t columns = 1;
  int64_t column_stride = 0;

  TORCH_OPS_INLINE int64_t bins() const { return axes.count() * columns; }

  // Whether a lookup is one int64, which is used as it is.
  TORCH_OPS_INLINE bool is_plain() const {
    return axes.rank == 1 && type == Element::int64 && !wrap_negative && !clamp;
  }

  // The position that `index` names on an axis of `size`, or kNowhere.
  TORCH_OPS_INLINE int64_t position(int64_t index, int64_t size) const {
    if (wrap_negative && index < 0) index += size;
    if (clamp) index = least(greatest(index, 0), size - 1);
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(size) ? index : kNowhere;
  }

  // The address of column 0's slice at coordinate(0), coordinate(1) and so on, or kNowhere.
  template <class Coordinate>
  TORCH_OPS_INLINE int64_t locate(const Coordinate& coordinate) const {
    int64_t address = 0;
    for (int axis = 0; axis < axes.rank; ++axis) {
      const int64_t along = position(coordinate(axis), axes.sizes[axis]);
      if (along == kNowhere) return kNowhere;
      address += along * axes.strides[axis];
    }
    return address;
  }

  // The same rule, but locating a slice gives its *bin*: its number in row-major order.
  TORCH_OPS_INLINE IndexRule in_bins() const {
    IndexRule rule = *this;
    rule.column_stride = 1;
    for (int64_t axis = axes.rank - 1, inner = columns; axis >= 0; --axis) {
      rule.axes.strides[axis] = inner;
      inner *= axes.sizes[axis];
    }
    return rule;
  }
};

// A list of `length` bag offsets, which must rise from 0 to the number of lookups.
struct OffsetRule {
  int64_t length, lookups;
  bool may_omit_ends = false;  // whether they may start later, and stop sooner

  TORCH_OPS_INLINE bool allows(const int64_t* list, int64_t place) const {
    const int64_t offset = list[place];
    const bool is_first = place == 0, is_last = place == length - 1;
    if (offset < (is_first ? 0 : list[place - 1]) || (is_last && offset > lookups)) return false;
    return may_omit_ends || ((!is_first || offset == 0) && (!is_last || offset == lookups));
  }
};

// result[b][o][i][...] = params[b][o][indices[b][i]][...], where params may have any strides and
// the result and the indices are dense. Each params[b][o] is a *table*. A scatter goes the other
// way, from *updates* like that result to dense tables.
struct GatherGeometry {
  static constexpr int64_t kNoBags = -1;

  StridedAxes batch;
  StridedAxes outer;
  IndexRule index;
  StridedAxes slice;
  int64_t lookups = 0;  // per batch entry
  // A *bag* is a run of lookups that share one slice of the result or of the updates. A batch entry
  // has this many. They are of one size, unless the kernel is given bag offsets.
  int64_t bags = kNoBags;
  // Whether the indices rise steadily, as a pool's do. Only speed depends on it.
  bool indices_rise = false;
  // A promise that no two lookups of a batch entry name the same slice.
  bool indices_are_distinct = false;
  // Whether the result's present values take part in its reduction. Only the CPU can do that: in
  // scatter_sum, scatter_last and multiply_in_order, in scatter_reduce of floats, int32 or
  // int64, and in gather_reduce without a mean or winners. A mean does not count them.
  bool starts_from_result = false;
  // Otherwise towards zero. Only the CPU's scatter_reduce takes a mean of int32 or int64.
  bool mean_rounds_down = false;
  // From one slice of the updates to the next, or 0 if they are dense. Only the CPU's scatter_sum
  // takes others, for one table.
  int64_t update_stride = 0;

  TORCH_OPS_INLINE int64_t tables() const { return batch.count() * outer.count(); }
  TORCH_OPS_INLINE int64_t rows() const { return lookups / index.columns; }
  // For each table, in the result or in the updates.
  TORCH_OPS_INLINE int64_t slices() const { return bags == kNoBags ? lookups : bags; }

  // A gather of `count` slices like these, by int64 indices, from dense tables of `size`.
  TORCH_OPS_INLINE GatherGeometry dense_gather(int64_t size, int64_t count) const {
    const int64_t width = slice.count();
    GatherGeometry gather{.index = {.axes = {.rank = 1, .sizes = {size}, .strides = {width}}},
                          .lookups = count};
    gather.batch.append(batch.count(), outer.count() * size * width);
    gather.outer.append(outer.count(), size * width);
    gather.slice.append(width, 1);
    return gather;
  }

  // What a scatter becomes once its lookups are grouped: a bag of the updates for each bin.
  TORCH_OPS_INLINE GatherGeometry as_bags_of_updates() const {
    GatherGeometry grouped = dense_gather(slices(), lookups);
    if (update_stride != 0) grouped.index.axes.strides[0] = update_stride;
    grouped.bags = index.bins();
    grouped.starts_from_result = starts_from_result;
    grouped.mean_rounds_down = mean_rounds_down;
    return grouped;
  }
};

// What a kernel makes of the slices of a bag, or of those that reach a bin.
enum class Statistic : uint8_t { sum, mean, max, min };

// Each bin has a total, which starts at 1, or at 0 if there are terms. Its lookups come in order.
// Each *meets* the total, and then makes it total * factor + term.
struct Products {
  const void* indices;
  const void* factors;  // shaped as a scatter's updates
  void* totals;         // on CUDA, null if only `met` is wanted
  // The rest is only for floats whose lookups record what they met.
  void* met = nullptr;          // shaped as the factors. A lookup that has no bin gets 0.
  const void* terms = nullptr;  // likewise
  bool is_reversed = false;
};

// For a partial product, whose infinity may be an overflow.
template <class V>
TORCH_OPS_INLINE V times_unless_zero(V factor, V product) {
  return factor == 0 ? factor : factor * product;
}

}  // namespace torch_ops
