// Vectors, as the GCC and Clang extension provides them: operators work lane by lane, and the same
// source gives SSE2, NEON, AVX2 or AVX-512. A vector of one lane serves as the scalar fallback.
//
// Every .isa file is compiled once per instruction set, inside the namespace TORCH_OPS_ISA.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "core/common.h"

// For a loop with a constant count, so that the arrays that it indexes live in registers. It
// compiles much sooner than unrolled(), which is for an index that must itself be a constant.
#define TORCH_OPS_UNROLL _Pragma("GCC unroll 16")

namespace torch_ops::cpu::TORCH_OPS_ISA {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

inline constexpr int kCacheLine = 64;

// How far ahead to prefetch a sequential stream. Hardware prefetchers stop at each 4 KB page.
inline constexpr int64_t kStreamAhead = 3072;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};

template <class T, int N = kLanes<T>>
using Vec = typename VectorOf<T, N>::type;

template <class V>
using LaneOf = std::remove_cvref_t<decltype(std::declval<V>()[0])>;

template <class V>
inline constexpr int kWidth = sizeof(V) / sizeof(LaneOf<V>);

// The signed integer as wide as T: a lane of a comparison's result.
template <class T>
using IntFor =
    std::conditional_t<sizeof(T) == 1, int8_t,
                       std::conditional_t<sizeof(T) == 2, int16_t,
                                          std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>>;

template <class V>
using IntsFor = Vec<IntFor<LaneOf<V>>, kWidth<V>>;

// Calls body(0) ... body(kCount - 1), each index a compile-time constant.
template <int kCount, class Body>
TORCH_OPS_INLINE void unrolled(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) TORCH_OPS_LAMBDA_INLINE {
    (body(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

// Calls body(value) with `value` as a compile-time constant if it is one of kValues.
template <int... kValues, class Body>
TORCH_OPS_INLINE bool with_constant(int64_t value, const Body& body) {
  return ((value == kValues && (body(std::integral_constant<int, kValues>()), true)) || ...);
}

template <class To, class From>
TORCH_OPS_INLINE To reinterpret(From from) {
  return __builtin_bit_cast(To, from);
}

template <class V>
TORCH_OPS_INLINE V splat(LaneOf<V> value) {
  return value - V{};  // unlike adding zero, keeps -0
}

template <class V>
TORCH_OPS_INLINE V lane_numbers() {
  return []<int... kLane>(std::integer_sequence<int, kLane...>) TORCH_OPS_LAMBDA_INLINE {
    return V{static_cast<LaneOf<V>>(kLane)...};
  }(std::make_integer_sequence<int, kWidth<V>>());
}

// Each lane's number, divided by a positive `divisor`.
template <class Ints>
TORCH_OPS_INLINE Ints lane_quotients(int64_t divisor) {
  constexpr int N = kWidth<Ints>, kShift = 12;
  const auto reciprocal = static_cast<LaneOf<Ints>>(ceil_div(1 << kShift, least(divisor, N)));
  return lane_numbers<Ints>() * reciprocal >> kShift;
}

// All ones in the lanes whose number is in `lanes`.
template <class Ints>
TORCH_OPS_INLINE Ints lane_mask(Range lanes) {
  const Range inside = lanes.clipped(kWidth<Ints>);
  const auto numbers = lane_numbers<Ints>();
  return (numbers >= static_cast<LaneOf<Ints>>(inside.begin)) &
         (numbers < static_cast<LaneOf<Ints>>(inside.end));
}

// Lanes of `yes` where `mask` is all ones, and of `no` where it is zero.
template <class V>
TORCH_OPS_INLINE V blend(IntsFor<V> mask, V yes, V no) {
  return mask < 0 ? yes : no;
}

// No access needs alignment.
template <class V>
TORCH_OPS_INLINE V load(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
TORCH_OPS_INLINE void store(void* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

// For an index or offset, which another thread may be changing: what is checked is what is used.
template <class Integer>
TORCH_OPS_INLINE int64_t load_once(const Integer* from) {
  return *static_cast<const volatile Integer*>(from);
}

template <int N, class Integer>
TORCH_OPS_INLINE Vec<Integer, N> load_once(const Integer* from) {
  typedef Integer Unaligned __attribute__((vector_size(N * sizeof(Integer)), aligned(1)));
  return *reinterpret_cast<const volatile Unaligned*>(from);
}

// Copies `bytes`, a multiple of kUnit up to 2 * kChunk, as two overlapping power-of-two chunks.
template <int kChunk, int kUnit>
TORCH_OPS_INLINE void copy_short(void* to, const void* from, int64_t bytes) {
  if (bytes >= kChunk) {
    std::memcpy(to, from, kChunk);
    std::memcpy(static_cast<char*>(to) + bytes - kChunk,
                static_cast<const char*>(from) + bytes - kChunk, kChunk);
  } else if constexpr (kChunk > kUnit) {
    copy_short<kChunk / 2, kUnit>(to, from, bytes);
  }
}

// Stores the first `count` lanes, from none to all, and touches no other memory.
template <class V>
TORCH_OPS_INLINE void store_first(void* to, V value, int64_t count) {
  const int64_t bytes = count * static_cast<int64_t>(sizeof(LaneOf<V>));
  if (count == 1) return store(to, value[0]);
#ifdef __AVX512F__
  if constexpr (sizeof(V) >= 16) {
    const uint64_t mask = bytes >= 64 ? ~uint64_t{0} : (uint64_t{1} << bytes) - 1;
    // Lanes that are masked off still pay for straddling cache lines.
    if (bytes <= 16) return _mm_mask_storeu_epi8(to, mask, load<__m128i>(&value));
    if constexpr (sizeof(V) == 64) _mm512_mask_storeu_epi8(to, mask, reinterpret<__m512i>(value));
    if constexpr (sizeof(V) == 32) _mm256_mask_storeu_epi8(to, mask, reinterpret<__m256i>(value));
    return;
  }
#endif
  copy_short<sizeof(V) / 2, sizeof(LaneOf<V>)>(to, &value, bytes);
}

// Any address is safe to prefetch, so this one is computed as an integer. But an absent page costs
// a page walk each time, so a lead that grows with the data must not leave the array.
template <int kCacheLevel = 1>
TORCH_OPS_INLINE void prefetch(const void* base, int64_t bytes_ahead = 0) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + bytes_ahead;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), /*rw=*/0, 4 - kCacheLevel);
}

// Prefetches as many lines as `kBytes` of a stream fill.
template <int kBytes>
TORCH_OPS_INLINE void prefetch_span(const void* base, int64_t bytes_ahead) {
  TORCH_OPS_UNROLL for (int line = 0; line < kBytes; line += kCacheLine) {
    prefetch(base, bytes_ahead + line);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
