// What a reduction by index starts from: its sizes, and its lookups listed by where they go.
#pragma once

#include "core/gather_geometry.h"
#include "cuda/runtime/stream.h"

namespace torch_ops::cuda {

// The source is [batch][outer][origins][slice], and the result [batch][outer][bins][slice]. In a
// scatter the indices name bins. In a reduction of bags they name origins, and a bin is a bag.
struct Extents {
  int64_t batch, outer, lookups, origins, bins, slice;
  // Of the source.
  int64_t origin_stride = slice;
  StridedAxes outer_axes{.rank = 1, .sizes = {outer}, .strides = {origins * origin_stride}};
  int64_t batch_stride = outer * origins * origin_stride;

  static Extents of_scatter(const GatherGeometry& g) {
    return {g.batch.count(), g.outer.count(), g.lookups,
            g.slices(),      g.index.bins(),  g.slice.count()};
  }

  static Extents of_bags(const GatherGeometry& g) {
    return {g.batch.count(), g.outer.count(),         g.lookups, g.index.axes.sizes[0], g.bags,
            g.slice.count(), g.index.axes.strides[0], g.outer,   g.batch.strides[0]};
  }

  int64_t all_lookups() const { return batch * lookups; }
  int64_t results() const { return batch * outer * bins * slice; }
  // A *key* is a batch entry and a bin. Each entry has one more bin, for lookups that miss.
  int64_t keys_per_entry() const { return bins + 1; }
  int64_t last_key() const { return batch * keys_per_entry() - 1; }

  // No index that a kernel computes is larger.
  int64_t largest_index() const {
    const int64_t source = (batch - 1) * batch_stride + outer_axes.address(outer - 1) +
                           (origins - 1) * origin_stride + slice;
    const int64_t slices = greatest(all_lookups(), batch * (greatest(bins, origins) + 1));
    return greatest(source, slices * outer * slice);
  }
};

// How many neighbours in the sorted order a thread takes.
inline constexpr int kSpan = 8;

// Every lookup's key, and its *origin*: which slice it takes from a table of the source. They are
// in order of key, so a batch entry keeps its places, and those with one key are a *run*.
template <class Index>
struct LabelledLookups {
  int64_t padded_count;
  Scratch<Index> keys, origins;

  explicit LabelledLookups(int64_t count)
      : padded_count(round_up(count, kSpan) + kSpan), keys(padded_count), origins(padded_count) {}
};

}  // namespace torch_ops::cuda
