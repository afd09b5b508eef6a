// A scatter-add with no atomics, in an order that depends only on the indices:
//
//  1. The tuples of all batch entries are sorted, stably, by the row that they name. That leaves
//     together those with one *key*, which is a batch entry and a row, and they are its *run*.
//  2. A tree of partial sums grows over the sorted tuples. Level 0 is the gradient itself, and a
//     node of each further level is the sum of kFanIn nodes below. Only nodes within one run are
//     computed.
//  3. Each element of the result adds up the few nodes that tile its run: fewer than 2 * kFanIn a
//     level, however often an index repeats.
#include <bit>

#include "cuda/index/indices.h"
#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/divider.h"
#include "cuda/simd/elements.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {
namespace {

constexpr int kFanIn = 16;

// Unsigned, so that integer sums wrap.
using IntegerSum = uint64_t;

// The gradient is [batch][outer][tuples][slice], and the result [batch][outer][rows][slice].
struct Extents {
  int64_t batch, outer, tuples, rows, slice;
  bool grad_repeats;  // then it has no axis of tuples

  int64_t entries() const { return batch * tuples; }
  int64_t keys() const { return batch * rows; }
};

// The only reader of the indices, so another thread that changes them cannot confuse the later
// steps.
template <class Index>
struct ListRows {
  Indices indices;  // with strides in rows
  Index nowhere;    // sorts after every real row
  Pairs<Index> pairs;

  TORCH_OPS_INLINE void operator()(Index entry) const {
    const auto row = static_cast<Index>(indices.locate(entry));
    pairs.keys[entry] = row == IndexRule::kNowhere ? nowhere : row;
    pairs.values[entry] = entry;
  }
};

template <class Index>
struct SortedEntries {
  static constexpr Index kNoKey = -1;

  const Index* rows;
  const Index* entries;
  Index count, row_count;
  Divider<Index> tuples;

  TORCH_OPS_INLINE Index entry(Index place) const { return read_only(entries + place); }

  TORCH_OPS_INLINE Index key(Index place) const {
    const Index row = read_only(rows + place);
    return row == row_count ? kNoKey : tuples.quotient(entry(place)) * row_count + row;
  }
};

// Where a key's run begins and ends.
template <class Index>
using Run = Pack<Index, 2>;

template <class Index>
struct MarkRuns {
  SortedEntries<Index> sorted;
  Run<Index>* runs;  // all empty so far

  TORCH_OPS_INLINE void operator()(Index place) const {
    const Index key = sorted.key(place);
    const Index before = sorted.key(greater(place - 1, 0));
    const Index after = sorted.key(lesser(place + 1, sorted.count - 1));
    if (key == sorted.kNoKey) return;
    if (before != key) runs[key][0] = place;
    if (after != key || place + 1 == sorted.count) runs[key][1] = place + 1;
  }
};

// Step 1.
template <class Index>
struct Runs {
  Scratch<Index> rows, entries;
  Scratch<Run<Index>> of_keys;
  SortedEntries<Index> sorted;

  Runs(const Extents& extents, const Indices& indices)
      : rows(extents.entries()),
        entries(extents.entries()),
        of_keys(extents.keys()),
        sorted{rows.get(), entries.get(), static_cast<Index>(extents.entries()),
               static_cast<Index>(extents.rows), Divider<Index>(greatest(extents.tuples, 1))} {
    fill_bytes(of_keys.get(), 0, extents.keys() * int64_t{sizeof(Run<Index>)});
    if (sorted.count == 0) return;
    const Scratch<Index> unsorted_rows(sorted.count), unsorted_entries(sorted.count);
    const Pairs<Index> unsorted{unsorted_rows.get(), unsorted_entries.get()};
    launch(sorted.count, ListRows<Index>{indices, sorted.row_count, unsorted});
    const auto key_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(extents.rows)));
    sort_pairs(unsorted, {rows.get(), entries.get()}, sorted.count, key_bits);
    launch(sorted.count, MarkRuns<Index>{sorted, of_keys.get()});
  }
};

// Where one level's nodes are among those of all levels above 0.
template <class Index>
struct Level {
  Index count;
  Index first = 0;
  Index entries_per_node = 1;

  TORCH_OPS_INLINE bool is_leaves() const { return entries_per_node == 1; }
  TORCH_OPS_INLINE Level above() const {
    return {count / kFanIn, is_leaves() ? 0 : first + count, entries_per_node * kFanIn};
  }
};

// A thread works on N neighbouring elements of a slice.
template <class T, int N, class Index>
struct SumTree {
  using Sum = Pack<Compute<T>, N>;

  struct Column {
    Index batch, outer, element;
  };

  Divider<Index> outer, rows, slice;
  SortedEntries<Index> sorted;
  Index tuple_step;  // in rows of the gradient
  const T* grad;
  Compute<T>* nodes;  // [node][outer][slice]

  TORCH_OPS_INLINE Compute<T>* node_at(Index node, const Column& column) const {
    return nodes + (node * outer.divisor + column.outer) * slice.divisor + column.element;
  }

  // Adds nodes [begin, end) of a level, with several loads in flight.
  template <int kInFlight>
  TORCH_OPS_INLINE void add(Sum& sum, const Level<Index>& level, Index begin, Index end,
                            const Column& column) const {
    if (!level.is_leaves()) {
      return add_terms<kInFlight>(sum, begin, end,
                                  [&](Index node) { return node_at(level.first + node, column); });
    }
    const Index tuples = sorted.tuples.divisor;
    const Index block = column.batch * outer.divisor + column.outer;
    // Entries are numbered through the whole batch.
    const Index first_row = tuple_step == 0 ? block : (block - column.batch) * tuples;
    add_terms<kInFlight>(sum, begin, end, [&](Index place) {
      return grad +
             ((first_row + sorted.entry(place) * tuple_step) * slice.divisor + column.element);
    });
  }

 private:
  template <int kInFlight, class Locate>
  TORCH_OPS_INLINE static void add_terms(Sum& sum, Index begin, Index end, const Locate& locate) {
    Sum part{};  // keeps the chain of additions short
#pragma unroll 1
    for (; begin < end; begin += kInFlight) {
      decltype(locate(begin)) places[kInFlight];
      decltype(load<N>(places[0])) terms[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) places[i] = locate(lesser(begin + i, end - 1));
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) terms[i] = load<N>(places[i]);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
        for (int slot = 0; slot < N; ++slot) {
          part[slot] += begin + i < end ? static_cast<Compute<T>>(terms[i][slot]) : 0;
        }
      }
    }
    sum += part;
  }
};

// Step 2, for the level above `below`.
template <class T, int N, class Index>
struct SumLevel {
  SumTree<T, N, Index> tree;
  Level<Index> below;

  TORCH_OPS_INLINE void operator()(Index item) const {
    Index node = item * N;
    const Index element = peel(node, tree.slice);
    const Index outer = peel(node, tree.outer);
    const Level<Index> level = below.above();
    const Index key = tree.sorted.key(node * level.entries_per_node);
    const Index last_key = tree.sorted.key((node + 1) * level.entries_per_node - 1);
    if (key == tree.sorted.kNoKey || key != last_key) return;

    const typename SumTree<T, N, Index>::Column column{tree.rows.quotient(key), outer, element};
    Pack<Compute<T>, N> sum{};
    tree.template add<4>(sum, below, node * kFanIn, (node + 1) * kFanIn, column);
    store(tree.node_at(level.first + node, column), sum);
  }
};

// Step 3.
template <class T, int N, class Index>
struct SumRuns {
  static constexpr int kInFlight = 2;  // most runs are short

  SumTree<T, N, Index> tree;
  Level<Index> leaves;
  const Run<Index>* runs;
  T* result;

  TORCH_OPS_INLINE void operator()(Index item) const {
    Index batch = item * N;
    const Index element = peel(batch, tree.slice);
    const Index row = peel(batch, tree.rows);
    const Index outer = peel(batch, tree.outer);
    const typename SumTree<T, N, Index>::Column column{batch, outer, element};
    const Run<Index> run = read_only(runs + (batch * tree.rows.divisor + row));

    Pack<Compute<T>, N> sum{};
    Index begin = run[0], end = run[1];
    for (Level<Index> level = leaves; begin < end; level = level.above()) {
      // The level above has the whole nodes in between.
      const Index first_whole = (begin + kFanIn - 1) / kFanIn, end_whole = end / kFanIn;
      if (first_whole >= end_whole) {
        tree.template add<kInFlight>(sum, level, begin, end, column);
        break;
      }
      tree.template add<kInFlight>(sum, level, begin, first_whole * kFanIn, column);
      tree.template add<kInFlight>(sum, level, end_whole * kFanIn, end, column);
      begin = first_whole;
      end = end_whole;
    }
    store(result + item * N, convert<T>(sum));
  }
};

template <int N, class T, class Index>
void sum_runs(const Extents& extents, const Runs<Index>& runs, const T* grad, T* result) {
  const int64_t node_size = extents.outer * extents.slice;
  // The geometric series bounds the levels' total.
  const Scratch<Compute<T>> nodes(extents.entries() / (kFanIn - 1) * node_size);
  const SumTree<T, N, Index> tree{.outer = Divider<Index>(extents.outer),
                                  .rows = Divider<Index>(extents.rows),
                                  .slice = Divider<Index>(extents.slice),
                                  .sorted = runs.sorted,
                                  .tuple_step = extents.grad_repeats ? 0 : 1,
                                  .grad = grad,
                                  .nodes = nodes.get()};
  const Level<Index> leaves{runs.sorted.count};
  // No run is longer than a batch entry's tuples.
  for (Level<Index> level = leaves; level.entries_per_node <= extents.tuples / kFanIn;
       level = level.above()) {
    launch(level.above().count * node_size / N, SumLevel<T, N, Index>{tree, level});
  }
  launch(extents.keys() * node_size / N,
         SumRuns<T, N, Index>{tree, leaves, runs.of_keys.get(), result});
}

template <class T>
void scatter_add(const Extents& extents, const Indices& indices, const T* grad, T* result) {
  const int64_t slices = greatest(extents.entries(), extents.keys() + 1);
  with_index(is_narrow(slices * extents.outer * extents.slice), [&]<class Index>(Index) {
    const Runs<Index> runs(extents, indices);
    if constexpr (Tuned<T> && std::is_same_v<Index, int32_t>) {
      if (extents.slice % kPackSize<T> == 0 && is_aligned(grad)) {
        return sum_runs<kPackSize<T>>(extents, runs, grad, result);
      }
    }
    sum_runs<1>(extents, runs, grad, result);
  });
}

}  // namespace

void gather_adjoint(const GatherGeometry& geometry, Element element, const void* grad,
                    const void* indices, void* grad_params) {
  const Indices in_rows{geometry.index.in_rows(), indices};
  const Extents extents{geometry.batch.count(),      geometry.outer.count(), geometry.tuples,
                        geometry.index.axes.count(), geometry.slice.count(), geometry.grad_repeats};
  const auto run = [&]<class T>(T) {
    scatter_add(extents, in_rows, static_cast<const T*>(grad), static_cast<T*>(grad_params));
  };
  if (element == Element::int64) return run(IntegerSum{});
  with_float(element, run);
}

}  // namespace torch_ops::cuda
