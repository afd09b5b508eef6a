#include "ops/index/update.h"

#include <ATen/ops/add.h>
#include <ATen/ops/arange.h>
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

// The step that copies the slices that were `reached`.
Update::Write copying(Tensor destination, const Indexing& indexing, const Tensor& table,
                      const Tensor& reached) {
  if (!destination.is_cpu() || !destination.is_contiguous())
    return [=]() mutable { at::where_out(destination, reached, table, destination); };
  const GatherGeometry all = indexing.geometry(table);
  const int64_t batch = all.batch.count(), bins = all.index.axes.count(),
                columns = all.index.columns;
  const Tensor numbers = at::arange(bins, reached.options().dtype(at::kLong)).unsqueeze(1);
  const Indexing own("update", at::where(reached.view({batch, bins, columns}), numbers, -1),
                     {.axis = 2, .batch_dims = 1, .inner_dims = 1});
  const at::DimVector shape{batch, all.outer.count(), bins, columns, all.slice.count()};
  return [=] {
    keep_last_into(destination.view(shape), own, table.view(shape), /*keeps_others=*/true);
  };
}

}  // namespace

bool Update::is_direct(const Tensor& destination) const {
  return destination.is_cpu() && destination.is_contiguous() &&
         (reduce == Reduce::last || (reduce == Reduce::sum && includes_self));
}

Update::Write Update::prepare(const Tensor& destination, const Indexing& given,
                              const Tensor& updates) const {
  const Indexing indexing = given.for_kernels(destination.sym_sizes());
  if (is_direct(destination)) {
    if (reduce == Reduce::last)
      return [=] { keep_last_into(destination, indexing, updates, /*keeps_others=*/true); };
    const bool is_scaled = !alpha.equal(1);
    const bool repeats = without_repeats(updates, {0, updates.dim()}).numel() < updates.numel();
    // Such updates have to be copied, unless a second table is the smaller of the two.
    if (!(is_scaled || repeats) || updates.numel() < destination.numel())
      return [=, terms = is_scaled ? updates.mul(alpha) : updates] {
        add_into(destination, indexing, terms);
      };
  }

  Tensor table = reduced_alone(destination, indexing, updates, reduce);
  if (!alpha.equal(1) && table.is_cpu() && table.is_floating_point()) {
    // Terms that are scaled one by one might not have overflowed.
    CHECK_ARGUMENT(given.op, std::isfinite(table.sum().item<double>()), "a sum is not finite");
  }
  if (reduce == Reduce::sum && includes_self && destination.is_cuda()) {
    // This needs no counts. Adding 0 would turn -0 into 0, and subtracting it does not.
    at::sub_out(table, table.new_zeros({}), table, alpha);
    return [=] { destination.sub_(table); };
  }
  const Tensor counts = count_in_bins(indexing, destination.sym_sizes());
  if (includes_self && is_extreme(reduce)) {
    (reduce == Reduce::max ? at::maximum_out : at::minimum_out)(table, table, destination);
  } else if (includes_self && reduce != Reduce::last) {
    at::add_out(table, destination, table, alpha);
  }
  if (reduce == Reduce::mean) table.div_(counts.add(includes_self ? 1 : 0));
  return copying(destination, indexing, table, counts.ne(0));
}

}  // namespace torch_ops
