#include "ops/index/moves.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/view_as_real.h>

#include "ops/dtypes.h"
#include "ops/layout.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

int64_t* winners_of(const Results& results) {
  return results.size() > 1 ? results[1].mutable_data_ptr<int64_t>() : nullptr;
}

// Reduces the bags of move(params), whose indexed axis is `axis`.
template <class Move>
void reduce_moved_bags(const Results& results, const Indexing& indexing, const Tensor& params,
                       Statistic statistic, int64_t axis, const Move& move) {
  Results parts;
  for (const Tensor& result : results)
    parts.push_back(allocate(result, move(result).sym_sizes(), result.scalar_type()));
  Indexing moved = indexing;
  moved.axis = axis;
  reduce_bags_into(parts, moved, move(params), statistic);
  for (size_t i = 0; i < parts.size(); ++i) move(results[i]).copy_(parts[i]);
}

// One outer position and one element of a slice are enough to count with.
Sizes thinned(c10::SymIntArrayRef params, const Indexing& indexing) {
  Sizes thin(params);
  const int64_t slice =
      indexing.axis + std::ssize(indexing.axis_sizes(params)) + indexing.inner_dims;
  std::fill(thin.begin() + indexing.batch_dims, thin.begin() + indexing.axis, 1);
  std::fill(thin.begin() + slice, thin.end(), 1);
  return thin;
}

Tensor ones_to_count(const Indexing& indexing, c10::SymIntArrayRef shape) {
  const at::ScalarType dtype = indexing.indices.numel() <= INT32_MAX ? at::kInt : at::kLong;
  return at::ones({}, indexing.indices.options().dtype(dtype)).expand_symint(shape);
}

Tensor readable_updates(GatherGeometry& geometry, const Tensor& updates) {
  const bool has_one_table_of_rows = geometry.tables() == 1 && geometry.index.columns == 1 &&
                                     updates.dim() > 0 && updates.size(0) == geometry.slices();
  if (!has_one_table_of_rows || !has_rows_with_gaps(updates)) return densify(updates);
  geometry.update_stride = updates.stride(0);
  return updates;
}

}  // namespace

bool gather_into(const Tensor& result, const Indexing& indexing, const Tensor& params, bool checks,
                 bool asserts) {
  const bool can_read = indexing.can_read(params);
  const int64_t tuple_bytes = (2 + indexing.inner_dims) * int64_t{sizeof(int64_t)};
  if (!can_read && params.dim() <= StridedAxes::kMaxRank &&
      indexing.indices.numel() * tuple_bytes < params.numel() * params.element_size()) {
    return gather_into(result, indexing.with_inner_coordinates(), params, checks, asserts);
  }
  const Tensor source = can_read ? params : densify(params);
  const bool in_range =
      kernels_for(params).gather(indexing.geometry(source), params.element_size(),
                                 source.const_data_ptr(), indexing.indices.const_data_ptr(),
                                 result.mutable_data_ptr(), checks, asserts ? indexing.op : "");
  if (source.is_conj()) result.conj_physical_();
  if (source.is_neg()) result.neg_();
  return in_range;
}

// The gradient of a sum or a mean is broadcast, and a dense copy could be far larger than all else.
// So what repeats along the outer axes or the slice is summed only once, and then broadcast to the
// result. What repeats along the lookups makes one bag of them all.
void sum_into(const Tensor& result, const Indexing& indexing, const Tensor& updates) {
  const Range picked = indexing.picked_axes();
  Tensor terms = updates;
  if (updates.numel() > result.numel()) {
    terms = without_repeats(terms, {indexing.batch_dims, picked.begin});
    terms = without_repeats(terms, {picked.end + indexing.inner_dims, updates.dim()});
  }
  const Sizes shape =
      indexing.params_shape("updates", terms, indexing.axis_sizes(result.sym_sizes()));
  const Tensor sums =
      terms.is_same(updates) ? result : allocate(result, shape, result.scalar_type());

  // Of a scatter's dense tables, kernels read only the sizes.
  GatherGeometry geometry = indexing.geometry(sums);
  if (sums.is_complex()) geometry.slice = {.rank = 1, .sizes = {2 * geometry.slice.count()}};
  if (geometry.slices() > 1 && !indexing.offsets.defined() && !indexing.distinct) {
    const Tensor slice = without_repeats(terms, {picked.begin, picked.end + indexing.inner_dims});
    if (slice.numel() * geometry.slices() == terms.numel()) {
      geometry.bags = 1;
      terms = slice;
    }
  }
  terms = readable_updates(geometry, terms.to(sums.scalar_type()));
  kernels_for(sums).scatter_sum(geometry, element_of(c10::toRealValueType(sums.scalar_type())),
                                terms.const_data_ptr(), indexing.indices.const_data_ptr(),
                                indexing.offsets_data(), sums.mutable_data_ptr());
  if (!sums.is_same(result)) result.copy_(sums);
}

bool has_rows_with_gaps(const Tensor& updates) {
  constexpr int64_t kWideSlice = 16;
  return updates.is_cpu() && !updates.is_complex() && !updates.is_contiguous() &&
         updates.stride(0) > 0 && updates.numel() >= kWideSlice * updates.size(0) &&
         updates.select(0, 0).is_contiguous();
}

void add_into(const Tensor& destination, const Indexing& indexing, const Tensor& updates) {
  GatherGeometry geometry = indexing.geometry(destination);
  geometry.starts_from_result = true;
  const Tensor terms = readable_updates(geometry, updates);
  kernels_for(c10::kCPU).scatter_sum(geometry, element_of(destination), terms.const_data_ptr(),
                                     indexing.indices.const_data_ptr(), /*bag_offsets=*/nullptr,
                                     destination.mutable_data_ptr());
}

Tensor count_in_bins(const Indexing& indexing, c10::SymIntArrayRef params) {
  const Sizes shape = thinned(params, indexing);
  const Tensor ones = ones_to_count(indexing, indexing.result_shape(shape));
  Tensor counts = allocate(ones, shape, ones.scalar_type());
  sum_into(counts, indexing, ones);
  return counts;
}

Tensor count_in_bags(const Indexing& indexing, c10::SymIntArrayRef params) {
  const Tensor ones = ones_to_count(indexing, thinned(params, indexing));
  Tensor counts = allocate(ones, indexing.result_shape(ones.sym_sizes()), ones.scalar_type());
  if (counts.numel() == 0 || indexing.indices.numel() == 0) return counts.zero_();
  reduce_bags_into({counts}, indexing, ones, Statistic::sum);
  return counts;
}

Tensor divided(const Tensor& grad, const Tensor& counts) {
  return grad.div(counts.to(at::toOpMathType(grad.scalar_type())).clamp_min_(1));
}

// Kernels read a slice as one run, and any strides of the outer axes. Axes can change sides.
void reduce_bags_into(const Results& results, const Indexing& indexing, const Tensor& params,
                      Statistic statistic) {
  if (params.is_complex())
    return reduce_bags_into({at::view_as_real(results[0])}, indexing, at::view_as_real(params),
                            statistic);
  constexpr int64_t kFewChannels = 4, kMostGrowth = 8;
  const int64_t axis = indexing.axis, batch_dims = indexing.batch_dims;
  const int64_t slice_dims = params.dim() - 1 - axis, lookups = indexing.indices.numel();
  const int64_t outer = c10::multiply_integers(params.sizes().slice(batch_dims, axis - batch_dims));
  const int64_t slice = c10::multiply_integers(params.sizes().slice(axis + 1));
  const bool may_copy = params.numel() / kMostGrowth <= results[0].numel() + lookups;

  // Channels-first points fill no vector. They are worth a copy if they are read several times
  // over.
  if (may_copy && slice == 1 && outer >= kFewChannels && lookups >= 2 * (params.numel() / outer)) {
    return reduce_moved_bags(results, indexing, params, statistic, batch_dims, [=](Tensor tensor) {
      for (int64_t i = batch_dims; i < axis; ++i) tensor = tensor.movedim(batch_dims, -1);
      return tensor;
    });
  }
  if (!may_copy && !indexing.has_contiguous_slices(params)) {
    return reduce_moved_bags(results, indexing, params, statistic, axis + slice_dims,
                             [=](Tensor tensor) {
                               for (int64_t i = 0; i < slice_dims; ++i)
                                 tensor = tensor.movedim(-1, axis);
                               return tensor;
                             });
  }
  const Tensor source = indexing.can_read(params) ? params : densify(params);
  kernels_for(params).gather_reduce(indexing.geometry(source), statistic, element_of(params),
                                    source.const_data_ptr(), indexing.indices.const_data_ptr(),
                                    indexing.offsets_data(), results[0].mutable_data_ptr(),
                                    winners_of(results));
}

void reduce_bins_into(const Results& results, const Indexing& indexing, const Tensor& updates,
                      Statistic statistic, bool keeps_contents, bool mean_rounds_down) {
  GatherGeometry geometry = indexing.geometry(results[0]);
  geometry.mean_rounds_down = mean_rounds_down;
  geometry.starts_from_result = keeps_contents;
  kernels_for(updates).scatter_reduce(
      geometry, statistic, element_of(updates), densify(updates).const_data_ptr(),
      indexing.indices.const_data_ptr(), results[0].mutable_data_ptr(), winners_of(results));
}

void multiply_into(const Tensor& result, const Indexing& indexing, const Tensor& updates,
                   bool keeps_contents) {
  GatherGeometry geometry = indexing.geometry(result);
  geometry.starts_from_result = keeps_contents;
  kernels_for(updates).multiply_in_order(geometry, element_of(updates),
                                         {.indices = indexing.indices.const_data_ptr(),
                                          .factors = densify(updates).const_data_ptr(),
                                          .totals = result.mutable_data_ptr()});
}

void keep_last_into(const Tensor& result, const Indexing& indexing, const Tensor& updates,
                    bool keeps_others) {
  GatherGeometry geometry = indexing.geometry(result);
  geometry.starts_from_result = keeps_others;
  kernels_for(updates).scatter_last(geometry, updates.element_size(),
                                    densify(updates).const_data_ptr(),
                                    indexing.indices.const_data_ptr(), result.mutable_data_ptr(),
                                    /*checks=*/false);
}

}  // namespace torch_ops
