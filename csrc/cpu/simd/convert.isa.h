// Changing the type of every lane.
#pragma once

#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

#ifdef __aarch64__
// The first lanes of `v`, as many as fill a vector of To.
template <class To, class From>
TORCH_OPS_INLINE Vec<To> widen_first(Vec<From> v) {
  [[maybe_unused]] const auto half =
      reinterpret<Vec<From, kLanes<From> / 2>>(vget_low_u8(reinterpret<uint8x16_t>(v)));
  if constexpr (sizeof(From) == sizeof(To)) {
    return reinterpret<Vec<To>>(v);
  } else if constexpr (std::is_same_v<From, uint8_t>) {
    return widen_first<To, uint16_t>(vmovl_u8(half));
  } else if constexpr (std::is_same_v<From, int8_t>) {
    return widen_first<To, int16_t>(vmovl_s8(half));
  } else if constexpr (std::is_same_v<From, uint16_t>) {
    return widen_first<To, uint32_t>(vmovl_u16(half));
  } else if constexpr (std::is_same_v<From, int16_t>) {
    return widen_first<To, int32_t>(vmovl_s16(half));
  } else if constexpr (std::is_same_v<From, uint32_t>) {
    return reinterpret<Vec<To>>(vmovl_u32(half));
  } else {
    return reinterpret<Vec<To>>(vmovl_s32(half));
  }
}
#endif

// As static_cast on each lane. GCC 12 goes lane by lane for the cases that are spelled out.
template <class To, class V>
TORCH_OPS_INLINE Vec<To, kWidth<V>> convert(V v) {
  using Result = Vec<To, kWidth<V>>;
  using From [[maybe_unused]] = LaneOf<V>;
#ifdef __AVX2__
  constexpr bool kIntegers = std::is_integral_v<From> && std::is_integral_v<To>;
  constexpr bool kFull = kIntegers && kWidth<V> == kLanes<int32_t>;
  constexpr bool kWidens = kFull && sizeof(To) == 4 && sizeof(From) < 4;
  constexpr bool kNarrows = kFull && sizeof(From) == 4 && sizeof(To) < 4;
  constexpr bool kFullWords = kIntegers && kWidth<V> == kLanes<int16_t>;
  constexpr bool kBytesToWords = kFullWords && sizeof(From) == 1 && sizeof(To) == 2;
  constexpr bool kToLongs = kIntegers && kWidth<V> == kLanes<int64_t> && sizeof(To) == 8;
  constexpr bool kSigned = std::is_signed_v<From>;
#endif
#if defined(__AVX512F__)
  constexpr __mmask16 kAll = 0xffff;  // GCC 12 warns about the unmasked forms' own source
  if constexpr (kBytesToWords) {
    const auto x = reinterpret<__m256i>(v);
    return reinterpret<Result>(kSigned ? _mm512_cvtepi8_epi16(x) : _mm512_cvtepu8_epi16(x));
  } else if constexpr (kFullWords && sizeof(From) == 2 && sizeof(To) == 1) {
    return reinterpret<Result>(_mm512_maskz_cvtepi16_epi8(~__mmask32{0}, reinterpret<__m512i>(v)));
  } else if constexpr (kWidens && sizeof(From) == 1) {
    const auto x = reinterpret<__m128i>(v);
    return reinterpret<Result>(kSigned ? _mm512_maskz_cvtepi8_epi32(kAll, x)
                                       : _mm512_maskz_cvtepu8_epi32(kAll, x));
  } else if constexpr (kWidens) {
    const auto x = reinterpret<__m256i>(v);
    return reinterpret<Result>(kSigned ? _mm512_maskz_cvtepi16_epi32(kAll, x)
                                       : _mm512_maskz_cvtepu16_epi32(kAll, x));
  } else if constexpr (kIntegers && kWidth<V> == 8 && sizeof(From) == 2 && sizeof(To) == 4) {
    const auto x = reinterpret<__m128i>(v);
    return reinterpret<Result>(kSigned ? _mm256_cvtepi16_epi32(x) : _mm256_cvtepu16_epi32(x));
  } else if constexpr (kToLongs && sizeof(From) == 1) {
    const __m128i x = _mm_set1_epi64x(reinterpret<int64_t>(v));  // a plain move crashes GCC 12
    return reinterpret<Result>(kSigned ? _mm512_maskz_cvtepi8_epi64(0xff, x)
                                       : _mm512_maskz_cvtepu8_epi64(0xff, x));
  } else if constexpr (kNarrows && sizeof(To) == 1) {
    return reinterpret<Result>(_mm512_maskz_cvtepi32_epi8(kAll, reinterpret<__m512i>(v)));
  } else if constexpr (kNarrows) {
    return reinterpret<Result>(_mm512_maskz_cvtepi32_epi16(kAll, reinterpret<__m512i>(v)));
  }
#elif defined(__AVX2__)
  if constexpr (kBytesToWords) {
    const auto x = reinterpret<__m128i>(v);
    return reinterpret<Result>(kSigned ? _mm256_cvtepi8_epi16(x) : _mm256_cvtepu8_epi16(x));
  } else if constexpr (kWidens && sizeof(From) == 1) {
    const __m128i x = _mm_cvtsi64_si128(reinterpret<int64_t>(v));
    return reinterpret<Result>(kSigned ? _mm256_cvtepi8_epi32(x) : _mm256_cvtepu8_epi32(x));
  } else if constexpr (kWidens) {
    const auto x = reinterpret<__m128i>(v);
    return reinterpret<Result>(kSigned ? _mm256_cvtepi16_epi32(x) : _mm256_cvtepu16_epi32(x));
  } else if constexpr (kToLongs && sizeof(From) == 1) {
    const __m128i x = _mm_cvtsi32_si128(reinterpret<int32_t>(v));
    return reinterpret<Result>(kSigned ? _mm256_cvtepi8_epi64(x) : _mm256_cvtepu8_epi64(x));
  } else if constexpr (kNarrows) {
    const auto x = reinterpret<__m256i>(v & (sizeof(To) == 1 ? 0xff : 0xffff));
    const __m128i words =
        _mm_packus_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
    if constexpr (sizeof(To) == 2) {
      return reinterpret<Result>(words);
    } else {
      return reinterpret<Result>(_mm_cvtsi128_si64(_mm_packus_epi16(words, words)));
    }
  }
#elif defined(__aarch64__)
  constexpr bool kIntegers = std::is_integral_v<From> && std::is_integral_v<To>;
  if constexpr (kIntegers && sizeof(From) < sizeof(To) && sizeof(Result) == kVectorBytes) {
    using Word = IntFor<V>;
    return widen_first<To, From>(reinterpret<Vec<From>>(splat<Vec<Word>>(reinterpret<Word>(v))));
  } else if constexpr (kIntegers && sizeof(From) == 4 && sizeof(To) == 1 && kWidth<V> == 4) {
    const uint16x4_t words = vmovn_u32(reinterpret<uint32x4_t>(v));
    return reinterpret<Result>(reinterpret<uint32x2_t>(vmovn_u16(vcombine_u16(words, words)))[0]);
  } else if constexpr (std::is_same_v<V, Vec<float, 2>> && std::is_same_v<To, double>) {
    return vcvt_f64_f32(v);
  }
#endif
  return __builtin_convertvector(v, Result);
}

template <int N>
TORCH_OPS_INLINE Vec<float, N> widen_float16(Vec<uint16_t, N> half) {
  using Floats = Vec<float, N>;
#if defined(__AVX512F__)
  if constexpr (N == 16) return _mm512_maskz_cvtph_ps(0xffff, reinterpret<__m256i>(half));
#endif
#if defined(__AVX2__)
  if constexpr (N == 8) return _mm256_cvtph_ps(reinterpret<__m128i>(half));
  if constexpr (N == 1) return Floats{_cvtsh_ss(half[0])};
  if constexpr (N == 2 || N == 4) {
    const __m128 all = _mm_cvtph_ps(_mm_cvtsi64_si128(reinterpret<IntFor<decltype(half)>>(half)));
    return load<Floats>(&all);
  }
#elif defined(__aarch64__)
  if constexpr (N == 4) return vcvt_f32_f16(reinterpret<float16x4_t>(half));
  if constexpr (N == 1) return Floats{widen_float16<4>(splat<Vec<uint16_t, 4>>(half[0]))[0]};
#endif
  using Ints = Vec<int32_t, N>;
  const Ints bits = convert<int32_t>(half);
  const Ints magnitude = bits & 0x7fff;
  const Ints normal = (magnitude << 13) + ((127 - 15) << 23);
  const auto subnormal = reinterpret<Ints>(convert<float>(magnitude) * 0x1p-24f);
  const Ints result = magnitude >= 0x7c00 ? normal | 0x7f800000
                      : magnitude < 0x400 ? subnormal
                                          : normal;
  return reinterpret<Floats>(result | (bits & 0x8000) << 16);
}

// Both narrowings round to nearest, ties to even.
template <int N>
TORCH_OPS_INLINE Vec<uint16_t, N> narrow_to_float16(Vec<float, N> value) {
  using Halves [[maybe_unused]] = Vec<uint16_t, N>;
#if defined(__AVX512F__)
  if constexpr (N == 16) return reinterpret<Halves>(_mm512_maskz_cvtps_ph(0xffff, value, 0));
#endif
#if defined(__AVX2__)
  if constexpr (N == 8) return reinterpret<Halves>(_mm256_cvtps_ph(value, 0));
  if constexpr (N == 1) return Halves{_cvtss_sh(value[0], 0)};
  if constexpr (N == 2 || N == 4) {
    __m128 all{};
    store(&all, value);
    return reinterpret<Halves>(
        static_cast<IntFor<Halves>>(_mm_cvtsi128_si64(_mm_cvtps_ph(all, 0))));
  }
#elif defined(__aarch64__)
  if constexpr (N == 4) return reinterpret<Halves>(vcvt_f16_f32(value));
  if constexpr (N == 1) return Halves{narrow_to_float16<4>(splat<Vec<float>>(value[0]))[0]};
#endif
  using Words = Vec<uint32_t, N>;
  const auto bits = reinterpret<Words>(value);
  const Words magnitude = bits & 0x7fffffff;
  const Words normal = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Beside 0.5, a float's last place is worth 2^-24, so the addition does the rounding.
  const Words subnormal = reinterpret<Words>(reinterpret<Vec<float, N>>(magnitude) + 0.5f) -
                          reinterpret<uint32_t>(0.5f);
  Words result = magnitude < reinterpret<uint32_t>(0x1p-14f) ? subnormal : normal;
  result = magnitude >= reinterpret<uint32_t>(0x1p16f) ? splat<Words>(0x7c00) : result;
  result = value != value ? splat<Words>(0x7e00) : result;
  return convert<uint16_t>(result | (bits >> 16 & 0x8000));
}

template <int N>
TORCH_OPS_INLINE Vec<uint16_t, N> narrow_to_bfloat16(Vec<float, N> value) {
  using Words = Vec<uint32_t, N>;
  const auto bits = reinterpret<Words>(value);
  const Words rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  return convert<uint16_t>(value != value ? splat<Words>(0x7fc0) : rounded);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
