#pragma once

#include <vector_types.h>

#include "program.h"
#include "ptx.h"

namespace ptx {

struct Launch {
  dim3 grid, block;
  size_t dynamic_shared_bytes = 0;
};

// Its counts are empty unless the settings ask for them.
Counts run_grid(const Program& program, const Launch& launch,
                std::span<const std::byte> parameters);

}  // namespace ptx
