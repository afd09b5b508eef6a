// The CPU's arithmetic for reducers. core/reducers.h says what each function means.
#pragma once

#include <limits>

#include "cpu/simd/convert.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

struct VectorMath {
  template <class Number>
  using One = Vec<Number, 1>;
  template <class V>
  using Offset = IntsFor<V>;
  template <class V>
  using UnsignedFor = Vec<std::make_unsigned_t<IntFor<LaneOf<V>>>, kWidth<V>>;

  template <class V, class Number>
  TORCH_OPS_INLINE static V constant(Number number) {
    return splat<V>(number);
  }

  template <class Mask, class V>
  TORCH_OPS_INLINE static V select(Mask mask, V yes, V no) {
    return mask ? yes : no;
  }

  template <class V>
  TORCH_OPS_INLINE static auto keeps_maximum(V earlier, V later) {
    return (later <= earlier) | (earlier != earlier);
  }

  template <class V>
  TORCH_OPS_INLINE static V maximum(V earlier, V later) {
    const V larger = later > earlier ? later : earlier;
    if constexpr (std::is_floating_point_v<LaneOf<V>>) {
      return reinterpret<V>(reinterpret<IntsFor<V>>(larger) | (later != later));  // all ones: a NaN
    }
    return larger;
  }

#ifdef __AVX512F__
  // One comparison can mask another, which GCC does not find by itself.
  struct AllBut {
    __mmask16 lanes;
  };

  TORCH_OPS_INLINE static AllBut keeps_maximum(Vec<float> earlier, Vec<float> later) {
    return {_mm512_mask_cmp_ps_mask(are_numbers(earlier), later, earlier, _CMP_NLE_UQ)};
  }

  template <class V>
  TORCH_OPS_INLINE static V select(AllBut mask, V yes, V no) {
    return reinterpret<V>(
        _mm512_mask_mov_epi32(reinterpret<__m512i>(yes), mask.lanes, reinterpret<__m512i>(no)));
  }

  TORCH_OPS_INLINE static Vec<float> maximum(Vec<float> earlier, Vec<float> later) {
    return _mm512_mask_max_ps(later, are_numbers(later), later, earlier);
  }

  TORCH_OPS_INLINE static __mmask16 are_numbers(Vec<float> v) {
    return _mm512_cmp_ps_mask(v, v, _CMP_ORD_Q);
  }
#endif

  template <class V, class Number>
  TORCH_OPS_INLINE static V exclusive_or(V value, Number key) {
    using Ints = IntsFor<V>;
    return reinterpret<V>(reinterpret<Ints>(value) ^ reinterpret<Ints>(splat<V>(key)));
  }

  template <class V>
  TORCH_OPS_INLINE static V plus(V a, V b) {
    if constexpr (std::is_integral_v<LaneOf<V>>) {
      return reinterpret<V>(reinterpret<UnsignedFor<V>>(a) + reinterpret<UnsignedFor<V>>(b));
    } else {
      return a + b;
    }
  }

  // It wraps, as plus() does.
  template <class V>
  TORCH_OPS_INLINE static V times(V a, V b) {
    if constexpr (std::is_integral_v<LaneOf<V>>) {
      return reinterpret<V>(reinterpret<UnsignedFor<V>>(a) * reinterpret<UnsignedFor<V>>(b));
    } else {
      return a * b;
    }
  }

  template <class V>
  TORCH_OPS_INLINE static V power_of_two(V rounded) {
    constexpr int kFractionBits = std::numeric_limits<LaneOf<V>>::digits - 1;
    return reinterpret<V>((reinterpret<UnsignedFor<V>>(rounded) << kFractionBits) +
                          reinterpret<UnsignedFor<V>>(splat<V>(1)));
  }

  template <class V>
  TORCH_OPS_INLINE static V clamp(V value, float lowest, float highest) {
    value = value > lowest ? value : splat<V>(lowest);
    return value < highest ? value : splat<V>(highest);
  }

  template <class V>
  TORCH_OPS_INLINE static V quotient(V sum, V divisor) {
    return sum / divisor;
  }

  // For results below 2^22 in magnitude.
  template <class Formula, class V, class Divisors>
  TORCH_OPS_INLINE static V rounded(const Formula& formula, V sum, Divisors divisor) {
    // Floats near this have no fraction bits, so adding it rounds. Its low 22 bits are zero.
    constexpr float kRounder = 0x1.8p23f;
    const auto low_bits = [&](auto sums, auto divisors) TORCH_OPS_LAMBDA_INLINE {
      const auto result = formula(convert<float>(sums), convert<float>(divisors)) + kRounder;
      return reinterpret<Vec<int32_t, kWidth<decltype(sums)>>>(result);
    };
    if constexpr (sizeof(LaneOf<V>) == 2 && kWidth<V> > 1) {
      // Even and odd lanes, as the halves of 32-bit ones.
      using Halves = Vec<int32_t, kWidth<V> / 2>;
      const auto even = [](V v)
                            TORCH_OPS_LAMBDA_INLINE { return reinterpret<Halves>(v) << 16 >> 16; };
      const auto odd = [](V v) TORCH_OPS_LAMBDA_INLINE { return reinterpret<Halves>(v) >> 16; };
      return reinterpret<V>((low_bits(even(sum), even(divisor)) & 0xffff) |
                            low_bits(odd(sum), odd(divisor)) << 16);
    } else {
      return convert<LaneOf<V>>(low_bits(sum, divisor) - reinterpret<int32_t>(kRounder));
    }
  }
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
