// Vocabulary shared by the operators and by every kernel. Nothing in core/ knows about tensors.
#pragma once

#include <bit>
#include <cstdint>

// Always inlined: an out-of-line copy compiled for AVX-512 could be linked into baseline callers.
#ifdef __CUDACC__
#define TORCH_OPS_INLINE __host__ __device__ __forceinline__
#else
#define TORCH_OPS_INLINE __attribute__((always_inline)) inline
#endif

#define TORCH_OPS_LAMBDA_INLINE __attribute__((always_inline))

// Marks the few names by which the kernels' library and a binding reach each other.
#define TORCH_OPS_SHARED __attribute__((visibility("default")))

namespace torch_ops {

// The element types that kernels do arithmetic on. Kernels that only move data take a byte count.
enum class Element : uint8_t {
  float16,
  bfloat16,
  float32,
  float64,
  uint8,
  int8,
  int16,
  int32,
  int64,
};

// The end of every choice between element types. The operators have refused all that get here.
[[noreturn]] TORCH_OPS_SHARED void no_kernel_for_element();

TORCH_OPS_INLINE constexpr int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

TORCH_OPS_INLINE constexpr int64_t greatest(int64_t a, int64_t b) {
  return a > b ? a : b;
}

// The divisions take a dividend of either sign and a positive divisor.
TORCH_OPS_INLINE constexpr int64_t floor_div(int64_t a, int64_t b) {
  return b == 1 ? a : a / b - (a % b < 0 ? 1 : 0);
}

TORCH_OPS_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return -floor_div(-a, b);
}

TORCH_OPS_INLINE constexpr int64_t round_up(int64_t a, int64_t multiple) {
  return ceil_div(a, multiple) * multiple;
}

// How many bits hold every number from 0 to `largest`. Only for the host.
__attribute__((always_inline)) constexpr int bits_for(int64_t largest) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(largest)));
}

// The half-open interval [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  TORCH_OPS_INLINE bool operator==(Range other) const {
    return begin == other.begin && end == other.end;
  }
  TORCH_OPS_INLINE int64_t size() const { return end - begin; }
  TORCH_OPS_INLINE bool contains(int64_t i) const { return i >= begin && i < end; }
  TORCH_OPS_INLINE Range shifted(int64_t by) const { return {begin + by, end + by}; }

  // The part inside [0, limit). If there is none, an empty range.
  TORCH_OPS_INLINE Range clipped(int64_t limit) const {
    const int64_t first = least(greatest(begin, 0), limit);
    return {first, greatest(least(end, limit), first)};
  }
};

}  // namespace torch_ops
