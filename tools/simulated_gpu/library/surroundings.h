#pragma once

namespace simulated_gpu {

// If a test has planted one that comes as a kernel's call begins.
void make_planted_mistake();

}  // namespace simulated_gpu
