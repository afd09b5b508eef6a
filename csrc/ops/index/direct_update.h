#pragma once

#include <torch/library.h>

namespace torch_ops {

// Defines `_updated_directly`, the eager shortcut of a scatter into a tensor that holds values.
void define_direct_update(torch::Library& library);

}  // namespace torch_ops
