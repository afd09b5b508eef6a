#pragma once

#include <torch/library.h>

namespace torch_ops {

// These return no tensor, and so have no records.
void define_scatter_shortcuts(torch::Library& library);

}  // namespace torch_ops
