// What a device implements. Arguments have been checked, results are not empty and arrive
// uninitialised, and nothing overlaps. An offset or index that points nowhere selects zero, and
// receives nothing in an adjoint. Another thread may be changing them: the result is then
// unspecified, but no access may stray. A float32 sum of any length stays within 1e-5 of the sum of
// its terms' magnitudes.
#pragma once

#include "core/block_geometry.h"
#include "core/gather_geometry.h"
#include "core/pool_geometry.h"
#include "core/requantization.h"
#include "core/unpool_geometry.h"

namespace torch_ops {

struct Kernels {
  // `offsets` may be null.
  void (*max_pool)(const PoolGeometry&, Element, const void* input, void* output, void* offsets);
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

  // If it `checks`, it returns whether every index was in range.
  bool (*unpool)(const UnpoolGeometry&, int64_t element_bytes, const void* input,
                 const int64_t* indices, void* output, bool checks);
  void (*unpool_adjoint)(const UnpoolGeometry&, int64_t element_bytes, const void* grad,
                         const int64_t* indices, void* grad_input);

  // Copies `count` coordinates. Returns the position of the first that is out of range, or -1.
  int64_t (*check_indices)(const IndexRule&, int64_t count, const void* indices, void* copy);
  void (*gather)(const GatherGeometry&, int64_t element_bytes, const void* params,
                 const void* indices, void* result);
  // Takes the four floats and int64.
  void (*gather_adjoint)(const GatherGeometry&, Element, const void* grad, const void* indices,
                         void* grad_params);

  void (*depth_to_space)(const BlockGeometry&, int64_t element_bytes, const void* depth,
                         void* space);
  void (*space_to_depth)(const BlockGeometry&, int64_t element_bytes, const void* space,
                         void* depth);

  // Optional, and so not in the list below: gather(), which also says if every index was in range.
  bool (*checked_gather)(const GatherGeometry&, int64_t element_bytes, const void* params,
                         const void* indices, void* result) = nullptr;
};

#define TORCH_OPS_FOR_EACH_KERNEL(apply)                                                  \
  apply(max_pool) apply(window_select) apply(window_select_adjoint) apply(window_indices) \
      apply(avg_pool) apply(avg_pool_adjoint) apply(quantized_avg_pool) apply(unpool)     \
          apply(unpool_adjoint) apply(check_indices) apply(gather) apply(gather_adjoint)  \
              apply(depth_to_space) apply(space_to_depth)

// The CUDA kernels, which run on the current device and stream. cpu/runtime/builds.h has the CPU's.
const Kernels& cuda_kernels();

}  // namespace torch_ops
