#include "ops/dtypes.h"
#include "ops/layout.h"
#include "ops/pool/window.h"
#include "ops/records.h"
#include "ops/untracked.h"

namespace torch_ops {
namespace {

// A 2-D max pool of the input seen, in memory order, as (batch, before, size, after).
// The batch axis stays apart so that it can be sharded.
Results run_depthwise_max_pool(Arguments& arguments) {
  static const auto pool = find_operator("max_pool");
  const std::string_view op = arguments.op();
  const Tensor& input = arguments.data();
  const SymInt group = arguments["kernel_size"].toSymInt();
  const int64_t given_dim = arguments.integer("dim");
  const int64_t rank = input.dim();
  CHECK_ARGUMENT(op, given_dim >= -rank && given_dim < rank, "dim ", given_dim,
                 " is out of range for an input of shape ", input.sym_sizes());
  const int64_t dim = given_dim < 0 ? given_dim + rank : given_dim;
  const int64_t known = group.maybe_as_int().value_or(1);
  CHECK_ARGUMENT(op, known >= 1 && known <= kMaxWindowCells, "kernel_size must be from 1 to ",
                 kMaxWindowCells, ", but got ", group);
  CHECK_ARGUMENT(op, (input.sym_size(dim) % group).sym_eq(0), "kernel_size ", group,
                 " must divide the size of dim ", given_dim, ", which is ", input.sym_size(dim));

  const bool channels_last = is_channels_last(input);
  const Tensor ordered = (channels_last ? input.movedim(1, -1) : input).contiguous();
  const int64_t axis = !channels_last || dim == 0 ? dim : dim == 1 ? rank - 1 : dim - 1;
  Sizes shape(ordered.sym_sizes());
  const auto product = [&](int64_t first, int64_t last) {
    return c10::multiply_integers(ordered.sym_sizes().slice(first, last - first));
  };
  const int64_t batch_dims = least(axis, 1);
  const Tensor planes = ordered.reshape_symint(
      {product(0, batch_dims), product(batch_dims, axis), shape[axis], product(axis + 1, rank)});

  // The groups divide evenly, so "same" pads nothing; unlike "valid", it accepts a size of 0.
  const Tensor pooled = call(
      pool, planes, {{"kernel_size", c10::SymIntArrayRef({group, 1})}, {"auto_pad", "same"}})[0];
  shape[axis] = shape[axis] / group;
  const Tensor result = pooled.reshape_symint(shape);
  return {untracked(channels_last ? result.movedim(-1, 1) : result)};
}

}  // namespace

Records depthwise_max_pool_records() {
  return {{.schema = "depthwise_max_pool(Tensor input, SymInt kernel_size, int dim=1) -> Tensor",
           .run = run_depthwise_max_pool,
           .dtypes = kOrderedDtypes,
           .split = Split::images,
           .derivative = Composite{},
           .layout_of = "input"}};
}

}  // namespace torch_ops
