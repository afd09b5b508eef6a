#include "ops/index/bins.h"

#include <ATen/OpMathType.h>

#include "ops/index/exponentials.h"

namespace torch_ops {

Bins::Bins(const RangeRule& rule, const Indexing& indexing, std::string_view name,
           const Tensor& updates, c10::SymIntArrayRef sizes)
    : indexing_(indexing), sizes_(sizes), skips_(rule.skips()) {
  for (const SymInt& size : sizes)
    CHECK_ARGUMENT(indexing.op, size.sym_ge(0), "size must not be negative, but got ", size);
  indexing.params_shape(name, updates, sizes);
  // An error gives its position in the indices as the caller shaped them.
  indexing_ = rule.checked(indexing, updates, sizes);
}

Results Bins::reduced(const Tensor& updates, Reduce reduce, bool returns_indices) const {
  static const auto sum = find_operator("_gather_adjoint");
  static const auto linear = find_operator("_scatter");
  if (is_extreme(reduce)) return extremes(updates, reduce, returns_indices);
  if (reduce == Reduce::logsumexp) {
    const auto [shifts, values] = shifted(updates);
    return {shifted_log(reduced(values.exp(), Reduce::sum)[0], shifts).to(updates.scalar_type())};
  }
  auto named = indexing_.arguments();
  named.push_back({"axis_sizes", c10::SymIntArrayRef(sizes_)});
  if (reduce == Reduce::sum) return call(sum, updates, named);
  named.push_back(reduce_argument(reduce));
  return call(linear, updates, named);
}

// Winners are positions along one axis of the updates.
Results Bins::extremes(const Tensor& updates, Reduce reduce, bool returns_indices) const {
  static const auto extreme = find_operator("_scatter_extreme");
  static const auto with_winners = find_operator("_scatter_extreme_with_winners");
  const int64_t count = indexing_.picked_axes().size();
  const auto merge_lookups = [=](const Tensor& tensor, int64_t first) {
    return count == 0 ? tensor.unsqueeze(first) : tensor.flatten(first, first + count - 1);
  };
  Indexing merged = indexing_;
  merged.indices = merge_lookups(merged.indices, merged.batch_dims);
  auto named = merged.arguments();
  named.append({{"axis_sizes", c10::SymIntArrayRef(sizes_)}, reduce_argument(reduce)});
  return call(returns_indices ? with_winners : extreme, merge_lookups(updates, merged.axis), named);
}

Tensor Bins::gathered(const Tensor& table) const {
  static const auto gather = find_operator("_gather");
  return call(gather, table, indexing_.arguments())[0];
}

// In the precision of sums. All of a group that has +inf becomes NaN.
Bins::Shifted Bins::shifted(const Tensor& given) const {
  const Tensor values = given.to(at::toOpMathType(given.scalar_type()));
  const Tensor shifts = shifts_from(reduced(values.detach(), Reduce::max)[0]);
  const Tensor differences = values.sub(gathered(shifts.masked_fill(shifts.eq(kInfinity), NAN)));
  if (!skips_) return {shifts, differences};
  const Tensor is_real =
      gathered(shifts.new_ones({}, shifts.options().dtype(at::kBool)).expand_as(shifts));
  return {shifts, differences.masked_fill(is_real.logical_not(), -kInfinity)};
}

Tensor Bins::softmax(const Tensor& given, bool takes_log) const {
  const Tensor values = shifted(given).values, terms = values.exp();
  Tensor sums = reduced(terms, Reduce::sum)[0];
  sums = sums.masked_fill(sums.eq(0), 1);
  if (!takes_log) return terms.mul(gathered(sums.reciprocal())).to(given.scalar_type());
  return values.sub(gathered(sums.log()))
      .masked_fill(values.eq(-kInfinity), -kInfinity)
      .to(given.scalar_type());
}

}  // namespace torch_ops
