#pragma once

#include <span>

#include "core/kernels.h"

namespace torch_ops::cpu {

// The .isa files, compiled for one instruction set.
struct Build {
  const char* name;  // as PyTorch spells it
  int vector_bytes;
  const Kernels& kernels;
};

// Widest first.
TORCH_OPS_SHARED std::span<const Build> builds();

}  // namespace torch_ops::cpu
