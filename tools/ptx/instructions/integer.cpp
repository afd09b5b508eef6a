// Integer arithmetic, logic and bit fields, after the PTX manual. Signed overflow wraps.
#include <algorithm>

#include "lanewise.h"

namespace ptx {
namespace {

using u32 = uint32_t;
using u64 = uint64_t;

template <class T>
constexpr u32 kBits = 8 * sizeof(T);

template <class T>
using Doubled =
    std::conditional_t<sizeof(T) == 8,
                       std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>,
                       std::conditional_t<std::is_signed_v<T>, int64_t, u64>>;

u64 low_bits(u64 count) {
  return count >= 64 ? ~u64{0} : (u64{1} << count) - 1;
}

template <class T>
bool multiply(Decoder& d) {
  const auto half = d.take_one_of({"lo", "wide", "hi"});
  if (!half || (half == 1 && sizeof(T) == 8)) d.refuse();
  if (sizeof(T) == 8) d.instruction.cost = 3;
  const auto with_addend = [&](auto product) {
    if (d.name() == "mul") return lanewise<T, T>(d, product);
    return lanewise<T, T, u64>(d, [=](T a, T b, u64 c) { return product(a, b) + c; });
  };
  if (half != 2) return with_addend([](T a, T b) { return u64(a) * u64(b); });
  return with_addend([](T a, T b) { return u64(Doubled<T>{a} * b >> kBits<T>); });
}

// What a division by zero gives is unspecified.
template <class T>
bool divide(Decoder& d) {
  d.instruction.cost = 20;
  return lanewise<T, T>(d, [is_remainder = d.name() == "rem"](T a, T b) {
    if (b == 0) return ~u64{0};
    return u64(is_remainder ? Doubled<T>{a} % b : Doubled<T>{a} / b);
  });
}

// Distances beyond the width are clamped.
template <class T>
bool shift(Decoder& d) {
  if (d.name() == "shl")
    return lanewise<T, u32>(d, [](T a, u32 by) { return by < kBits<T> ? u64(a) << by : 0; });
  if (sizeof(T) == 8 && d.operand(2)[0] == "32") d.instruction.cost = 0;  // names a register
  return lanewise<T, u32>(d, [](T a, u32 by) {
    return by < kBits<T> ? T(a >> by) : T(std::is_signed_v<T> ? a >> (kBits<T> - 1) : 0);
  });
}

template <class T>
T extract_field(T a, uint8_t position, uint8_t length) {
  if (length == 0) return 0;
  const u32 top = std::min<u32>(position + length, kBits<T>);
  const bool is_negative = std::is_signed_v<T> && (a >> (top - 1) & 1);
  const u64 field = position < top ? low_bits(top - position) : 0;
  return T((field != 0 ? u64(a) >> position & field : 0) | (is_negative ? ~field : 0));
}

template <class T>
T insert_field(T field, T into, uint8_t position, uint8_t length) {
  if (position >= kBits<T>) return into;
  const u64 mask = low_bits(length) << position;
  return T((u64(field) << position & mask) | (u64(into) & ~mask));
}

template <class T>
bool decode_typed(Decoder& d) {
  using Unsigned = std::make_unsigned_t<T>;
  const std::string& name = d.name();
  if (sizeof(T) == 8) d.instruction.cost = 2;
  if (name == "min") return lanewise<T, T>(d, [](T a, T b) { return std::min(a, b); });
  if (name == "max") return lanewise<T, T>(d, [](T a, T b) { return std::max(a, b); });
  if (name == "abs") return lanewise<T>(d, [](T a) { return a > 0 ? u64(a) : -u64(a); });
  if (name == "setp") return lanewise<T, T>(d, Comparison(d));
  if (name == "mul" || name == "mad") return multiply<T>(d);
  if (name == "div" || name == "rem") return divide<T>(d);
  if (name == "shl" || name == "shr") return shift<T>(d);
  if (name == "bfe") return lanewise<T, uint8_t, uint8_t>(d, extract_field<T>);
  if (name == "bfi") return lanewise<T, T, uint8_t, uint8_t>(d, insert_field<T>);
  if (name == "popc") return lanewise<Unsigned>(d, [](Unsigned a) { return std::popcount(a); });
  if (name == "clz") return lanewise<Unsigned>(d, [](Unsigned a) { return std::countl_zero(a); });
  return false;
}

// The low bits of these results depend only on the low bits of the operands.
bool decode_any_width(Decoder& d) {
  const std::string& name = d.name();
  if (name == "add") return lanewise<u64, u64>(d, std::plus());
  if (name == "sub") return lanewise<u64, u64>(d, std::minus());
  if (name == "neg") return lanewise<u64>(d, std::negate());
  if (name == "and") return lanewise<u64, u64>(d, std::bit_and());
  if (name == "or") return lanewise<u64, u64>(d, std::bit_or());
  if (name == "xor") return lanewise<u64, u64>(d, std::bit_xor());
  if (name == "not") return lanewise<u64>(d, std::bit_not());
  return false;
}

// Each nibble of `choice` names a byte of b:a, and its top bit asks for that byte's sign instead.
u32 permute_bytes(u32 a, u32 b, u32 choice) {
  u32 result = 0;
  for (int place = 0; place < 4; ++place, choice >>= 4) {
    const auto byte = static_cast<int8_t>((u64{b} << 32 | a) >> 8 * (choice & 7));
    result |= u32{static_cast<uint8_t>(choice & 8 ? byte >> 7 : byte)} << 8 * place;
  }
  return result;
}

// Bit a:b:c of `table` is the result for those bits of the operands.
u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; ++row)
    result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

bool decode_32_bits(Decoder& d) {
  const std::string& name = d.name();
  if (name == "prmt")
    return lanewise<u32, u32, u32>(d, [](u32 a, u32 b, u32 c) { return permute_bytes(a, b, c); });
  if (name == "lop3") return lanewise<u32, u32, u32, u32>(d, look_up_bits);
  if (name != "shf" && name != "bmsk") return false;

  const auto mode = d.take_one_of({"clamp", "wrap"});
  if (!mode) d.refuse();
  const auto bounded = [wraps = mode == 1](u32 n) { return wraps ? n & 31 : std::min(n, 32u); };
  if (name == "bmsk") {
    return lanewise<u32, u32>(
        d, [=](u32 start, u32 width) { return low_bits(bounded(width)) << bounded(start); });
  }
  return lanewise<u32, u32, u32>(d,
                                 [=, left = d.take_one_of({"l", "r"}) == 0](u32 a, u32 b, u32 by) {
                                   const u64 both = u64{b} << 32 | a;
                                   return left ? both << bounded(by) >> 32 : both >> bounded(by);
                                 });
}

}  // namespace

bool decode_integer(Decoder& decoder) {
  const Type type = decoder.take_type();
  if (decode_any_width(decoder)) {
    if (type.bytes == 8) decoder.instruction.cost = 2;
    return true;
  }
  return (type.bytes == 4 && decode_32_bits(decoder)) ||
         with_integer(decoder, type, [&]<class T>(T) { return decode_typed<T>(decoder); });
}

}  // namespace ptx
