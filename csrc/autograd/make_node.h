#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/version.h>

namespace torch_ops {

// In whichever pointer this PyTorch holds its nodes.
template <class Node, class... Parameters>
auto make_node(Parameters&&... arguments) {
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 13
  return std::shared_ptr<Node>(new Node(std::forward<Parameters>(arguments)...),
                               torch::autograd::deleteNode);
#else
  return c10::make_intrusive<Node>(std::forward<Parameters>(arguments)...);
#endif
}

}  // namespace torch_ops
