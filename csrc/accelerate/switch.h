// Which devices are accelerated.
#pragma once

#include <torch/library.h>

namespace torch_ops {

bool is_accelerated(c10::DeviceType device);

// The private operators behind Python's accelerate() and explain().
void define_acceleration(torch::Library& library);

}  // namespace torch_ops
