// Depth and space. The input is (N, C, *spatial) with 1 to 3 spatial axes, of any dtype, and a
// result has its layout. `block_size` has one value, or one for each spatial axis.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "torch_ops/export.h"

namespace torch_ops {

enum class ChannelOrder : uint8_t {
  dcr,  // TensorFlow's, and ONNX's default
  crd,  // pixel_shuffle's
};

// Moves channels into blocks of space. The block's cells must divide C.
TORCH_OPS_API at::Tensor depth_to_space(const at::Tensor& input, at::IntArrayRef block_size,
                                        ChannelOrder mode = ChannelOrder::dcr);

// The inverse. Each block size must divide its axis.
TORCH_OPS_API at::Tensor space_to_depth(const at::Tensor& input, at::IntArrayRef block_size,
                                        ChannelOrder mode = ChannelOrder::dcr);

}  // namespace torch_ops
