#pragma once

#include <cstdint>

namespace torch_ops::cpu {

// The most terms that are added one after another in float32. Each addition can lose 2^-24 of the
// total, so with the few roundings that follow, a sum stays within 1e-5 of its terms' magnitudes.
inline constexpr int64_t kShortSum = 128;

}  // namespace torch_ops::cpu
