// Instructions that C++ has no words for.
#pragma once

#include <vector_types.h>

#include <cstring>

#include "core/common.h"

#define TORCH_OPS_DEVICE __device__ __forceinline__

namespace torch_ops::cuda {

inline constexpr int kWarpThreads = 32;

// std::bit_cast refuses CUDA's pairs of halves.
template <class To, class From>
TORCH_OPS_DEVICE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

// For memory that the kernel does not write. The load is volatile, or the compiler would sink it
// into the branch that uses its value, where it could not be in flight with the others.
template <class T>
TORCH_OPS_DEVICE T read_only(const T* source) {
  if constexpr (sizeof(T) == 1) {
    uint32_t bits;
    asm volatile("ld.global.nc.u8 %0, [%1];" : "=r"(bits) : "l"(source));
    __builtin_assume(bits <= UINT8_MAX);
    return same_bits<T>(static_cast<uint8_t>(bits));
  } else if constexpr (sizeof(T) == 2) {
    uint16_t bits;
    asm volatile("ld.global.nc.u16 %0, [%1];" : "=h"(bits) : "l"(source));
    return same_bits<T>(bits);
  } else if constexpr (sizeof(T) == 4) {
    uint32_t bits;
    asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(bits) : "l"(source));
    return same_bits<T>(bits);
  } else if constexpr (sizeof(T) == 8) {
    uint2 bits;
    asm volatile("ld.global.nc.v2.u32 {%0, %1}, [%2];" : "=r"(bits.x), "=r"(bits.y) : "l"(source));
    return same_bits<T>(bits);
  } else {
    uint4 bits[sizeof(T) / sizeof(uint4)];
    const auto* next = reinterpret_cast<const uint4*>(source);
#pragma unroll
    for (auto& [x, y, z, w] : bits) {
      asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                   : "l"(next++));
    }
    return same_bits<T>(bits);
  }
}

// Compares as unsigned, so that -1 stands for "none yet".
TORCH_OPS_DEVICE void keep_least(int64_t* target, int64_t value) {
  atomicMin(reinterpret_cast<unsigned long long*>(target), static_cast<unsigned long long>(value));
}

// These return what was there.
TORCH_OPS_DEVICE int32_t keep_greatest(int32_t* target, int32_t value) {
  return atomicMax(target, value);
}

TORCH_OPS_DEVICE int64_t keep_greatest(int64_t* target, int64_t value) {
  return atomicMax(reinterpret_cast<long long*>(target), static_cast<long long>(value));
}

// Every lane calls it.
TORCH_OPS_DEVICE uint32_t least_in_warp(uint32_t value) {
#pragma unroll
  for (int distance = kWarpThreads / 2; distance > 0; distance /= 2)
    value = min(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

// Within one unit in the last place, for a normal number with a normal reciprocal.
TORCH_OPS_INLINE float rough_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

}  // namespace torch_ops::cuda
