// Moving lanes between vectors, without going through memory.
#pragma once

#include <bit>

#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Lane i of the result is lane `pick(i)` of a and b laid end to end.
template <class V, class Pick>
TORCH_OPS_INLINE V shuffle(V a, V b, Pick) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) TORCH_OPS_LAMBDA_INLINE {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pick()(kLane)...);
#else
    constexpr IntsFor<V> kPicks{static_cast<IntFor<LaneOf<V>>>(Pick()(kLane))...};
    return __builtin_shuffle(a, b, kPicks);
#endif
  }(std::make_integer_sequence<int, kWidth<V>>());
}

// Lane i of the result is lane `picks[i]`, modulo the width.
template <class V>
TORCH_OPS_INLINE V permute(V v, IntsFor<V> picks) {
#ifdef __aarch64__
  if constexpr (kWidth<V> == 4 && sizeof(V) == kVectorBytes) {
    const auto bytes = reinterpret<uint8x16_t>((picks & 3) * 0x04040404 + 0x03020100);
    return reinterpret<V>(vqtbl1q_u8(reinterpret<uint8x16_t>(v), bytes));
  }
#endif
#ifdef __clang__
  V result;
  for (int lane = 0; lane < kWidth<V>; ++lane) result[lane] = v[picks[lane] & (kWidth<V> - 1)];
  return result;
#else
  return __builtin_shuffle(v, picks);
#endif
}

// The most lanes that permute() can take in one instruction.
template <class T>
inline constexpr int kPermutedLanes =
#if defined(__AVX2__) || defined(__aarch64__)
    sizeof(T) > 8                               ? 1
    : sizeof(T) >= (kVectorBytes == 64 ? 2 : 4) ? kLanes<T>
                                                : 16 / sizeof(T);
#else
    1;
#endif

// Lane i of the result is lane `Pick()(i)` of all the vectors laid end to end.
template <class Pick, class V, int kCount>
TORCH_OPS_INLINE V shuffle_many(const V (&vectors)[kCount]) {
  constexpr int N = kWidth<V>;
  V result = shuffle(vectors[0], vectors[1], [](int i) { return Pick()(i) % (2 * N); });
  unrolled<kCount - 2>([&](auto extra) TORCH_OPS_LAMBDA_INLINE {
    constexpr int kSource = decltype(extra)::value + 2;
    result = shuffle(result, vectors[kSource],
                     [](int i) { return Pick()(i) / N == kSource ? N + Pick()(i) % N : i; });
  });
  return result;
}

// Shuffles cost least if they stay within blocks of this many lanes.
template <class V>
inline constexpr int kCheapShuffleLanes =
    kVectorBytes == 64 && sizeof(LaneOf<V>) > 1 ? kWidth<V> : 16 / sizeof(LaneOf<V>);

// Which round of a deal ends up in `lane`, if no element leaves its block of kBlock lanes.
template <int N, int kWays, int kBlock>
TORCH_OPS_INLINE constexpr int dealt_to(int lane) {
  const int position = lane % kBlock * kWays;
  return (position / kBlock * N + lane / kBlock * kBlock + position % kBlock) / kWays;
}

template <int N, int kWays, int kBlock, int kWay>
struct PickDealt {
  constexpr int operator()(int lane) const {
    return dealt_to<N, kWays, kBlock>(lane) * kWays + kWay;
  }
};

template <int kWays, int kPart, int N>
struct PickInterleaved {
  constexpr int operator()(int lane) const {
    const int position = kPart * N + lane;
    return position % kWays * N + position / kWays;
  }
};

// Deals a sequence out like cards: afterwards v[p] holds its elements p, p + kWays, p + 2 kWays...
// With a kBlock, which kWays must divide, their order is that of dealt_to().
template <int kBlock = 0, class V, int kWays>
TORCH_OPS_INLINE void deal(V (&v)[kWays]) {
  if constexpr (kWays > 2 && kWays % 2 == 0) {
    constexpr int kHalf = kWays / 2;
    V even[kHalf];
    V odd[kHalf];
    TORCH_OPS_UNROLL for (int i = 0; i < kHalf; ++i) {
      V pair[] = {v[2 * i], v[2 * i + 1]};
      deal<kBlock>(pair);
      even[i] = pair[0];
      odd[i] = pair[1];
    }
    deal<kBlock>(even);
    deal<kBlock>(odd);
    TORCH_OPS_UNROLL for (int i = 0; i < kHalf; ++i) {
      v[2 * i] = even[i];
      v[2 * i + 1] = odd[i];
    }
  } else if constexpr (kWays > 1) {
    V dealt[kWays];
    unrolled<kWays>([&](auto way) TORCH_OPS_LAMBDA_INLINE {
      dealt[way] = shuffle_many<
          PickDealt<kWidth<V>, kWays, kBlock == 0 ? kWidth<V> : kBlock, decltype(way)::value>>(v);
    });
    TORCH_OPS_UNROLL for (int way = 0; way < kWays; ++way) v[way] = dealt[way];
  }
}

// The inverse of deal().
template <class V, int kWays>
TORCH_OPS_INLINE void interleave(V (&v)[kWays]) {
  if constexpr (kWays > 2 && kWays % 2 == 0) {
    constexpr int kHalf = kWays / 2;
    V even[kHalf];
    V odd[kHalf];
    TORCH_OPS_UNROLL for (int i = 0; i < kHalf; ++i) {
      even[i] = v[2 * i];
      odd[i] = v[2 * i + 1];
    }
    interleave(even);
    interleave(odd);
    TORCH_OPS_UNROLL for (int i = 0; i < kHalf; ++i) {
      V pair[] = {even[i], odd[i]};
      interleave(pair);
      v[2 * i] = pair[0];
      v[2 * i + 1] = pair[1];
    }
  } else if constexpr (kWays > 1) {
    V parts[kWays];
    unrolled<kWays>([&](auto part) TORCH_OPS_LAMBDA_INLINE {
      parts[part] = shuffle_many<PickInterleaved<kWays, decltype(part)::value, kWidth<V>>>(v);
    });
    TORCH_OPS_UNROLL for (int part = 0; part < kWays; ++part) v[part] = parts[part];
  }
}

// Interleaves one half of each block of two vectors.
template <int N, int kBlock, int kHalf>
struct PickZipped {
  constexpr int operator()(int lane) const {
    return lane / kBlock * kBlock + lane % 2 * N + (kHalf * kBlock + lane % kBlock) / 2;
  }
};

// Transposes a square. Only the last step, if there is one, moves lanes between blocks.
template <class V, int N, int kBlock = least(N, kCheapShuffleLanes<V>)>
TORCH_OPS_INLINE void transpose(V (&v)[N]) {
  static_assert(N == kWidth<V> && N <= 2 * kBlock);
  unrolled<std::countr_zero(unsigned{kBlock})>([&](auto) TORCH_OPS_LAMBDA_INLINE {
    V zipped[N];
    unrolled<N>([&](auto row) TORCH_OPS_LAMBDA_INLINE {
      constexpr int kRow = decltype(row)::value;
      constexpr int kFirst = kRow / kBlock * kBlock + kRow % kBlock / 2;
      zipped[kRow] = shuffle(v[kFirst], v[kFirst + kBlock / 2], PickZipped<N, kBlock, kRow % 2>());
    });
    TORCH_OPS_UNROLL for (int row = 0; row < N; ++row) v[row] = zipped[row];
  });
  unrolled<N - kBlock>([&](auto row) TORCH_OPS_LAMBDA_INLINE {
    const V upper = v[row];
    const V lower = v[row + kBlock];
    v[row] = shuffle(upper, lower, [](int i) { return i / kBlock * N + i % kBlock; });
    v[row + kBlock] =
        shuffle(upper, lower, [](int i) { return i / kBlock * N + i % kBlock + kBlock; });
  });
}

// Each lane swaps with the one whose number differs by this bit.
template <int kBit, class V>
TORCH_OPS_INLINE V partners(V v) {
  return shuffle(v, v, [](int lane) { return lane ^ kBit; });
}

// Folds the lanes into one with `combine`, which takes and returns whole vectors.
template <class V, int kDistance = kWidth<V> / 2, class Combine>
TORCH_OPS_INLINE LaneOf<V> fold_lanes(V v, const Combine& combine) {
  if constexpr (kDistance == 0) {
    return v[0];
  } else {
    return fold_lanes<V, kDistance / 2>(combine(v, partners<kDistance>(v)), combine);
  }
}

template <class V>
TORCH_OPS_INLINE bool is_any_set(V v) {
  return fold_lanes(v, [](V a, V b) TORCH_OPS_LAMBDA_INLINE { return a | b; }) != 0;
}

// For lanes of 32 or 64 bits.
template <class Ints>
TORCH_OPS_INLINE bool has_lane(Ints v, LaneOf<Ints> value) {
#if defined(__AVX512F__)
  const auto all = reinterpret<__m512i>(v), sought = reinterpret<__m512i>(splat<Ints>(value));
  return sizeof value == 4 ? _mm512_cmpeq_epi32_mask(all, sought) != 0
                           : _mm512_cmpeq_epi64_mask(all, sought) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_epi8(reinterpret<__m256i>(v == value)) != 0;
#else
  const auto halves = reinterpret<Vec<uint64_t>>(v == value);
  return (halves[0] | halves[1]) != 0;
#endif
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
