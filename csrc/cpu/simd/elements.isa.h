// How elements are stored, and how they are converted to and from the lanes that hold them.
#pragma once

#include "cpu/simd/convert.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};
enum class PickedBFloat16 : uint16_t {};  // only ever chosen, so storing it needs no rounding

template <class Stored>
inline constexpr bool kIsBFloat16 =
    std::is_same_v<Stored, BFloat16> || std::is_same_v<Stored, PickedBFloat16>;

template <class Stored>
inline constexpr bool kIsHalf = std::is_enum_v<Stored>;

// The type that arithmetic on Stored is done in.
template <class Stored>
using Compute = std::conditional_t<kIsHalf<Stored>, float, Stored>;

template <class Stored>
using Bits = std::conditional_t<kIsHalf<Stored>, uint16_t, Stored>;

// For a kernel whose results are cells of its input.
template <class Stored>
using Picked = std::conditional_t<kIsBFloat16<Stored>, PickedBFloat16, Stored>;

// For code that only loads, and so need not be compiled for both.
template <class Stored>
using Loaded = std::conditional_t<kIsBFloat16<Stored>, BFloat16, Stored>;

template <class Stored>
TORCH_OPS_INLINE auto* as_loaded(const Stored* array) {
  return reinterpret_cast<const Loaded<Stored>*>(array);
}

template <class Stored>
inline constexpr Element kElement = std::is_same_v<Stored, Float16>   ? Element::float16
                                    : kIsBFloat16<Stored>             ? Element::bfloat16
                                    : std::is_same_v<Stored, float>   ? Element::float32
                                    : std::is_same_v<Stored, double>  ? Element::float64
                                    : std::is_same_v<Stored, uint8_t> ? Element::uint8
                                    : std::is_same_v<Stored, int8_t>  ? Element::int8
                                    : sizeof(Stored) == 2             ? Element::int16
                                    : sizeof(Stored) == 4             ? Element::int32
                                                                      : Element::int64;

// Calls body(Stored()) for the element's type, which must be one of these.
template <class... Stored, class Body>
TORCH_OPS_INLINE void with_type(Element element, const Body& body) {
  if (!((element == kElement<Stored> && (body(Stored()), true)) || ...)) no_kernel_for_element();
}

template <class... Others, class Body>
TORCH_OPS_INLINE void with_float_type(Element element, const Body& body) {
  with_type<float, BFloat16, Float16, double, Others...>(element, body);
}

template <class Body>
TORCH_OPS_INLINE void with_any_type(Element element, const Body& body) {
  with_float_type<uint8_t, int8_t, int16_t, int32_t, int64_t>(element, body);
}

template <class Body>
TORCH_OPS_INLINE void with_index_type(Element element, const Body& body) {
  with_type<int64_t, int32_t, int16_t>(element, body);
}

// Reads one element for each lane of V.
template <class V, class Stored>
TORCH_OPS_INLINE V load_as(const Stored* from) {
  constexpr int N = kWidth<V>;
  const auto bits = load<Vec<Bits<Stored>, N>>(from);
  if constexpr (std::is_same_v<Stored, Float16>) {
    return convert<LaneOf<V>>(widen_float16<N>(bits));
  } else if constexpr (kIsBFloat16<Stored>) {
    return convert<LaneOf<V>>(reinterpret<Vec<float, N>>(convert<uint32_t>(bits) << 16));
  } else {
    return convert<LaneOf<V>>(bits);
  }
}

template <class Stored, class V>
TORCH_OPS_INLINE Vec<Bits<Stored>, kWidth<V>> narrow(V value) {
  if constexpr (std::is_same_v<Stored, Float16>) {
    return narrow_to_float16<kWidth<V>>(convert<float>(value));
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    return narrow_to_bfloat16<kWidth<V>>(convert<float>(value));
  } else if constexpr (std::is_same_v<Stored, PickedBFloat16>) {
    return convert<uint16_t>(reinterpret<Vec<uint32_t, kWidth<V>>>(value) >> 16);
  } else {
    return convert<Stored>(value);
  }
}

template <class Stored, class V>
TORCH_OPS_INLINE void store_as(Stored* to, V value) {
  store(to, narrow<Stored>(value));
}

// A `count` of all the lanes, or of more, stores them all.
template <class Stored, class V>
TORCH_OPS_INLINE void store_first_as(Stored* to, V value, int64_t count) {
  const auto narrowed = narrow<Stored>(value);
  count >= kWidth<V> ? store(to, narrowed) : store_first(to, narrowed, count);
}

template <class Number, class Stored>
TORCH_OPS_INLINE Number load_one(const Stored* from) {
  return load_as<Vec<Number, 1>>(from)[0];
}

template <class Stored, class Number>
TORCH_OPS_INLINE void store_one(Stored* to, Number value) {
  store_as(to, Vec<Number, 1>{value});
}

// Stores `count` lanes, and touches no other memory. `from` is readable for at least a vector.
template <class Stored, class Number>
TORCH_OPS_INLINE void store_run(Stored* to, const Number* from, int64_t count) {
  constexpr int N = kLanes<Number>;
  if (count < N) return store_first(to, narrow<Stored>(load<Vec<Number>>(from)), count);
  for (int64_t i = 0; i + N < count; i += N) {
    prefetch(to + i, kStreamAhead);
    store_as(to + i, load<Vec<Number>>(from + i));
  }
  store_as(to + count - N, load<Vec<Number>>(from + count - N));
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
