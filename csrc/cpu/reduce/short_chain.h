#pragma once

#include <cstdint>

namespace torch_ops::cpu {

// The most merges that are made one after another in float32. Each addition can lose 2^-24 of the
// total, so with the few roundings that follow, a sum stays within 1e-5 of its terms' magnitudes.
inline constexpr int64_t kShortChain = 128;

}  // namespace torch_ops::cpu
