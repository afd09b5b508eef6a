#pragma once

#include "warp.h"

namespace ptx {

enum class Use {
  read,
  read_only,  // with a promise that the launch does not write there
  write,
  atomic,
};

// What one instruction asks of memory.
struct Access {
  Use use;
  Mask lanes;
  const Lanes& addresses;
  int bytes;
  uint32_t used_bytes = ~0u;  // the others need not have been written
};

struct Pointers : std::array<std::byte*, kLanes> {
  Mask rewrites = 0;  // the lanes that store where this launch already has, in an output
};

}  // namespace ptx
