// Instructions that are a function of each lane's own operands.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "../decoder.h"

namespace ptx {

template <int kBytes>
using Bits = std::conditional_t<
    kBytes == 1, uint8_t,
    std::conditional_t<kBytes == 2, uint16_t, std::conditional_t<kBytes == 4, uint32_t, uint64_t>>>;

template <class T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<T, bool>) {
    return bits & 1;
  } else {
    return std::bit_cast<T>(static_cast<Bits<sizeof(T)>>(bits));
  }
}

// A signed result is extended, since it may go to a register that is wider than its type.
template <class T>
uint64_t to_bits(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value);
  } else {
    return std::bit_cast<Bits<sizeof(T)>>(value);
  }
}

// Makes operand 0 a function of the others, which have these types. The function must be safe on
// garbage, because it is given every lane.
template <class... Types, class Function>
bool lanewise(Decoder& decoder, Function function) {
  if (decoder.operand_count() != 1 + sizeof...(Types) || decoder.operand(0).size() != 1)
    decoder.refuse();
  [&]<int... kI>(std::integer_sequence<int, kI...>) {
    const std::array sources{decoder.source(1 + kI)...};
    decoder.instruction.run = [=, target = decoder.target(0)](Warp& warp, Mask lanes) {
      const std::array from{warp[sources[kI]].data()...};
      Lanes results;
      for (int lane = 0; lane < kLanes; ++lane)
        results[lane] = to_bits(function(from_bits<Types>(from[kI][lane])...));
      warp.assign(target, lanes, results);
    };
  }(std::make_integer_sequence<int, sizeof...(Types)>());
  return true;
}

// These return visit(T{}).
template <class Visit>
bool with_integer(const Decoder& decoder, Type type, const Visit& visit) {
  const bool is_signed = type.kind == Type::signed_;
  if (type.is_real() || type.bytes == 1) decoder.refuse();
  if (type.bytes == 2) return is_signed ? visit(int16_t{}) : visit(uint16_t{});
  if (type.bytes == 4) return is_signed ? visit(int32_t{}) : visit(uint32_t{});
  return is_signed ? visit(int64_t{}) : visit(uint64_t{});
}

template <class Visit>
bool with_half(Type type, const Visit& visit) {
  return type.kind == Type::bfloat ? visit(__nv_bfloat16{}) : visit(__half{});
}

template <class Visit>
bool with_real(Type type, const Visit& visit) {
  if (type.bytes == 2) return with_half(type, visit);
  return type.bytes == 4 ? visit(float{}) : visit(double{});
}

// A comparison is the set of outcomes for which it holds.
struct Comparison {
  enum Outcome { less = 1, equal = 2, greater = 4, unordered = 8 };
  int outcomes;

  explicit Comparison(Decoder& decoder) {
    const auto found = decoder.take_one_of({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                                            "equ", "leu", "gtu", "neu", "geu"});
    if (!found) decoder.refuse();
    outcomes = *found + 1;
  }

  template <class T>
  bool operator()(T a, T b) const {
    return outcomes & (a < b ? less : a == b ? equal : a > b ? greater : unordered);
  }
};

}  // namespace ptx
