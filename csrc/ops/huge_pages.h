#pragma once

#include <cstddef>

namespace torch_ops {

// Call on a new result before filling it. Large allocations come fresh from the operating system,
// where faulting in 4 KB at a time takes several times longer than the kernel that fills them.
void prefer_huge_pages(void* data, size_t bytes);

}  // namespace torch_ops
