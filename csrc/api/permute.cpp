#include "torch_ops/permute.h"

#include "api/handles.h"

namespace torch_ops {

Tensor depth_to_space(const Tensor& input, at::IntArrayRef block_size, ChannelOrder mode) {
  static const auto op =
      typed_operator<Tensor, at::IntArrayRef, std::string_view>("torch_ops::depth_to_space");
  return op.call(input, block_size, spelled(mode));
}

Tensor space_to_depth(const Tensor& input, at::IntArrayRef block_size, ChannelOrder mode) {
  static const auto op =
      typed_operator<Tensor, at::IntArrayRef, std::string_view>("torch_ops::space_to_depth");
  return op.call(input, block_size, spelled(mode));
}

}  // namespace torch_ops
