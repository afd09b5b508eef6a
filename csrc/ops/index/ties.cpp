// Each update is the message of an edge from a source of its own, behind the gate of ties.
#include "ops/index/ties.h"

#include <ATen/ops/arange.h>

#include "ops/dtypes.h"
#include "ops/layout.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

Rows rows_of(const Tensor& dense) {
  return {.data = dense.const_data_ptr(), .stride = dense.numel() / dense.size(0)};
}

EdgeEnd end_at(const Tensor& indices, const Tensor& table) {
  return {
      {.type = element_of(indices), .axes = {.rank = 1, .sizes = {table.size(0)}, .strides = {1}}},
      indices.const_data_ptr()};
}

}  // namespace

TiedUpdates::TiedUpdates(const Tensor& updates, const Tensor& indices, const Tensor& result)
    : updates_(densify(updates)),
      indices_(densify(indices)),
      result_(densify(result)),
      numbers_(at::arange(indices.numel(), indices.options().dtype(at::kLong))) {}

Tensor TiedUpdates::counts() const {
  const Tensor ones = result_.new_ones(rows_of(result_).stride);
  return sum({ones.const_data_ptr()}, /*is_reversed=*/false);
}

Tensor TiedUpdates::spread(const Tensor& shares) const {
  return sum(rows_of(densify(shares)), /*is_reversed=*/true);
}

Tensor TiedUpdates::sum(const Rows& rows, bool is_reversed) const {
  const Edges edges{.batch = 1,
                    .count = indices_.numel(),
                    .heads = 1,
                    .width = rows_of(result_).stride,
                    .source = end_at(numbers_, updates_),
                    .target = end_at(indices_, result_),
                    .gate = Gate::ties,
                    .gate_params = rows_of(updates_),
                    .gate_results = rows_of(result_)};
  Tensor sums =
      allocate(result_, (is_reversed ? updates_ : result_).sym_sizes(), result_.scalar_type());
  kernels_for(sums).reduce_edges(edges, is_reversed, Statistic::sum, element_of(sums), rows,
                                 sums.mutable_data_ptr(), /*winners=*/nullptr);
  return sums;
}

}  // namespace torch_ops
