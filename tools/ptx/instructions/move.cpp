// Moves, selections and conversions, after the PTX manual.
#include <cmath>
#include <limits>

#include "lanewise.h"

namespace ptx {
namespace {

// Between one register and several narrower ones, the lowest first.
bool move_parts(Decoder& d, Type type) {
  const bool packs = d.operand(1).size() > 1;
  const int count = static_cast<int>(d.operand(packs).size()), bits = 8 * type.bytes / count;
  std::vector<Register> parts;
  for (int part = 0; part < count; ++part)
    parts.push_back(packs ? d.source(1, part) : d.target(0, part));
  if (!packs) {
    d.instruction.run = [=, whole = d.source(1)](Warp& warp, Mask lanes) {
      Lanes rest = warp[whole];
      for (const Register part : parts) {
        warp.assign(part, lanes, rest);
        for (uint64_t& value : rest) value >>= bits;
      }
    };
    return true;
  }
  d.instruction.cost = type.bytes < 8;
  d.instruction.run = [=, whole = d.target(0)](Warp& warp, Mask lanes) {
    Lanes packed{};
    for (int part = 0; part < count; ++part) {
      for (int lane = 0; lane < kLanes; ++lane)
        packed[lane] |= (warp[parts[part]][lane] & ((uint64_t{1} << bits) - 1)) << part * bits;
    }
    warp.assign(whole, lanes, packed);
  };
  return true;
}

// Cuts an integer down to its type, and extends it to 64 bits again.
auto extension(Type type) {
  return [spare = 64 - 8 * type.bytes, is_signed = type.kind == Type::signed_](uint64_t bits) {
    return is_signed ? uint64_t(int64_t(bits << spare) >> spare) : bits << spare >> spare;
  };
}

// Out of range it saturates, and a NaN becomes zero.
template <class To, class From>
To to_integer(From whole) {
  using Limits = std::numeric_limits<To>;
  if (whole != whole) return 0;
  if (whole <= static_cast<From>(Limits::min())) return Limits::min();
  return whole >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(whole);
}

template <class From>
bool round_to_whole(Decoder& d, Type to, int mode) {
  const auto round = [mode](From x) {
    return mode == 0   ? std::nearbyint(x)
           : mode == 1 ? std::trunc(x)
           : mode == 2 ? std::floor(x)
                       : std::ceil(x);
  };
  if (to.is_real()) return to.bytes == sizeof(From) && lanewise<From>(d, round);
  return to.bytes <= 4 && with_integer(d, to, [&]<class To>(To) {
           return lanewise<From>(d, [=](From x) { return to_integer<To>(round(x)); });
         });
}

// The halves' conversions are those of CUDA's own headers.
bool convert(Decoder& d) {
  const Type to = d.take_type(), from = d.take_type();
  if (!to.is_real() && !from.is_real()) {
    d.instruction.cost = from.kind == Type::signed_ && to.bytes > from.bytes;
    return lanewise<uint64_t>(
        d, [in = extension(from), out = extension(to)](uint64_t x) { return out(in(x)); });
  }
  if (const auto mode = d.take_one_of({"rni", "rzi", "rmi", "rpi"})) {
    if (from.bytes == 4) return round_to_whole<float>(d, to, *mode);
    return from.bytes == 8 && round_to_whole<double>(d, to, *mode);
  }
  if (!from.is_real() || from.bytes > to.bytes) d.require("rn");
  return to.is_real() && with_real(to, [&]<class To>(To) {
           if (to.is_pair) {
             return lanewise<float, float>(d, [](float high, float low) {
               return to_bits(static_cast<To>(high)) << 16 | to_bits(static_cast<To>(low));
             });
           }
           const auto cast = [&]<class From>(From) {
             using Through = std::conditional_t<std::is_class_v<From>, float, From>;
             return lanewise<From>(d,
                                   [](From x) { return static_cast<To>(static_cast<Through>(x)); });
           };
           if (from.is_real()) return with_real(from, cast);
           if (from.kind == Type::unsigned_ && from.bytes == 8) return cast(uint64_t{});
           return lanewise<uint64_t>(d, [in = extension(from)](uint64_t x) {
             return static_cast<To>(static_cast<long long>(in(x)));
           });
         });
}

}  // namespace

bool decode_move(Decoder& decoder) {
  const std::string& name = decoder.name();
  if (name == "cvt") return convert(decoder) || (decoder.refuse(), false);
  if (name == "selp") {
    const Type type = decoder.take_type();
    decoder.instruction.cost = type.bytes == 8 && !type.is_real() ? 2 : 1;
    return lanewise<uint64_t, uint64_t, bool>(
        decoder, [](uint64_t yes, uint64_t no, bool which) { return which ? yes : no; });
  }
  if (name == "cvta") {
    // No access takes a generic address, so each space can keep its own numbers.
    decoder.take("to");
    if (!decoder.take_one_of({"global", "shared"})) decoder.refuse();
  } else if (name != "mov") {
    return false;
  }
  const Type type = decoder.take_type();
  decoder.instruction.cost = 0;
  if (decoder.operand(0).size() > 1 || decoder.operand(1).size() > 1)
    return move_parts(decoder, type);
  return lanewise<uint64_t>(decoder, std::identity());
}

}  // namespace ptx
