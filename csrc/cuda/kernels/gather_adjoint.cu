// A scatter-add with no atomics, in an order that depends only on the indices:
//
//  1. Each tuple gets a *key*, the number of the slice that it names. A stable sort makes the
//     tuples of each key a *run*.
//  2. A tree of partial sums grows over the sorted tuples. Level 0 is the gradient itself, and a
//     node of each further level is the sum of kFanIn nodes below. Only nodes within one run are
//     computed.
//  3. Each element of the result adds up the few nodes that tile its run: fewer than 2 * kFanIn a
//     level, however often an index repeats.
#include <bit>

#include "cuda/kernels/divider.h"
#include "cuda/kernels/elements.h"
#include "cuda/kernels/entry_points.h"
#include "cuda/kernels/indices.h"
#include "cuda/kernels/launch.h"
#include "cuda/kernels/pack.h"

namespace torch_ops::cuda {
namespace {

constexpr int kFanIn = 16;

// Unsigned, so that integer sums wrap.
using IntegerSum = uint64_t;

// The gradient is [batch][outer][tuples][slice], and the result [batch][outer][rows][slice].
struct Extents {
  int64_t batch, outer, tuples, rows, slice;

  int64_t entries() const { return batch * tuples; }
  int64_t keys() const { return batch * rows; }
};

template <class Index>
struct MakeKeys {
  Indices indices;  // with strides in rows
  Divider<Index> tuples;
  Index rows;
  Index nowhere;  // sorts after every real key
  Pairs<Index> pairs;

  TORCH_OPS_INLINE void operator()(Index entry) const {
    Index batch = entry;
    pairs.values[entry] = peel(batch, tuples);
    const auto row = static_cast<Index>(indices.locate(entry));
    pairs.keys[entry] = row == IndexRule::kNowhere ? nowhere : batch * rows + row;
  }
};

template <class Index>
struct FindRuns {
  const Index* sorted_keys;
  Index entries;
  Index* starts;

  TORCH_OPS_INLINE void operator()(Index key) const {
    Index low = 0;
    for (Index high = entries; low < high;) {
      const Index middle = low + (high - low) / 2;
      if (sorted_keys[middle] < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    starts[key] = low;
  }
};

// Step 1. The run of a key is [starts[key], starts[key + 1]).
template <class Index>
struct Runs {
  Scratch<Index> keys, tuples, starts;

  Runs(const Extents& extents, const Indices& indices)
      : keys(extents.entries()), tuples(extents.entries()), starts(extents.keys() + 1) {
    const auto entries = static_cast<Index>(extents.entries());
    if (entries > 0) {
      const Scratch<Index> unsorted_keys(entries), unsorted_tuples(entries);
      const Pairs<Index> unsorted{unsorted_keys.get(), unsorted_tuples.get()};
      launch(entries, MakeKeys<Index>{indices, Divider<Index>(extents.tuples),
                                      static_cast<Index>(extents.rows),
                                      static_cast<Index>(extents.keys()), unsorted});
      const auto key_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(extents.keys())));
      sort_pairs(unsorted, {keys.get(), tuples.get()}, entries, key_bits);
    }
    launch(extents.keys() + 1, FindRuns<Index>{keys.get(), entries, starts.get()});
  }
};

// Where one level's nodes are among those of all levels above 0.
template <class Index>
struct Level {
  Index count;
  Index first = 0;
  Index entries_per_node = 1;

  TORCH_OPS_INLINE bool is_leaves() const { return entries_per_node == 1; }
  TORCH_OPS_INLINE bool is_top() const { return count < kFanIn; }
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
  Index tuples;
  const Index* sorted_tuples;
  const T* grad;
  Compute<T>* nodes;  // [node][outer][slice]

  TORCH_OPS_INLINE Compute<T>* node_at(Index node, const Column& column) const {
    return nodes + (node * outer.divisor + column.outer) * slice.divisor + column.element;
  }

  TORCH_OPS_INLINE void add(Sum& sum, const Level<Index>& level, Index node,
                            const Column& column) const {
    Sum term;
    if (level.is_leaves()) {
      const Index row =
          (column.batch * outer.divisor + column.outer) * tuples + sorted_tuples[node];
      term = convert<Compute<T>>(load<N>(grad + row * slice.divisor + column.element));
    } else {
      term = load<N>(node_at(level.first + node, column));
    }
#pragma unroll
    for (int slot = 0; slot < N; ++slot) sum[slot] += term[slot];
  }
};

// Step 2, for the level above `below`.
template <class T, int N, class Index>
struct SumLevel {
  SumTree<T, N, Index> tree;
  Level<Index> below;
  const Index* sorted_keys;
  Index nowhere;

  TORCH_OPS_INLINE void operator()(Index item) const {
    Index node = item * N;
    const Index element = peel(node, tree.slice);
    const Index outer = peel(node, tree.outer);
    const Level<Index> level = below.above();
    const Index key = sorted_keys[node * level.entries_per_node];
    if (key == nowhere || key != sorted_keys[(node + 1) * level.entries_per_node - 1]) return;

    const typename SumTree<T, N, Index>::Column column{tree.rows.quotient(key), outer, element};
    Pack<Compute<T>, N> sum{};
#pragma unroll 4
    for (int child = 0; child < kFanIn; ++child)
      tree.add(sum, below, node * kFanIn + child, column);
    store(tree.node_at(level.first + node, column), sum);
  }
};

// Step 3.
template <class T, int N, class Index>
struct SumRuns {
  SumTree<T, N, Index> tree;
  Level<Index> leaves;
  const Index* starts;
  T* result;

  TORCH_OPS_INLINE void operator()(Index item) const {
    Index batch = item * N;
    const Index element = peel(batch, tree.slice);
    const Index row = peel(batch, tree.rows);
    const Index outer = peel(batch, tree.outer);
    const typename SumTree<T, N, Index>::Column column{batch, outer, element};
    const Index key = batch * tree.rows.divisor + row;

    Pack<Compute<T>, N> sum{};
    Index begin = starts[key];
    Index end = starts[key + 1];
    for (Level<Index> level = leaves;; level = level.above()) {
      // Trims the range to whole nodes of the next level.
#pragma unroll 1
      while (begin < end && (begin % kFanIn != 0 || end % kFanIn != 0)) {
        tree.add(sum, level, begin % kFanIn != 0 ? begin++ : --end, column);
      }
      if (begin == end) break;
      begin /= kFanIn;
      end /= kFanIn;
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
                                  .tuples = static_cast<Index>(extents.tuples),
                                  .sorted_tuples = runs.tuples.get(),
                                  .grad = grad,
                                  .nodes = nodes.get()};
  const Level<Index> leaves{static_cast<Index>(extents.entries())};
  for (Level<Index> level = leaves; !level.is_top(); level = level.above()) {
    launch(level.above().count * node_size / N,
           SumLevel<T, N, Index>{tree, level, runs.keys.get(), static_cast<Index>(extents.keys())});
  }
  launch(extents.keys() * node_size / N,
         SumRuns<T, N, Index>{tree, leaves, runs.starts.get(), result});
}

template <class T>
void scatter_add(const Extents& extents, const Indices& indices, const T* grad, T* result) {
  const int64_t slices = greatest(extents.entries(), extents.keys() + 1);
  with_index(slices * extents.outer * extents.slice, [&]<class Index>(Index) {
    const Runs<Index> runs(extents, indices);
    if (extents.slice % kPackSize<T> == 0 && is_aligned(grad)) {
      return sum_runs<kPackSize<T>>(extents, runs, grad, result);
    }
    sum_runs<1>(extents, runs, grad, result);
  });
}

}  // namespace

void gather_adjoint(const GatherGeometry& geometry, Element element, const void* grad,
                    const void* indices, void* grad_params) {
  const Indices in_rows{geometry.index.in_rows(), indices};
  const Extents extents{geometry.batch.count(), geometry.outer.count(), geometry.tuples,
                        geometry.index.axes.count(), geometry.slice.count()};
  const auto run = [&]<class T>(T) {
    scatter_add(extents, in_rows, static_cast<const T*>(grad), static_cast<T*>(grad_params));
  };
  if (element == Element::int64) return run(IntegerSum{});
  with_float(element, run);
}

}  // namespace torch_ops::cuda
