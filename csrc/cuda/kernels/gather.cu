#include "cuda/kernels/entry_points.h"
#include "cuda/kernels/indices.h"
#include "cuda/kernels/words.h"

namespace torch_ops::cuda {
namespace {

struct ResetCheck {
  int64_t* first_bad;

  TORCH_OPS_INLINE void operator()(int64_t) const { *first_bad = -1; }
};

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

template <class Word, class Index>
struct Gather {
  Strides<Index> batch, outer, slice;
  Divider<Index> outer_count, tuples, slice_count;
  Indices indices;
  Index count;
  const Word* params;
  Word* result;

  TORCH_OPS_INLINE void operator()(Index item) const {
    fill_pack(result, count, item, [&](Index rest) {
      const Index word = peel(rest, slice_count);
      const Index tuple = peel(rest, tuples);
      const Index row = peel(rest, outer_count);
      const int64_t start = indices.locate(rest * tuples.divisor + tuple);
      if (start == IndexRule::kNowhere) return Word{};
      return params[batch.offset(rest) + outer.offset(row) + static_cast<Index>(start) +
                    slice.offset(word)];
    });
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
  const auto& [batch, outer, rule, slice, tuples] = geometry;
  const int64_t count = batch.count() * outer.count() * tuples * slice.count();
  const int64_t last = reach(batch) + reach(outer) + reach(rule.axes) + reach(slice);
  with_index(greatest(count, last), [&]<class Index>(Index) {
    launch(ceil_div(count, kPackSize<Word>),
           Gather<Word, Index>{.batch = Strides<Index>(geometry.batch),
                               .outer = Strides<Index>(geometry.outer),
                               .slice = Strides<Index>(geometry.slice),
                               .outer_count = Divider<Index>(geometry.outer.count()),
                               .tuples = Divider<Index>(geometry.tuples),
                               .slice_count = Divider<Index>(geometry.slice.count()),
                               .indices = {geometry.index, indices},
                               .count = static_cast<Index>(count),
                               .params = params,
                               .result = result});
  });
}

template <class Coordinate>
int64_t check_coordinates(const IndexRule& rule, int64_t count, const void* indices, void* copy) {
  const Scratch<int64_t> first_bad(1);
  launch(1, ResetCheck{first_bad.get()});
  with_index(count, [&]<class Index>(Index) {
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
