// Sorts indices once, for later reductions of bags.
#include "ops/index/options.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

// Each list along the last axis is grouped by itself.
Results run_group_lists(Arguments& arguments) {
  const Tensor& given = arguments.data();
  const SymInt size = arguments["size"].toSymInt();
  const int64_t lists = given.dim() - 1;
  const Indexing indexing(arguments.op(), given,
                          {.axis = lists,
                           .batch_dims = lists,
                           .clamp = arguments.flag("clamp"),
                           .wrap_negative = arguments.flag("wrap_negative")});
  CHECK_ARGUMENT(arguments.op(), size.sym_ge(0) & size.sym_lt(INT64_MAX),
                 "size must be from 0 to 2^63 - 2, but got ", size);
  Sizes shape(given.sym_sizes());
  shape.back() = size;
  indexing.result_shape(shape);
  shape.back() += 1;

  const Tensor order = allocate(given, given.sym_sizes(), at::kLong),
               offsets = allocate(given, shape, at::kLong);
  if (!needs_kernel(offsets)) return {order, offsets};
  if (given.numel() == 0 || size == 0) return {order.zero_(), offsets.zero_()};
  const Tensor indices = densify(given.to(index_dtype(given.scalar_type())));
  GatherGeometry geometry{.index = valid_range(indices, size, indexing.wrap_negative),
                          .lookups = indices.size(-1)};
  geometry.index.clamp = indexing.clamp;
  geometry.batch.append(indices.numel() / geometry.lookups, 1);
  kernels_for(indices).group(geometry, indices.const_data_ptr(), order.mutable_data_ptr<int64_t>(),
                             offsets.mutable_data_ptr<int64_t>());
  return {order, offsets};
}

Results run_group(Arguments& arguments) {
  static const auto group = find_operator("_group");
  const std::string_view op = arguments.op();
  const Tensor& indices = arguments.data();
  const SymInt size = arguments["size"].toSymInt();
  const RangeRule rule(arguments);
  CHECK_ARGUMENT(op, !rule.skips(),
                 "out_of_range=\"zero\" would leave indices out of the order. Give padding the "
                 "index `size`, ask for one more group, and drop it");
  CHECK_ARGUMENT(op, indices.dim() == 1, "indices must be a vector, but has shape ",
                 indices.sym_sizes());
  check_size(op, size);
  const Indexing checked = rule.checked(rule.indexing(indices, {}), indices, size);
  return call(group, checked.indices,
              {{"size", size}, {"clamp", checked.clamp}, {"wrap_negative", checked.wrap_negative}});
}

}  // namespace

Records group_records() {
  return {{.schema = c10::str("group(Tensor indices, SymInt size, *, ", kRuleSchema,
                              ") -> (Tensor, Tensor)"),
           .run = run_group,
           .dtypes = kIndexDtypes,
           .split = Split::lists,
           .derivative = Composite{}},
          {.schema = "_group(Tensor indices, SymInt size, bool clamp, bool wrap_negative) -> "
                     "(Tensor, Tensor)",
           .run = run_group_lists,
           .dtypes = kIndexDtypes,
           .split = Split::lists,
           .derivative = NotDifferentiable{}}};
}

}  // namespace torch_ops
