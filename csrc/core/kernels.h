// What a device implements. Arguments have been checked, results are not empty and arrive
// uninitialised, and nothing overlaps. An offset or index that points nowhere selects zero, and
// receives nothing in an adjoint. Another thread may be changing them: the result is then
// unspecified, but no access may stray. A float32 sum of any length stays within 1e-5 of the sum of
// its terms' magnitudes.
#pragma once

#include <string_view>

#include "core/block_geometry.h"
#include "core/edges.h"
#include "core/gather_geometry.h"
#include "core/pool_geometry.h"
#include "core/requantization.h"

namespace torch_ops {

struct Kernels {
  // `offsets` may be null.
  void (*extreme_pool)(const PoolGeometry&, bool is_minimum, Element, const void* input,
                       void* output, void* offsets);
  void (*window_select)(const PoolGeometry&, Element, const void* input, const void* offsets,
                        void* output);
  void (*window_select_adjoint)(const PoolGeometry&, Element, const void* grad, const void* offsets,
                                void* grad_input);
  // Turns offsets into pixel positions within a plane, or -1.
  void (*window_indices)(const PoolGeometry&, const void* offsets, int64_t* indices);

  void (*avg_pool)(const PoolGeometry&, Element, const void* input, void* output);
  void (*avg_pool_adjoint)(const PoolGeometry&, Element, const void* grad, void* grad_input);
  void (*quantized_avg_pool)(const PoolGeometry&, const Requantization&, Element, const void* input,
                             void* output);

  // These two return the position of the first bad value, or -1, for which a GPU must be waited
  // for. If they are given an `asserter`, a GPU's return -1 at once instead. Their kernel then
  // stops at a bad value, and prints it after that name. The first also copies the `count`
  // coordinates, unless `copy` is null.
  int64_t (*check_indices)(const IndexRule&, int64_t count, const void* indices, void* copy,
                           std::string_view asserter);
  int64_t (*check_offsets)(const OffsetRule&, int64_t lists, const int64_t* bag_offsets,
                           std::string_view asserter);
  // A kernel that `checks` returns whether every index was in range. `asserter` is as above.
  bool (*gather)(const GatherGeometry&, int64_t element_bytes, const void* params,
                 const void* indices, void* result, bool checks, std::string_view asserter);
  // `bag_offsets` is null, or has bags + 1 for each batch entry. Each is clamped to lie between
  // those before it and the number of lookups.
  void (*scatter_sum)(const GatherGeometry&, Element, const void* updates, const void* indices,
                      const int64_t* bag_offsets, void* result);

  // These two need a lookup, and give 0 where nothing arrives. For a max or a min of floats or
  // of int64, `winners` is null or gets, for each element of the result, the position on the data's
  // axis that it came from, or -1. The first needs one coordinate, one column, a contiguous slice,
  // and a batch of at most one axis.
  void (*gather_reduce)(const GatherGeometry&, Statistic, Element, const void* params,
                        const void* indices, const int64_t* bag_offsets, void* result,
                        int64_t* winners);
  // Takes a mean, a max or a min.
  void (*scatter_reduce)(const GatherGeometry&, Statistic, Element, const void* updates,
                         const void* indices, void* result, int64_t* winners);
  // Takes float32, float64, int64 or on the CPU int32, and needs a lookup.
  void (*multiply_in_order)(const GatherGeometry&, Element, const Products&);
  // Gives each lookup the product of the others in its bin, or 0 if it has no bin. It takes float32
  // or float64. The later factors are multiplied in float64, since they may overflow on their own.
  void (*multiply_others)(const GatherGeometry&, Element, const void* factors, const void* indices,
                          void* result);

  // Gives each lookup of each list the last bag whose offset is not beyond it, or -1.
  void (*number_bags)(const OffsetRule&, int64_t lists, const int64_t* bag_offsets,
                      int64_t* numbers);
  // Lists each batch entry's lookups in a stable order of their bins. Those that name no bin are
  // left out, and zeros fill the end of `order`. `offsets` gets where each bin's lookups start, and
  // where the last one's end. It needs at least one lookup.
  void (*group)(const GatherGeometry&, const void* indices, int64_t* order, int64_t* offsets);

  // These two take floats or int64, and need an edge and a node at each end. The first reduces the
  // messages of `rows` at their targets or, if it `is_reversed`, sums them the other way. It takes
  // no mean. Only a sum of floats takes scales or a gate. `winners` is as above, but names edges.
  void (*reduce_edges)(const Edges&, bool is_reversed, Statistic, Element, const Rows& rows,
                       void* result, int64_t* winners);
  // The edges have no weights, and the result is shaped as those would be.
  void (*dot_edges)(const Edges&, Element, const Rows& at_sources, const Rows& at_targets,
                    void* result);

  // A bin gets the last update that names it. In the adjoint, only that one gets a gradient.
  // One that starts from the result makes no check.
  bool (*scatter_last)(const GatherGeometry&, int64_t element_bytes, const void* updates,
                       const void* indices, void* result, bool checks);
  void (*scatter_last_adjoint)(const GatherGeometry&, int64_t element_bytes, const void* grad,
                               const void* indices, void* grad_updates);

  void (*depth_to_space)(const BlockGeometry&, int64_t element_bytes, const void* depth,
                         void* space);
  void (*space_to_depth)(const BlockGeometry&, int64_t element_bytes, const void* space,
                         void* depth);
};

// clang-format off
#define TORCH_OPS_FOR_EACH_KERNEL(apply)                                                      \
  apply(extreme_pool) apply(window_select) apply(window_select_adjoint) apply(window_indices) \
  apply(avg_pool) apply(avg_pool_adjoint) apply(quantized_avg_pool)                           \
  apply(check_indices) apply(check_offsets) apply(gather) apply(scatter_sum)                  \
  apply(gather_reduce) apply(scatter_reduce) apply(multiply_in_order) apply(multiply_others)  \
  apply(number_bags) apply(group) apply(reduce_edges) apply(dot_edges) apply(scatter_last)    \
  apply(scatter_last_adjoint) apply(depth_to_space) apply(space_to_depth)
// clang-format on

// The CUDA kernels, which run on the current device and stream. cpu/runtime/builds.h has the CPU's.
TORCH_OPS_SHARED const Kernels& cuda_kernels();

}  // namespace torch_ops
