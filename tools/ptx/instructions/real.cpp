// Floating-point arithmetic and comparisons, after the PTX manual.
#include <cmath>

#include "lanewise.h"

namespace ptx {
namespace {

// Arithmetic narrower than float64 keeps no NaN's payload.
template <class T>
T canonical(T value) {
  if constexpr (sizeof(T) == 8) return value;
  return value == value ? value : from_bits<T>(Bits<sizeof(T)>(-1) >> 1);
}

template <class T>
using Wide = std::conditional_t<sizeof(T) == 2, float, T>;

// +0 is greater than -0. Without .NaN, a number beats a NaN.
template <class T>
struct Extremum {
  bool is_max, keeps_nan;

  explicit Extremum(Decoder& d) : is_max(d.name() == "max"), keeps_nan(d.take("NaN")) {}

  T operator()(T a, T b) const {
    const auto x = static_cast<Wide<T>>(a), y = static_cast<Wide<T>>(b);
    if (x != x || y != y) return canonical((x != x) == keeps_nan ? a : b);
    return (x == y ? std::signbit(y) : x > y) == is_max ? a : b;
  }
};

// It may be out by one unit in the last place, so it is not given the benefit of the doubt.
float rough_reciprocal(float value) {
  const auto flushed = [](float x) { return std::isnormal(x) || !std::isfinite(x) ? x : x * 0; };
  const double exact = 1 / double{flushed(value)};
  const auto nearest = static_cast<float>(exact);
  return flushed(std::abs(nearest) > std::abs(exact) ? std::nextafter(nearest, 0.0f) : nearest);
}

// Arithmetic that names no rounding may be fused by ptxas, so its result is not known here.
template <class T>
bool decode_scalar(Decoder& d) {
  const std::string& name = d.name();
  if (name == "neg") return lanewise<T>(d, std::negate());
  if (name == "abs") return lanewise<T>(d, [](T a) { return std::abs(a); });
  if (name == "min" || name == "max") return lanewise<T, T>(d, Extremum<T>(d));
  if (name == "setp") return lanewise<T, T>(d, Comparison(d));
  if (name == "div" || name == "rcp") d.instruction.cost = 10;
  if (sizeof(T) == 4 && name == "rcp" && d.take("approx")) {
    d.require("ftz");
    return lanewise<float>(d, rough_reciprocal);
  }
  d.require("rn");
  if (name == "add") return lanewise<T, T>(d, [](T a, T b) { return canonical(a + b); });
  if (name == "sub") return lanewise<T, T>(d, [](T a, T b) { return canonical(a - b); });
  if (name == "mul") return lanewise<T, T>(d, [](T a, T b) { return canonical(a * b); });
  if (name == "div") return lanewise<T, T>(d, [](T a, T b) { return canonical(a / b); });
  if (name == "rcp") return lanewise<T>(d, [](T a) { return canonical(1 / a); });
  if (name == "fma")
    return lanewise<T, T, T>(d, [](T a, T b, T c) { return canonical(std::fma(a, b, c)); });
  return false;
}

template <class T>
bool decode_halves(Decoder& d, bool is_pair) {
  const auto each_half = [&](auto function) {
    if (!is_pair) return lanewise<T, T>(d, function);
    return lanewise<uint32_t, uint32_t>(d, [=](uint32_t a, uint32_t b) {
      return to_bits(function(from_bits<T>(a), from_bits<T>(b))) |
             to_bits(function(from_bits<T>(a >> 16), from_bits<T>(b >> 16))) << 16;
    });
  };
  if (d.name() == "min" || d.name() == "max") return each_half(Extremum<T>(d));
  if (d.name() == "setp" && !is_pair)
    return lanewise<T, T>(d,
                          [holds = Comparison(d)](T a, T b) { return holds(float(a), float(b)); });
  if (d.name() != "set" || !is_pair) return false;
  return each_half([holds = Comparison(d)](T a, T b) {
    return static_cast<uint16_t>(holds(float(a), float(b)) ? 0xffff : 0);
  });
}

}  // namespace

bool decode_real(Decoder& decoder) {
  if (decoder.name() == "set") decoder.require("u32");
  const Type type = decoder.take_type();
  if (type.bytes == 2)
    return with_half(type, [&]<class T>(T) { return decode_halves<T>(decoder, type.is_pair); });
  return type.bytes == 4 ? decode_scalar<float>(decoder) : decode_scalar<double>(decoder);
}

}  // namespace ptx
