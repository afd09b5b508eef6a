#include "ops/index/shortcut.h"

#include "autograd/derivatives.h"
#include "ops/dtypes.h"
#include "ops/index/moves.h"
#include "ops/layout.h"
#include "ops/unobserved.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

// A derivative keeps the check's copy of the indices, which leaves the caller free to reuse them.
bool allows_shortcut(const Indexing& indexing, const Tensor& data) {
  return goes_straight_to_kernel(data) && goes_straight_to_kernel(indexing.indices) &&
         !wants_derivative(data);
}

}  // namespace

bool passes_check_in_place(const Indexing& indexing, const Tensor& data,
                           c10::SymIntArrayRef axis_sizes, bool asserts) {
  const Tensor& indices = indexing.indices;
  if (!allows_shortcut(indexing, data) || indices.numel() == 0) return false;
  if (index_dtype(indices.scalar_type()) != indices.scalar_type()) return false;
  if (indices.device() != data.device() || (data.is_cuda() && !asserts)) return false;
  if (!(indexing.tuples ? indices.is_contiguous() : indices.is_non_overlapping_and_dense()))
    return false;
  const IndexRule rule = valid_range(indices, axis_sizes, indexing.wrap_negative);
  return kernels_for(data).check_indices(rule, indices.numel(), indices.const_data_ptr(),
                                         /*copy=*/nullptr, indexing.op) < 0;
}

bool offsets_pass_in_place(const Indexing& indexing, const Tensor& data, bool asserts) {
  const Tensor& offsets = indexing.offsets;
  if (!allows_shortcut(indexing, data) || !goes_straight_to_kernel(offsets)) return false;
  if (offsets.scalar_type() != at::kLong || offsets.dim() != 1 || !offsets.is_contiguous())
    return false;
  if (offsets.device() != data.device() || (data.is_cuda() && !asserts)) return false;
  const OffsetRule rule{.length = offsets.numel(), .lookups = indexing.indices.size(-1)};
  return kernels_for(data).check_offsets(rule, /*lists=*/1, offsets.const_data_ptr<int64_t>(),
                                         indexing.op) < 0;
}

std::optional<Tensor> gather_while_checking(const Indexing& indexing, const Tensor& params,
                                            c10::SymIntArrayRef result_shape, bool asserts) {
  if (!allows_shortcut(indexing, params)) return {};
  Tensor result = allocate(params, result_shape, params.scalar_type());
  if (needs_kernel(result) && gather_into(result, indexing.for_kernels(params.sym_sizes()), params,
                                          /*checks=*/true, asserts)) {
    return result;
  }
  return {};
}

}  // namespace torch_ops
