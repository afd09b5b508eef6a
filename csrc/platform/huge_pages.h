#pragma once

#include <c10/core/Allocator.h>

namespace torch_ops {

// For results on the CPU. Large ones get huge pages: a kernel runs at the speed of memory, and 4 KB
// pages would make it wait for the TLB, and several times longer to fault them in.
c10::Allocator& huge_page_allocator();

// Gives the system what freed results have left, and later the memory of those that are alive now.
void release_spare_pages();

}  // namespace torch_ops
