// Max pool's gradients from its indices, as TensorFlow has them.
#include "ops/dtypes.h"
#include "ops/index/indexing.h"
#include "ops/index/shortcut.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "ops/untracked.h"

namespace torch_ops {
namespace {

// Max pool's indices are a gather from flattened planes, batched over N and C.
Indexing plane_indexing(std::string_view op, const Tensor& indices, std::string_view name,
                        const Tensor& input) {
  CHECK_ARGUMENT(op, input.dim() >= 3 && input.dim() <= 5, name,
                 " must be (N, C, *spatial) with 1 to 3 spatial axes, but has shape ",
                 input.sym_sizes());
  const auto same_size = [&](int64_t axis) {
    return holds(indices.sym_size(axis).sym_eq(input.sym_size(axis)));
  };
  CHECK_ARGUMENT(op, indices.dim() == input.dim() && same_size(0) && same_size(1),
                 "indices of shape ", indices.sym_sizes(),
                 " must have the rank, batch size and channels of ", name, ", whose shape is ",
                 input.sym_sizes());
  return {op, indices, {.axis = 2, .batch_dims = 2}};
}

// In channels-last, the same is a gather of elements from [N][pixels][C].
Tensor by_pixel(const Tensor& tensor) {
  return tensor.flatten(2).mT();
}

Tensor by_channel(const Tensor& pixels, c10::SymIntArrayRef shape) {
  return pixels.mT().view_symint(shape);
}

Indexing by_pixel(const Indexing& indexing) {
  return {indexing.op, by_pixel(indexing.indices), {.axis = 1, .batch_dims = 1, .inner_dims = 1}};
}

Results run_max_pool_grad(Arguments& arguments) {
  static const auto scatter = find_operator("_gather_adjoint");
  const Tensor& grad = arguments.data();
  const Tensor& indices = arguments.tensor("indices");
  const Tensor& input = arguments.tensor("input");
  const Indexing indexing = plane_indexing(arguments.op(), indices, "input", input);
  check_shape(arguments.op(), "grad", grad, indices.sym_sizes());

  const Sizes plane{c10::multiply_integers(input.sym_sizes().slice(2))};
  const Indexing checked = indexing.checked(grad, plane);
  const bool channels_last = is_channels_last(input);
  auto named = (channels_last ? by_pixel(checked) : checked).arguments();
  named.push_back({"axis_sizes", c10::SymIntArrayRef(plane)});
  const Tensor sums = call(scatter, channels_last ? by_pixel(grad) : grad, named)[0];
  const auto shape = input.sym_sizes();
  return {untracked(channels_last ? by_channel(sums, shape) : sums.view_symint(shape))};
}

Results run_max_pool_grad_grad(Arguments& arguments) {
  static const auto pick = find_operator("_gather");
  const Tensor& grad = arguments.data();
  const Indexing indexing =
      plane_indexing(arguments.op(), arguments.tensor("indices"), "grad", grad);
  const bool channels_last = is_channels_last(grad);
  const Tensor planes = channels_last ? by_pixel(grad) : grad.flatten(2);
  const auto as_read = [&](const Indexing& given) {
    return channels_last ? by_pixel(given) : given;
  };
  const Indexing unchecked = as_read(indexing);
  auto picked =
      gather_while_checking(unchecked, planes, unchecked.indices.sym_sizes(), /*asserts=*/false);
  if (!picked) {
    const Indexing checked = indexing.checked(grad, unchecked.axis_sizes(planes.sym_sizes()));
    picked = call(pick, planes, as_read(checked).arguments())[0];
  }
  return {channels_last ? untracked(by_channel(*picked, indexing.indices.sym_sizes())) : *picked};
}

}  // namespace

Records max_pool_grad_records() {
  return {
      {.schema = "max_pool_grad(Tensor grad, Tensor indices, Tensor input) -> Tensor",
       .run = run_max_pool_grad,
       .dtypes = kSummableDtypes,
       .split = Split::planes,
       .derivative = Composite{},
       .layout_of = "input"},
      {.schema = "max_pool_grad_grad(Tensor grad, Tensor indices) -> Tensor",
       .run = run_max_pool_grad_grad,
       .dtypes = kAnyDtype,
       .split = Split::planes,
       .derivative = Composite{},
       .layout_of = "grad"},
  };
}

}  // namespace torch_ops
