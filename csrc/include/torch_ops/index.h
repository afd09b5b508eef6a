// Gathers. `params` may have any dtype and strides, and `indices` are int16, int32 or int64.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>

#include "torch_ops/export.h"

namespace torch_ops {

enum class OutOfRange : uint8_t {
  error,  // throws c10::IndexError; on CUDA, it waits for the stream
  zero,
  clamp,
};

struct GatherOptions {
  std::optional<int64_t> axis = {};  // by default, batch_dims
  int64_t batch_dims = 0;            // how many leading axes params and indices share
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;  // count negative indices from the end, as ONNX does
  bool sparse_grad = false;    // give params a sparse gradient, which needs axis 0
};

// As in GatherOptions.
struct GatherNdOptions {
  int64_t batch_dims = 0;
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;
};

// Slices of `params` along an axis, as TensorFlow's gather takes them. The result's shape is
// params[:axis] + indices[batch_dims:] + params[axis + 1:].
TORCH_OPS_API at::Tensor gather(const at::Tensor& params, const at::Tensor& indices,
                                const GatherOptions& options = {});

// The slices whose m coordinates lie along the last axis of `indices`. The result's shape is
// indices[:-1] + params[batch_dims + m:].
TORCH_OPS_API at::Tensor gather_nd(const at::Tensor& params, const at::Tensor& indices,
                                   const GatherNdOptions& options = {});

}  // namespace torch_ops
