#pragma once

#include <torch/library.h>

#include "dispatch/record.h"

namespace torch_ops {

// Defines the operator, and registers its function for plain tensors.
void define(torch::Library& library, const Record& record);

// Registers another function for other kinds of tensor. It checks the data's dtype itself.
void implement(torch::Library& library, const Record& record, Implementation run,
               std::initializer_list<c10::DispatchKey> keys);

}  // namespace torch_ops
