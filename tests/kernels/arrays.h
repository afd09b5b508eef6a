// Random arrays of any element type, as bytes. Each is exactly as large as it needs to be, so the
// sanitizers see any access outside it.
#pragma once

#include <cstring>
#include <functional>
#include <vector>

#include "tests/kernels/random.h"

namespace tests {

using Bytes = std::vector<uint8_t>;

inline int64_t bytes_of(Element element) {
  constexpr int64_t kBytes[] = {2, 2, 4, 8, 1, 1, 2, 4, 8};
  return kBytes[static_cast<int>(element)];
}

inline Element any_float() {
  return static_cast<Element>(between(0, static_cast<int>(Element::float64)));
}

// Elements of `size` bytes, each the low part of a value from `next`.
inline Bytes array_of(int64_t count, int64_t size, const std::function<int64_t()>& next) {
  Bytes bytes(count * size);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t value = next();
    std::memcpy(&bytes[i * size], &value, size);
  }
  return bytes;
}

inline Bytes random_bytes(int64_t count) {
  return array_of(count, 1, [] { return between(0, 255); });
}

// The bits of a float's infinity. Any greater magnitude is a NaN.
inline int64_t infinity_of(Element element) {
  constexpr int64_t kBits[] = {0x7c00, 0x7f80, 0x7f800000, 0x7ff0000000000000};
  return kBits[static_cast<int>(element)];
}

// Floats are -2, 0 or 2, whose bits are alike in every format, and whose sums are exact. Some
// arrays also have infinities and NaNs, from a few to nothing else.
inline Bytes values(int64_t count, Element element) {
  if (element > Element::float64) return random_bytes(count * bytes_of(element));
  const int64_t top = 8 * bytes_of(element) - 2;
  const int64_t infinity = infinity_of(element), minus = int64_t{2} << top;
  const int64_t specials_in_100 = one_of({0, 0, 1, 20, 100});
  const bool only_lowest = coin();
  return array_of(count, bytes_of(element), [&] {
    if (between(0, 99) >= specials_in_100) return one_of({0, 1, 3}) << top;
    return only_lowest ? minus | infinity : one_of({infinity, minus | infinity, infinity | 1 << 6});
  });
}

// Builds may differ in which NaN they give.
inline void unify_nans(Bytes& bytes, Element element) {
  if (element > Element::float64) return;
  const int64_t size = bytes_of(element);
  for (size_t at = 0; at < bytes.size(); at += size) {
    int64_t bits = 0;
    std::memcpy(&bits, &bytes[at], size);
    if ((bits & INT64_MAX >> (64 - 8 * size)) > infinity_of(element))
      std::memset(&bytes[at], 0xff, size);
  }
}

}  // namespace tests
