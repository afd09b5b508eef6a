#include <algorithm>

#include "cuda/index/gather/picker.h"
#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/strides.h"
#include "cuda/simd/words.h"

namespace torch_ops::cuda {
namespace {

// Any geometry, a word to a thread.
template <class Word, class Index>
struct GatherStrided {
  Strides<Index> batch, outer, slice;
  Divider<Index> lookups;
  Indices<Index> indices;
  const Word* params;
  Word* result;
  Alarm alarm;

  TORCH_OPS_DEVICE void operator()(Index item) const {
    Index rest = item;
    const Index word = peel(rest, slice.count);
    const Index lookup = peel(rest, lookups);
    const Index table = peel(rest, outer.count);
    const Index entry = rest * lookups.divisor + lookup;
    const Index start = indices.locate(Pack<Index, 1>{entry})[0];
    if (start == IndexRule::kNowhere) {
      alarm.raise();
      if (alarm.asserter.is_on()) indices.assert_in_range(entry, alarm.asserter);
    }
    result[item] =
        start == IndexRule::kNowhere
            ? Word{}
            : params[batch.address(rest) + outer.address(table) + start + slice.address(word)];
  }
};

bool is_plain(const GatherGeometry& geometry) {
  return geometry.index.axes.rank == 1 && geometry.batch.rank <= 1 && geometry.outer.rank <= 1 &&
         geometry.slice.rank <= 1;
}

// One coordinate, and one stride each for the batch, the outer axes and the slice. With no loop
// between them, a thread can wait for all its indices at once, and then for all its words.
template <class Word>
struct GatherPlain {
  Divider<int32_t> outer, lookups, slice;
  int32_t batch_stride, outer_stride, index_stride, slice_stride;
  int32_t count;
  Picker picker;
  const Word* params;
  Word* result;

  TORCH_OPS_DEVICE void operator()(int32_t block) const {
    const int32_t first = block * kWords * kBlockThreads + this_thread();
    Pack<int32_t, kWords> entries, addresses;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      int32_t rest = lesser(first + i * kBlockThreads, count - 1);
      const int32_t word = peel(rest, slice);
      const int32_t lookup = peel(rest, lookups);
      const int32_t table = peel(rest, outer);
      entries[i] = rest * lookups.divisor + lookup;
      addresses[i] = rest * batch_stride + table * outer_stride + word * slice_stride;
    }
    picker.indices.add_columns(entries, addresses);
    Word words[kWords];
    picker.pick(picker.read(entries), words, [&](int i, int32_t position) {
      return read_only(params + (addresses[i] + position * index_stride));
    });
    store_words(words, first, count, result);
  }
};

// A block picks single words from a copy of its table in shared memory. In global memory, each of a
// warp's words could be in a cache line of its own, and the cache serves one line a cycle.
template <class Word>
struct GatherStaged {
  static constexpr int N = kPackSize<Word>;
  static constexpr int64_t kMostTableBytes = 32 << 10;

  Divider<int32_t> outer;
  int32_t batch_stride, outer_stride, table_words, lookups;
  Picker picker;
  const Word* params;
  Word* result;

  static bool fits(const GatherGeometry& geometry, const Word* params) {
    const StridedAxes& axis = geometry.index.axes;
    return geometry.slice.count() == 1 && geometry.index.columns == 1 && axis.strides[0] == 1 &&
           axis.sizes[0] * int64_t{sizeof(Word)} <= kMostTableBytes && is_aligned(params) &&
           (axis.sizes[0] | geometry.batch.strides[0] | geometry.outer.strides[0]) % N == 0;
  }

  // The tables fill the GPU, the lookups fill a block, and they would touch most sectors anyway.
  static bool pays(const GatherGeometry& geometry) {
    return geometry.tables() * kBlockThreads >= kResidentThreads &&
           geometry.lookups >= greatest(2 * kBlockThreads, geometry.index.axes.sizes[0] / N);
  }

  TORCH_OPS_DEVICE void operator()(int32_t block) const {
    int32_t entry = block;
    const int32_t within = peel(entry, outer);
    const Word* const table = params + (entry * batch_stride + within * outer_stride);
    Word* const copy = dynamic_shared<Word>();
#pragma unroll 4
    for (int32_t i = this_thread() * N; i < table_words; i += kBlockThreads * N) {
      store(copy + i, load<N>(table + i));
    }
    __syncthreads();
#pragma unroll 1
    for (int32_t first = this_thread(); first < lookups; first += kWords * kBlockThreads) {
      Pack<int32_t, kWords> entries;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        entries[i] = entry * lookups + lesser(first + i * kBlockThreads, lookups - 1);
      }
      Word words[kWords];
      picker.pick(picker.read(entries), words,
                  [&](int, int32_t position) { return copy[position]; });
      store_words(words, first, lookups, result + block * lookups);
    }
  }
};

// The address of the last element.
int64_t reach(const StridedAxes& axes) {
  int64_t sum = 0;
  for (int axis = 0; axis < axes.rank; ++axis) {
    sum += greatest(axes.sizes[axis] - 1, 0) * axes.strides[axis];
  }
  return sum;
}

template <class Word>
void gather_words(const GatherGeometry& geometry, const Word* params, const void* indices,
                  Word* result, Alarm alarm) {
  const StridedAxes &batch = geometry.batch, &outer = geometry.outer, &slice = geometry.slice;
  const IndexRule& rule = geometry.index;
  const int64_t lookups = geometry.lookups;
  const int64_t count = geometry.tables() * lookups * slice.count();
  const int64_t last = reach(batch) + reach(outer) + reach(rule.axes) + reach(slice) +
                       (rule.columns - 1) * rule.column_stride;
  const int64_t longest_axis = *std::ranges::max_element(rule.axes.sizes);
  const bool narrow = is_narrow(std::max({count, last, longest_axis}));

  const auto int32 = [](int64_t number) { return static_cast<int32_t>(number); };
  const auto picker = [&] { return Picker{{rule, indices}, alarm}; };

  if constexpr (sizeof(Word) <= 2) {
    using Staged = GatherStaged<Word>;
    if (narrow && is_plain(geometry) && Staged::fits(geometry, params) &&
        takes(Strategy::staged, Staged::pays(geometry))) {
      announce(Strategy::staged);
      return launch_blocks(geometry.tables(),
                           Staged{.outer = Divider<int32_t>(outer.count()),
                                  .batch_stride = int32(batch.strides[0]),
                                  .outer_stride = int32(outer.strides[0]),
                                  .table_words = int32(rule.axes.sizes[0]),
                                  .lookups = int32(lookups),
                                  .picker = picker(),
                                  .params = params,
                                  .result = result},
                           rule.axes.sizes[0] * int64_t{sizeof(Word)});
    }
  }
  if (narrow && is_plain(geometry) && takes(Strategy::plain)) {
    announce(Strategy::plain);
    return launch_blocks(ceil_div(count, kWords * kBlockThreads),
                         GatherPlain<Word>{.outer = Divider<int32_t>(outer.count()),
                                           .lookups = Divider<int32_t>(lookups),
                                           .slice = Divider<int32_t>(slice.count()),
                                           .batch_stride = int32(batch.strides[0]),
                                           .outer_stride = int32(outer.strides[0]),
                                           .index_stride = int32(rule.axes.strides[0]),
                                           .slice_stride = int32(slice.strides[0]),
                                           .count = int32(count),
                                           .picker = picker(),
                                           .params = params,
                                           .result = result});
  }
  announce(Strategy::strided);
  with_index(narrow, [&]<class Index>(Index) {
    launch(count, GatherStrided<Word, Index>{.batch = Strides<Index>(batch),
                                             .outer = Strides<Index>(outer),
                                             .slice = Strides<Index>(slice),
                                             .lookups = Divider<Index>(lookups),
                                             .indices = {rule, indices},
                                             .params = params,
                                             .result = result,
                                             .alarm = alarm});
  });
}

}  // namespace

bool gather(const GatherGeometry& geometry, int64_t element_bytes, const void* params,
            const void* indices, void* result, bool checks, std::string_view asserter) {
  GatherGeometry in_words = geometry;
  StridedAxes columns;
  columns.append(geometry.index.columns, geometry.index.column_stride);
  const int64_t word_bytes = widen(params, element_bytes, in_words.slice, in_words.batch,
                                   in_words.outer, in_words.index.axes, columns);
  in_words.index.column_stride = columns.strides[0];
  return with_alarm(checks && asserter.empty(), [&](Alarm alarm) {
    alarm.asserter = Asserter(asserter);
    with_word(word_bytes, [&]<class Word>(Word) {
      gather_words(in_words, static_cast<const Word*>(params), indices, static_cast<Word*>(result),
                   alarm);
    });
  });
}

}  // namespace torch_ops::cuda
