#include "ops/dense.h"

#include <ATen/ops/empty.h>

#include "cpu/huge_pages.h"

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

bool is_channels_last(const Tensor& tensor) {
  if (tensor.dim() != 3 || tensor.is_mkldnn())
    return tensor.suggest_memory_format() != at::MemoryFormat::Contiguous;
  const auto size = tensor.sym_sizes();
  const auto stride = tensor.sym_strides();
  return c10::is_channels_last_strides_2d<SymInt>(
      {size[0], size[1], 1, size[2]}, {stride[0], stride[1], size[2] * stride[2], stride[2]});
}

Tensor allocate(const Tensor& like, c10::SymIntArrayRef sizes, at::ScalarType dtype,
                bool channels_last) {
  const auto options = at::TensorOptions(like.device()).dtype(dtype);
  // Asking for the contiguous tensor first has PyTorch refuse sizes whose product overflows.
  Tensor result = at::empty_symint(sizes, options);
  if (channels_last) {
    result.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, channels_last_strides(sizes));
  }
  if (result.is_cpu()) prefer_huge_pages(result.mutable_data_ptr(), result.nbytes());
  return result;
}

Tensor densify(const Tensor& tensor, bool channels_last) {
  if (is_dense(tensor, channels_last)) return tensor;
  return allocate(tensor, tensor.sym_sizes(), tensor.scalar_type(), channels_last).copy_(tensor);
}

Tensor with_layout(const Tensor& tensor, bool channels_last) {
  return channels_last ? tensor.movedim(1, -1).contiguous().movedim(-1, 1) : tensor.contiguous();
}

const Kernels& kernels_for(const Tensor& tensor) {
  if (tensor.is_cpu()) return cpu_kernels();
#ifdef TORCH_OPS_WITH_CUDA
  return cuda_kernels();
#else
  TORCH_CHECK(false, "torch_ops was built without CUDA, but got a tensor on ", tensor.device(),
              ". With a CUDA build of PyTorch and a matching nvcc on PATH, rebuild it from its "
              "source directory: ",
              "TORCH_OPS_CUDA=ON pip install --no-build-isolation --no-deps --force-reinstall .");
#endif
}

std::optional<Element> element_of(at::ScalarType dtype) {
  switch (dtype) {
    case at::kHalf:
      return Element::float16;
    case at::kBFloat16:
      return Element::bfloat16;
    case at::kFloat:
      return Element::float32;
    case at::kDouble:
      return Element::float64;
    case at::kBool:
    case at::kByte:
      return Element::uint8;
    case at::kChar:
      return Element::int8;
    case at::kShort:
      return Element::int16;
    case at::kInt:
      return Element::int32;
    case at::kLong:
      return Element::int64;
    default:
      return std::nullopt;
  }
}

void check_shape(std::string_view op, std::string_view name, const Tensor& tensor,
                 c10::SymIntArrayRef expected) {
  const auto equal = [](const SymInt& a, const SymInt& b) { return holds(a.sym_eq(b)); };
  CHECK_ARGUMENT(op, std::ranges::equal(tensor.sym_sizes(), expected, equal), name,
                 " must have shape ", expected, ", but has ", tensor.sym_sizes());
}

}  // namespace torch_ops
