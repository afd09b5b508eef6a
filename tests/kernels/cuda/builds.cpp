// Offers the CUDA kernels, compiled for the host, in place of the CPU's.
#include "cpu/runtime/builds.h"

std::span<const torch_ops::cpu::Build> torch_ops::cpu::builds() {
  static const Build build{"cuda_harness", 0, cuda_kernels()};
  return {&build, 1};
}
