#include "ops/layout.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>

#include "platform/huge_pages.h"

namespace torch_ops {
namespace {

template <class Size>
c10::SmallVector<Size, 5> channels_last_strides(c10::ArrayRef<Size> sizes) {
  c10::SmallVector<Size, 5> strides(sizes.size(), Size(1));
  Size stride = sizes[1];
  for (size_t axis = sizes.size() - 1; axis >= 2; --axis) {
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  strides[0] = std::move(stride);
  return strides;
}

bool is_dense(const Tensor& tensor, bool channels_last) {
  if (!channels_last) return tensor.is_contiguous();
  const auto dense_strides = channels_last_strides(tensor.sizes());
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.size(axis) != 1 && tensor.stride(axis) != dense_strides[axis]) return false;
  }
  return true;
}

}  // namespace

// suggest_memory_format() would not do. It has no 1-D form, and fails on a size that depends on
// data, which here is taken to be an ordinary one. Above all it reads the strides of axes of
// size 1. Inductor holds those to be free, and would misread a result that Meta had not predicted.
bool is_channels_last(const Tensor& tensor) {
  const int64_t rank = tensor.dim();
  if (tensor.layout() != at::kStrided || rank < 3 || rank > 5) return false;
  const auto sizes = tensor.sym_sizes();
  const auto strides = tensor.sym_strides();
  const auto is_single = [&](int64_t axis) { return TORCH_GUARD_OR_FALSE(sizes[axis].sym_eq(1)); };
  SymInt inner_span = 1;
  const auto encloses = [&](int64_t axis) {
    if (TORCH_GUARD_OR_FALSE(strides[axis].sym_lt(inner_span))) return false;
    inner_span = strides[axis] * sizes[axis];
    return !TORCH_GUARD_OR_FALSE(sizes[axis].sym_eq(0));
  };
  if (is_single(1) || !encloses(1)) return false;
  bool has_pixels = false;
  for (int64_t axis = rank - 1; axis >= 2; --axis) {
    if (is_single(axis)) continue;
    if (!encloses(axis)) return false;
    has_pixels = true;
  }
  return has_pixels && (encloses(0) || is_single(0));
}

Tensor allocate(const Tensor& like, c10::SymIntArrayRef sizes, at::ScalarType dtype,
                bool channels_last) {
  // Asking for the contiguous tensor first has PyTorch refuse sizes whose product overflows.
  Tensor result =
      like.is_cpu()
          ? Tensor(at::detail::empty_generic(C10_AS_INTARRAYREF_SLOW(sizes), &huge_page_allocator(),
                                             c10::DispatchKeySet(c10::DispatchKey::CPU), dtype, {}))
          : at::empty_symint(sizes, at::TensorOptions(like.device()).dtype(dtype));
  if (channels_last) {
    result.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, channels_last_strides(sizes));
  }
  return result;
}

Tensor densify(const Tensor& tensor, bool channels_last) {
  if (is_dense(tensor, channels_last)) return tensor;
  return allocate(tensor, tensor.sym_sizes(), tensor.scalar_type(), channels_last).copy_(tensor);
}

Tensor with_layout(const Tensor& tensor, bool channels_last) {
  return channels_last ? tensor.movedim(1, -1).contiguous().movedim(-1, 1) : tensor.contiguous();
}

}  // namespace torch_ops
