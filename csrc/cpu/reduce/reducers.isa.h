// What a window is reduced to. Every pooling strategy is written once against this interface:
//
//   Stored, Lane     the element in memory, and in registers
//   neutral()        a value that changes no result, so that it can stand in for padding
//   add(total, cell) takes in the next cell in row-major order
//   Note             a number per window that depends on where the borders cut it;
//                    note(geometry, axis, o) is one axis's part of it, and join() merges two parts
//   finish(total, note, cells added)
#pragma once

#include <limits>

#include "core/pool_geometry.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// A cell or a running result. Only ArgMax uses the offset; elsewhere the compiler drops it.
template <class V>
struct Cell {
  V value;
  IntsFor<V> offset;
};

template <class T, class LaneType = Compute<T>>
struct Max {
  using Stored = T;
  using Lane = LaneType;
  using Note = IntFor<Lane>;
  static constexpr bool kIsMax = true;
  static constexpr bool kTracksOffsets = false;
  static constexpr bool kUsesNotes = false;

  static constexpr Lane neutral() {
    using Limits = std::numeric_limits<Lane>;
    constexpr Lane kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    return kLowest;
  }

  // A tie keeps the earlier cell, which shows in the sign of a zero. A NaN is never replaced.
  template <class V>
  TORCH_OPS_INLINE static V larger(V best, V next) {
#ifdef __AVX512F__
    if constexpr (std::is_same_v<V, Vec<float>>) {
      return _mm512_mask_max_ps(next, _mm512_cmp_ps_mask(next, next, _CMP_ORD_Q), next, best);
    }
#endif
    best = next > best ? next : best;
    if constexpr (std::is_floating_point_v<Lane>) {
      best = reinterpret<V>(reinterpret<IntsFor<V>>(best) | (next != next));  // all ones is a NaN
    }
    return best;
  }

  template <class V>
  TORCH_OPS_INLINE static void add(Cell<V>& best, Cell<V> next) {
    best.value = larger(best.value, next.value);
  }

  static Note note(const PoolGeometry&, int, int64_t) { return 0; }
  template <class Notes>
  TORCH_OPS_INLINE static Notes join(Notes a, Notes) {
    return a;
  }
  template <class V, class Notes>
  TORCH_OPS_INLINE static void finish(Cell<V>&, Notes, int64_t) {}
};

// Lanes are at least 32 bits wide, so that the matching integers can hold any offset.
template <class T>
struct ArgMax : Max<T, std::conditional_t<sizeof(Compute<T>) < 4, int32_t, Compute<T>>> {
  using Lane = typename ArgMax::Max::Lane;
  using Note = IntFor<Lane>;  // the offset of the first real cell
  static constexpr bool kTracksOffsets = true;
  static constexpr bool kUsesNotes = true;

  template <class V>
  TORCH_OPS_INLINE static void add(Cell<V>& best, Cell<V> next) {
#ifdef __AVX512F__
    if constexpr (std::is_same_v<V, Vec<float>>) {
      const __mmask16 wins =
          _mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(best.value, best.value, _CMP_ORD_Q),
                                  next.value, best.value, _CMP_NLE_UQ);
      best.value = _mm512_mask_mov_ps(best.value, wins, next.value);
      best.offset = reinterpret<IntsFor<V>>(_mm512_mask_mov_epi32(
          reinterpret<__m512i>(best.offset), wins, reinterpret<__m512i>(next.offset)));
      return;
    }
#endif
    const auto keeps = (next.value <= best.value) | (best.value != best.value);
    best.value = keeps ? best.value : next.value;
    best.offset = keeps ? best.offset : next.offset;
  }

  static Note note(const PoolGeometry& geometry, int axis, int64_t o) {
    return geometry.axes[axis].real_taps(o).begin * geometry.offset_step(axis);
  }
  template <class Notes>
  TORCH_OPS_INLINE static Notes join(Notes a, Notes b) {
    return a + b;
  }

  // Padding can only have won a tie in which every cell is neutral.
  template <class V, class Notes>
  TORCH_OPS_INLINE static void finish(Cell<V>& best, Notes first_real, int64_t) {
    best.offset = best.value == ArgMax::neutral() ? first_real : best.offset;
  }
};

// A Max or ArgMax for data known to hold no NaN, which takes half the comparisons.
template <class Reduction>
struct WithoutNaN : Reduction {
  template <class V>
  TORCH_OPS_INLINE static void add(Cell<V>& best, Cell<V> next) {
    if constexpr (Reduction::kTracksOffsets)
      best.offset = best.value < next.value ? next.offset : best.offset;
    best.value = next.value > best.value ? next.value : best.value;
  }
};

// The reduction for a total that takes in only cells, and no other totals. A float maximum can then
// note NaNs on the side, in the spare offset, which saves one operation in three.
template <class Reduction>
struct OfCells : Reduction {};

#if defined(__AVX2__) && !defined(__AVX512F__)
template <class T>
struct OfCells<Max<T, float>> : Max<T, float> {
  using Max<T, float>::add;

  TORCH_OPS_INLINE static void add(Cell<Vec<float>>& best, Cell<Vec<float>> next) {
    using V = Vec<float>;
    best.value = _mm256_max_ps(next.value, best.value);
    // All ones is itself a NaN, so it stays.
    best.offset = reinterpret<IntsFor<V>>(
        _mm256_cmp_ps(reinterpret<V>(best.offset), next.value, _CMP_UNORD_Q));
  }

  template <class V, class Notes>
  TORCH_OPS_INLINE static void finish(Cell<V>& best, Notes, int64_t) {
    best.value = reinterpret<V>(reinterpret<IntsFor<V>>(best.value) | best.offset);
  }
};
#endif

template <class T, class LaneType, class Divisor>
struct Sum {
  using Stored = T;
  using Lane = LaneType;
  using Note = Divisor;
  static constexpr bool kIsMax = false;
  static constexpr bool kTracksOffsets = false;
  static constexpr bool kUsesNotes = true;

  template <class V>
  TORCH_OPS_INLINE static void add(Cell<V>& total, Cell<V> next) {
    total.value += next.value;
  }

  static Note note(const PoolGeometry& geometry, int axis, int64_t o) {
    return static_cast<Note>(geometry.divisor_factor(axis, o));
  }
  template <class Notes>
  TORCH_OPS_INLINE static Notes join(Notes a, Notes b) {
    return static_cast<Notes>(a * b);
  }
};

template <class T>
struct Mean : Sum<T, Compute<T>, Compute<T>> {
  static constexpr Compute<T> neutral() { return 0; }

  template <class V>
  TORCH_OPS_INLINE static void finish(Cell<V>& total, V divisor, int64_t) {
    total.value /= divisor;
  }
};

// Whether a long window needs a Carry.
template <class Reduction>
inline constexpr bool kAddsFloat32 =
    !Reduction::kIsMax && std::is_same_v<typename Reduction::Lane, float>;

// Codes are summed as they are, in the narrowest lanes that cannot overflow, and their zero points
// are taken off at the end.
template <class T, class LaneType>
struct QuantizedMean : Sum<T, LaneType, std::conditional_t<sizeof(LaneType) == 2, int16_t, float>> {
  explicit QuantizedMean(const Requantization& rule) : rule_(rule) {}

  // With room for the neutral cells that a strategy may add.
  static bool can_hold(const PoolGeometry& geometry) {
    constexpr int64_t kCells = std::numeric_limits<LaneType>::max() / 256 - kLanes<LaneType>;
    return geometry.window_cells() <= kCells &&
           (sizeof(LaneType) > 2 || geometry.divisor_override == 0);
  }

  LaneType neutral() const { return static_cast<LaneType>(rule_.input_zero_point); }

  // Wraps, because a tile's garbage cells can grow without bound.
  template <class V>
  TORCH_OPS_INLINE static void add(Cell<V>& total, Cell<V> next) {
    using Unsigned = Vec<std::make_unsigned_t<LaneType>, kWidth<V>>;
    total.value =
        reinterpret<V>(reinterpret<Unsigned>(total.value) + reinterpret<Unsigned>(next.value));
  }

  template <class V, class Notes>
  TORCH_OPS_INLINE void finish(Cell<V>& total, Notes divisors, int64_t cells) const {
    add(total, Cell<V>{splat<V>(static_cast<LaneType>(-cells * neutral()))});
    const V sums = total.value;
    if constexpr (sizeof(LaneType) == 2 && kWidth<V> > 1) {
      // Even and odd lanes, as the halves of 32-bit ones.
      using Pairs = Vec<int32_t, kWidth<V> / 2>;
      const auto even = [](V v)
                            TORCH_OPS_LAMBDA_INLINE { return reinterpret<Pairs>(v) << 16 >> 16; };
      const auto odd = [](V v) TORCH_OPS_LAMBDA_INLINE { return reinterpret<Pairs>(v) >> 16; };
      total.value = reinterpret<V>((codes(even(sums), even(divisors)) & 0xffff) |
                                   codes(odd(sums), odd(divisors)) << 16);
    } else {
      total.value = convert<LaneType>(codes(sums, divisors));
    }
  }

 private:
  // The codes are the low 16 bits of each lane.
  template <class V, class Notes>
  TORCH_OPS_INLINE Vec<int32_t, kWidth<V>> codes(V sums, Notes divisors) const {
    using Floats = Vec<float, kWidth<V>>;
    Floats code = convert<float>(sums) * (rule_.scale_ratio / convert<float>(divisors)) +
                  static_cast<float>(rule_.output_zero_point);
    code = code > lowest_ ? code : splat<Floats>(lowest_);
    code = code < highest_ ? code : splat<Floats>(highest_);
    // Floats near this have no fraction bits, so adding it rounds half to even.
    return reinterpret<Vec<int32_t, kWidth<V>>>(code + 0x1.8p23f);
  }

  Requantization rule_;
  // Not constants, which GCC would compare and blend instead of taking a maximum.
  float lowest_ = std::numeric_limits<T>::lowest();
  float highest_ = std::numeric_limits<T>::max();
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
