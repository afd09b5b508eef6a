// The vector layer of one instruction set, against scalar code.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "cpu/reduce/math.isa.h"
#include "cpu/runtime/copy.isa.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/simd/elements.isa.h"
#include "cpu/simd/shuffle.isa.h"
#include "tests/kernels/random.h"
#include "tests/support/check.h"

using namespace torch_ops::cpu::TORCH_OPS_ISA;
using tests::between;

namespace {

template <class... T, class Body>
void for_each_type(const Body& body) {
  (body(T()), ...);
}

template <class Body>
void for_each_number(const Body& body) {
  for_each_type<uint8_t, int8_t, uint16_t, int16_t, int32_t, int64_t, float, double>(body);
}

template <class V, class Lane>
V vector_of(const Lane& lane) {
  V v{};
  for (int i = 0; i < kWidth<V>; ++i) v[i] = static_cast<LaneOf<V>>(lane(i));
  return v;
}

template <class V, class Lane>
bool has_lanes(V v, const Lane& lane) {
  for (int i = 0; i < kWidth<V>; ++i) {
    if (v[i] != static_cast<LaneOf<V>>(lane(i))) return false;
  }
  return true;
}

bool is_same(float a, float b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

void test_masks() {
  CHECK_THAT(std::signbit(splat<Vec<float>>(-0.0f)[kLanes<float> - 1]));
  for_each_number([]<class T>(T) {
    using V = Vec<T>;
    constexpr int N = kWidth<V>;
    CHECK_THAT(has_lanes(lane_numbers<V>(), [](int i) { return i; }));
    for (const int64_t begin : {-300, 0, 1, N, 300}) {
      for (const int64_t end : {-300, 0, 1, N - 1, N, 300}) {
        const V blended = blend(lane_mask<IntsFor<V>>({begin, end}), splat<V>(1), splat<V>(2));
        CHECK_THAT(has_lanes(blended, [=](int i) { return i >= begin && i < end ? 1 : 2; }));
      }
    }
  });
}

void test_conversions() {
  for_each_number([]<class From>(From) {
    for_each_number([]<class To>(To) {
      // The wider type fills a vector, as it does in the kernels.
      using V = Vec<From, std::min(kLanes<From>, kLanes<To>)>;
      for (int round = 0; round < 20; ++round) {
        const V v = vector_of<V>([](int) {
          return std::is_integral_v<From> ? between(INT32_MIN, INT32_MAX) : between(0, 127);
        });
        CHECK_THAT(has_lanes(convert<To>(v), [&](int i) { return v[i]; }));
      }
    });
  });
}

// The value of a 16-bit float's magnitude bits. Infinity's give the next power of two.
float magnitude_of(int bits, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int exponent = bits >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
  return std::ldexp(
      static_cast<float>(exponent == 0 ? 2 * fraction : fraction + (1 << fraction_bits)),
      exponent - bias - fraction_bits);
}

// Every value, and both sides of every boundary between two.
template <class Half, int kFractionBits, int N>
void test_halves() {
  using V = Vec<float, N>;
  const int infinity = 0x7fff >> kFractionBits << kFractionBits;
  const auto narrowed = [](float value) { return narrow<Half>(splat<V>(value))[N - 1]; };
  for (int bits = 0; bits <= 0xffff; ++bits) {
    const int magnitude = bits & 0x7fff;
    const float sign = bits == magnitude ? 1 : -1;
    const float value =
        magnitude > infinity
            ? NAN
            : sign * (magnitude == infinity ? INFINITY : magnitude_of(magnitude, kFractionBits));
    Half stored[N];
    std::fill_n(stored, N, static_cast<Half>(bits));
    CHECK_THAT(is_same(load_as<V>(stored)[N - 1], value));
    CHECK_THAT(magnitude > infinity ? (narrowed(value) & 0x7fff) > infinity
                                    : narrowed(value) == bits);
    if (magnitude >= infinity) continue;
    const float step =
        magnitude_of(magnitude | 1, kFractionBits) - magnitude_of(magnitude & ~1, kFractionBits);
    const float tie = value + sign * step / 2;
    CHECK_THAT(narrowed(tie) == bits + bits % 2);
    CHECK_THAT(narrowed(std::nextafter(tie, 0.0f)) == bits);
    CHECK_THAT(narrowed(std::nextafter(tie, sign * INFINITY)) == bits + 1);
  }
}

void test_partial_stores() {
  for_each_number([]<class T>(T) {
    constexpr int N = kLanes<T>;
    std::vector<T> from(4 * N);
    std::iota(from.begin(), from.end(), T{0});
    for (int count = 0; count <= 3 * N; ++count) {
      std::vector<T> expected(4 * N + 2, 99), run = expected, first = expected;
      std::copy_n(from.begin(), count, expected.begin() + 1);
      store_run(&run[1], from.data(), count);
      CHECK_THAT(run == expected);
      if (count > N) continue;
      store_first(&first[1], lane_numbers<Vec<T>>(), count);
      CHECK_THAT(first == expected);
    }
  });
}

template <class T, int kWays>
void test_deal() {
  using V = Vec<T>;
  constexpr int N = kWidth<V>;
  const auto part = [](int way) { return [way](int i) { return way * N + i; }; };
  V v[kWays];
  for (int way = 0; way < kWays; ++way) v[way] = vector_of<V>(part(way));
  deal(v);
  for (int way = 0; way < kWays; ++way)
    CHECK_THAT(has_lanes(v[way], [=](int i) { return i * kWays + way; }));
  interleave(v);
  for (int way = 0; way < kWays; ++way) CHECK_THAT(has_lanes(v[way], part(way)));

  constexpr int kBlock = kCheapShuffleLanes<V>;
  if constexpr (kBlock % kWays == 0) {
    deal<kBlock>(v);
    for (int way = 0; way < kWays; ++way) {
      CHECK_THAT(
          has_lanes(v[way], [=](int i) { return dealt_to<N, kWays, kBlock>(i) * kWays + way; }));
    }
  }
}

template <class T, int N>
void test_transpose() {
  if constexpr (N <= kLanes<T>) {
    Vec<T, N> v[N];
    for (int row = 0; row < N; ++row)
      v[row] = vector_of<Vec<T, N>>([=](int i) { return row * N + i; });
    transpose(v);
    for (int row = 0; row < N; ++row)
      CHECK_THAT(has_lanes(v[row], [=](int i) { return i * N + row; }));
  }
}

void test_shuffles() {
  for_each_type<uint8_t, uint16_t, uint32_t, uint64_t>([]<class T>(T) {
    test_deal<T, 2>();
    test_deal<T, 3>();
    test_deal<T, 4>();
    test_transpose<T, 4>();
    test_transpose<T, 8>();
    constexpr int N = kLanes<T>;
    CHECK_THAT(fold_lanes(lane_numbers<Vec<T>>(), [](auto a, auto b) { return a + b; }) ==
               static_cast<T>(N * (N - 1) / 2));
  });
}

void test_run_time_shuffles() {
  for_each_type<float, double, int32_t, int64_t>([]<class T>(T) {
    using Ints = IntsFor<Vec<T>>;
    constexpr int N = kLanes<T>;
    for (int step = 1; step <= N + 1; ++step) {
      const Ints picks = vector_of<Ints>([=](int i) { return i * step + 1; });
      CHECK_THAT(has_lanes(permute(lane_numbers<Vec<T>>(), picks),
                           [=](int i) { return (i * step + 1) % N; }));
      CHECK_THAT(has_lanes(lane_quotients<Ints>(step), [=](int i) { return i / step; }));
      CHECK_THAT(has_lane(lane_numbers<Ints>(), step - 1) == (step <= N));
    }
  });
}

void test_padded_reads() {
  constexpr int N = kLanes<float>;
  for (int size = 1; size <= 3 * N; ++size) {
    std::vector<float> array(size);
    std::iota(array.begin(), array.end(), 1.0f);
    const Padded<float, N> padded(array.data(), size);
    for (int i = 0; i < size; ++i) {
      const float* const read = padded.view().from(i / 2).at(i - i / 2);
      CHECK_THAT(read != &array[i] || i + N <= size);
      CHECK_THAT(std::equal(&array[i], array.data() + std::min(i + N, size), read));
    }
  }
}

template <class V>
void test_maximum() {
  constexpr float kValues[] = {-INFINITY, -1, -0.0f, 0, 1, INFINITY, NAN};
  for (const float earlier : kValues) {
    for (const float later : kValues) {
      const bool keeps = std::isnan(earlier) || (!std::isnan(later) && earlier >= later);
      const V a = splat<V>(earlier), b = splat<V>(later);
      CHECK_THAT(
          is_same(static_cast<float>(VectorMath::maximum(a, b)[0]), keeps ? earlier : later));
      const V kept = VectorMath::select(VectorMath::keeps_maximum(a, b), splat<V>(1), splat<V>(0));
      CHECK_THAT(has_lanes(kept, [=](int) { return keeps; }));
    }
  }
}

template <class V, class Divisors>
void test_rounding() {
  const V sums = vector_of<V>([](int i) { return 3 * i - 20; });
  const auto divisors = vector_of<Divisors>([](int i) { return 2 + i % 3; });
  const auto formula = [](auto sum, auto divisor) {
    return VectorMath::clamp(sum / divisor, -9, 30);
  };
  CHECK_THAT(has_lanes(VectorMath::rounded(formula, sums, divisors), [](int i) {
    return std::nearbyint(std::clamp((3.0 * i - 20) / (2 + i % 3), -9.0, 30.0));
  }));
}

void test_arithmetic() {
  for_each_type<Vec<float>, Vec<float, 1>, Vec<double>>([]<class V>(V) { test_maximum<V>(); });
  test_rounding<Vec<int16_t>, Vec<int16_t>>();
  test_rounding<Vec<int32_t>, Vec<float>>();
  test_rounding<Vec<int64_t, 1>, Vec<float, 1>>();
  CHECK_THAT(VectorMath::plus(splat<Vec<int32_t>>(INT32_MAX), splat<Vec<int32_t>>(1))[0] ==
             INT32_MIN);
}

void test_type_dispatch() {
  int64_t bytes = 0;
  with_index_type(torch_ops::Element::int16, [&](auto index) { bytes = sizeof index; });
  CHECK_THAT(bytes == 2);
  CHECK_THAT(tests::throws("no kernel for this element",
                           [] { with_float_type(torch_ops::Element::int32, [](auto) {}); }));
}

void test_copies() {
  std::vector<char> from(200);
  std::iota(from.begin(), from.end(), char{1});
  for (int bytes = 1; bytes <= 200; ++bytes) {
    std::vector<char> expected(202), to = expected;
    std::copy_n(from.begin(), bytes, expected.begin() + 1);
    with_copier(bytes, [&](auto copy) { copy(&to[1], from.data(), 0); });
    CHECK_THAT(to == expected);
  }
}

}  // namespace

int main() {
  tests::run("masks", test_masks);
  tests::run("conversions", test_conversions);
  tests::run("float16", test_halves<Float16, 10, kLanes<float>>);
  tests::run("one float16", test_halves<Float16, 10, 1>);
  tests::run("bfloat16", test_halves<BFloat16, 7, kLanes<float>>);
  tests::run("partial stores", test_partial_stores);
  tests::run("shuffles", test_shuffles);
  tests::run("run-time shuffles", test_run_time_shuffles);
  tests::run("padded reads", test_padded_reads);
  tests::run("arithmetic", test_arithmetic);
  tests::run("type dispatch", test_type_dispatch);
  tests::run("copies", test_copies);
}
