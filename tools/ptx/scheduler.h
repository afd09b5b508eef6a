#pragma once

#include "program.h"

namespace ptx {

// Runs a warp until each of its lanes has left or has come to a barrier.
void run_warp(const Program& program, Warp& warp);

// For a block whose warps have all been run. Lets them past their barrier, or returns false if they
// have all left.
bool release_barrier(const Program& program, std::span<Warp> warps, int threads);

}  // namespace ptx
