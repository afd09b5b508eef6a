// Owns the namespace. Each family adds its operators as a fragment.
#include <torch/library.h>

#include "core/kernels.h"

TORCH_LIBRARY(torch_ops, m) {
  m.def("_cpu_capability() -> str", [] { return std::string(torch_ops::cpu_capability()); });
}
