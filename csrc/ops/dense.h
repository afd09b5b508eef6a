// From tensors to what kernels take: dense memory in one of two layouts, and an element type.
#pragma once

#include "core/kernels.h"
#include "dispatch/boxed.h"

namespace torch_ops {

// Whether a batched tensor's channels are innermost, and its other axes in order. Axes of size 1
// have no say, and with one channel or one pixel the answer is no.
bool is_channels_last(const Tensor& tensor);

// An uninitialised result on the device of `like`.
Tensor allocate(const Tensor& like, c10::SymIntArrayRef sizes, at::ScalarType dtype,
                bool channels_last = false);

// `tensor` itself if it is dense in that layout, or else a copy that is. For real data only.
Tensor densify(const Tensor& tensor, bool channels_last = false);

// The same for composite operators: traceable and differentiable.
Tensor with_layout(const Tensor& tensor, bool channels_last);

// False for a Meta or empty result, which is complete once it is allocated.
inline bool needs_kernel(const Tensor& result) {
  return !result.is_meta() && result.numel() != 0;
}

const Kernels& kernels_for(const Tensor& tensor);

// The element type for `dtype`, if kernels compute in it. Bool counts as uint8.
std::optional<Element> element_of(at::ScalarType dtype);

void check_shape(std::string_view op, std::string_view name, const Tensor& tensor,
                 c10::SymIntArrayRef expected);

}  // namespace torch_ops
