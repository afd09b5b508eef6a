#include "ops/index/update.h"

#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/sub.h>
#include <ATen/ops/where.h>

#include "ops/index/moves.h"
#include "ops/index/options.h"
#include "ops/layout.h"

namespace torch_ops {
namespace {

Tensor reduced_alone(const Tensor& destination, const Indexing& indexing, const Tensor& updates,
                     Reduce reduce) {
  Tensor table = allocate(destination, destination.sym_sizes(), destination.scalar_type());
  if (reduce == Reduce::sum || reduce == Reduce::mean) {
    sum_into(table, indexing, updates);
  } else if (reduce == Reduce::last) {
    keep_last_into(table, indexing, updates);
  } else {
    reduce_bins_into({table}, indexing, updates, statistic_of(reduce));
  }
  return table;
}

}  // namespace

bool Update::is_direct(const Tensor& destination) const {
  return destination.is_cpu() && destination.is_contiguous() &&
         (reduce == Reduce::last || (reduce == Reduce::sum && includes_self));
}

void Update::apply(const Tensor& given_destination, const Indexing& given,
                   const Tensor& updates) const {
  Tensor destination = given_destination;  // for the operators that take an `out`
  const Indexing indexing = given.for_kernels(destination.sym_sizes());
  if (is_direct(destination)) {
    if (reduce == Reduce::last)
      return keep_last_into(destination, indexing, updates, /*keeps_others=*/true);
    const bool is_scaled = !alpha.equal(1);
    const bool repeats = without_repeats(updates, {0, updates.dim()}).numel() < updates.numel();
    // Such updates have to be copied, unless a second table is the smaller of the two.
    if (!(is_scaled || repeats) || updates.numel() < destination.numel())
      return add_into(destination, indexing, is_scaled ? updates.mul(alpha) : updates);
  }

  Tensor table = reduced_alone(destination, indexing, updates, reduce);
  if (reduce == Reduce::sum && includes_self) {
    // Adding 0 would turn -0 into 0, and subtracting it does not.
    destination.sub_(at::sub_out(table, table.new_zeros({}), table, alpha));
    return;
  }
  const Tensor counts = count_in_bins(indexing, destination.sym_sizes());
  if (reduce == Reduce::mean) {
    includes_self ? table.add_(destination).div_(counts.add(1)) : table.div_(counts);
  } else if (reduce != Reduce::last && includes_self) {
    (reduce == Reduce::max ? at::maximum_out : at::minimum_out)(table, table, destination);
  }
  at::where_out(destination, counts.ne(0), table, destination);
}

}  // namespace torch_ops
