#include <algorithm>

#include "cuda/index/indices.h"
#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/words.h"

namespace torch_ops::cuda {
namespace {

template <class Coordinate, class Index>
struct CheckIndices {
  IndexRule rule;
  Divider<Index> rank;
  const Coordinate* indices;
  Coordinate* copy;
  int64_t* first_bad;

  TORCH_OPS_INLINE void operator()(Index item) const {
    const Coordinate index = indices[item];
    copy[item] = index;
    Index tuple = item;
    const int64_t size = rule.axes.sizes[peel(tuple, rank)];
    if (rule.position(index, size) == IndexRule::kNowhere) keep_least(first_bad, item);
  }
};

// Any geometry, a word to a thread.
template <class Word, class Index>
struct GatherStrided {
  Strides<Index> batch, outer, slice;
  Divider<Index> tuples;
  Indices indices;
  const Word* params;
  Word* result;

  TORCH_OPS_INLINE void operator()(Index item) const {
    Index rest = item;
    const Index word = peel(rest, slice.count);
    const Index tuple = peel(rest, tuples);
    const Index row = peel(rest, outer.count);
    const int64_t start = indices.locate(rest * tuples.divisor + tuple);
    result[item] = start == IndexRule::kNowhere
                       ? Word{}
                       : params[batch.offset(rest) + outer.offset(row) + static_cast<Index>(start) +
                                slice.offset(word)];
  }
};

// One coordinate, and one stride each for the batch, the outer axes and the slice. With no loop
// between them, a thread can wait for all its indices at once, and then for all its words.
template <class Word>
struct GatherPlain {
  static constexpr int kWords = 4;  // a block apart

  Divider<int32_t> outer, tuples, slice;
  int32_t batch_stride, outer_stride, slice_stride;
  int32_t count;
  Indices indices;
  const Word* params;
  Word* result;

  static bool fits(const GatherGeometry& geometry) {
    return geometry.index.axes.rank == 1 && geometry.batch.rank <= 1 && geometry.outer.rank <= 1 &&
           geometry.slice.rank <= 1;
  }

  TORCH_OPS_INLINE void operator()(int32_t item) const {
    const int32_t first = item + (item & -kBlockThreads) * (kWords - 1);
    int32_t entries[kWords], offsets[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      int32_t rest = lesser(first + i * kBlockThreads, count - 1);
      const int32_t word = peel(rest, slice);
      const int32_t tuple = peel(rest, tuples);
      const int32_t row = peel(rest, outer);
      entries[i] = rest * tuples.divisor + tuple;
      offsets[i] = rest * batch_stride + row * outer_stride + word * slice_stride;
    }

    int64_t coordinates[kWords];
    indices.with_coordinates([&](const auto* all) {
#pragma unroll
      for (int i = 0; i < kWords; ++i) coordinates[i] = read_only(all + entries[i]);
    });

    const StridedAxes& axis = indices.rule.axes;
    Word words[kWords] = {};
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const auto along = static_cast<int32_t>(indices.rule.position(coordinates[i], axis.sizes[0]));
      if (along == IndexRule::kNowhere) continue;
      words[i] = read_only(params + (offsets[i] + along * static_cast<int32_t>(axis.strides[0])));
    }
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if (first + i * kBlockThreads < count) result[first + i * kBlockThreads] = words[i];
    }
  }
};

// The offset of the last element.
int64_t reach(const StridedAxes& axes) {
  int64_t sum = 0;
  for (int axis = 0; axis < axes.rank; ++axis) {
    sum += greatest(axes.sizes[axis] - 1, 0) * axes.strides[axis];
  }
  return sum;
}

template <class Word>
void gather_words(const GatherGeometry& geometry, const Word* params, const void* indices,
                  Word* result) {
  const StridedAxes &batch = geometry.batch, &outer = geometry.outer, &slice = geometry.slice;
  const IndexRule& rule = geometry.index;
  const int64_t tuples = geometry.tuples;
  const int64_t count = batch.count() * outer.count() * tuples * slice.count();
  const int64_t last = reach(batch) + reach(outer) + reach(rule.axes) + reach(slice);
  const bool narrow = is_narrow(std::max({count, last, rule.axes.sizes[0]}));

  using Plain = GatherPlain<Word>;
  if (narrow && Plain::fits(geometry)) {
    return launch(ceil_div(count, Plain::kWords * kBlockThreads) * kBlockThreads,
                  Plain{.outer = Divider<int32_t>(outer.count()),
                        .tuples = Divider<int32_t>(tuples),
                        .slice = Divider<int32_t>(slice.count()),
                        .batch_stride = static_cast<int32_t>(batch.strides[0]),
                        .outer_stride = static_cast<int32_t>(outer.strides[0]),
                        .slice_stride = static_cast<int32_t>(slice.strides[0]),
                        .count = static_cast<int32_t>(count),
                        .indices = {rule, indices},
                        .params = params,
                        .result = result});
  }
  with_index(narrow, [&]<class Index>(Index) {
    launch(count, GatherStrided<Word, Index>{.batch = Strides<Index>(batch),
                                             .outer = Strides<Index>(outer),
                                             .slice = Strides<Index>(slice),
                                             .tuples = Divider<Index>(tuples),
                                             .indices = {rule, indices},
                                             .params = params,
                                             .result = result});
  });
}

template <class Coordinate>
int64_t check_coordinates(const IndexRule& rule, int64_t count, const void* indices, void* copy) {
  const Scratch<int64_t> first_bad(1);
  fill_bytes(first_bad.get(), -1, sizeof(int64_t));
  with_index(is_narrow(count), [&]<class Index>(Index) {
    launch(count, CheckIndices<Coordinate, Index>{rule, Divider<Index>(rule.axes.rank),
                                                  static_cast<const Coordinate*>(indices),
                                                  static_cast<Coordinate*>(copy), first_bad.get()});
  });
  return read_range_check(first_bad.get());
}

}  // namespace

int64_t check_indices(const IndexRule& rule, int64_t count, const void* indices, void* copy) {
  if (rule.type == Element::int16) return check_coordinates<int16_t>(rule, count, indices, copy);
  if (rule.type == Element::int32) return check_coordinates<int32_t>(rule, count, indices, copy);
  return check_coordinates<int64_t>(rule, count, indices, copy);
}

void gather(const GatherGeometry& in_elements, int64_t element_bytes, const void* params,
            const void* indices, void* result) {
  GatherGeometry geometry = in_elements;
  const int64_t word_bytes = widen(params, element_bytes, geometry.slice, geometry.batch,
                                   geometry.outer, geometry.index.axes);
  with_word(word_bytes, [&]<class Word>(Word) {
    gather_words(geometry, static_cast<const Word*>(params), indices, static_cast<Word*>(result));
  });
}

}  // namespace torch_ops::cuda
