// Dense memory in one of the two layouts that kernels take.
#pragma once

#include "dispatch/checks.h"

namespace torch_ops {

// Whether a batched tensor's channels are innermost, and its other axes in order. Axes of size 1
// have no say, and with one channel or one pixel the answer is no.
bool is_channels_last(const Tensor& tensor);

// The same for one that may lack the batch axis, and is then always pooled as channels-first.
inline bool is_channels_last(const Tensor& tensor, int64_t spatial_rank) {
  return tensor.dim() == spatial_rank + 2 && is_channels_last(tensor);
}

// An uninitialised result on the device of `like`.
Tensor allocate(const Tensor& like, c10::SymIntArrayRef sizes, at::ScalarType dtype,
                bool channels_last = false);

// `tensor` itself if it is dense in that layout, or else a copy that is. For real data only.
Tensor densify(const Tensor& tensor, bool channels_last = false);

// The same for composite operators: traceable and differentiable.
Tensor with_layout(const Tensor& tensor, bool channels_last);

}  // namespace torch_ops
