#include "ops/index/moves.h"

#include "ops/dtypes.h"
#include "ops/layout.h"
#include "platform/devices.h"

namespace torch_ops {

bool gather_into(const Tensor& result, const Indexing& indexing, const Tensor& params,
                 bool checks) {
  const Tensor source = indexing.readable(params);
  const bool in_range = kernels_for(params).gather(
      indexing.geometry(source), params.element_size(), source.const_data_ptr(),
      indexing.indices.const_data_ptr(), result.mutable_data_ptr(), checks);
  if (source.is_conj()) result.conj_physical_();
  if (source.is_neg()) result.neg_();
  return in_range;
}

// The gradient of a sum or a mean is broadcast, and a dense copy could be far larger than all else.
// So what repeats along the outer axes or the slice is summed only once, and then broadcast to the
// result. What repeats along the lookups makes one bag of them all.
void sum_into(const Tensor& result, const Indexing& indexing, const Tensor& updates) {
  const Range picked = indexing.picked_axes();
  Tensor terms = without_repeats(updates, {indexing.batch_dims, picked.begin});
  terms = without_repeats(terms, {picked.end + indexing.inner_dims, updates.dim()});
  const Sizes shape =
      indexing.params_shape("updates", terms, indexing.axis_sizes(result.sym_sizes()));
  const Tensor sums =
      terms.is_same(updates) ? result : allocate(result, shape, result.scalar_type());

  // Of a scatter's dense tables, kernels read only the sizes.
  GatherGeometry geometry = indexing.geometry(sums);
  if (sums.is_complex()) geometry.slice = {.rank = 1, .sizes = {2 * geometry.slice.count()}};
  if (geometry.slices() > 1 && !indexing.offsets.defined()) {
    const Tensor slice = without_repeats(terms, {picked.begin, picked.end + indexing.inner_dims});
    if (slice.numel() * geometry.slices() == terms.numel()) {
      geometry.bags = 1;
      terms = slice;
    }
  }
  kernels_for(sums).scatter_sum(geometry, element_of(c10::toRealValueType(sums.scalar_type())),
                                densify(terms.to(sums.scalar_type())).const_data_ptr(),
                                indexing.indices.const_data_ptr(), indexing.offsets_data(),
                                sums.mutable_data_ptr());
  if (!sums.is_same(result)) result.copy_(sums);
}

}  // namespace torch_ops
