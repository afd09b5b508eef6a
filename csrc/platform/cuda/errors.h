#pragma once

#include <string>

#include "core/common.h"

namespace torch_ops::cuda {

// Throws PyTorch's own kind of error, which callers catch, and on which accelerate() tries stock.
[[noreturn]] TORCH_OPS_SHARED void raise_error(int status, const std::string& message);

}  // namespace torch_ops::cuda
