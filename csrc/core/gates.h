// The derivative of a reduction of messages is a sum of them, each times its *gate*: how much it
// had to do with the result. Kernels work a gate out as they go, because there is one for each
// component of each message. V and Math are as in reducer.h.
#pragma once

#include "core/common.h"

namespace torch_ops {

enum class Gate : uint8_t {
  none,
  winners,  // 1 for the edge that the result names, which is an int64
  ties,     // 1 for each message that equals the result
  softmax,  // exp(message - result), where no message is above the result
};

// Of the exponential, by Horner's rule: 1 + x / kFirst * (1 + x / (kFirst + 1) * (...)).
template <class Number, int kFirst, int kLast, class V>
TORCH_OPS_INLINE V taylor_series(V x) {
  V term = x * (Number{1} / kFirst);
  if constexpr (kFirst < kLast) term *= taylor_series<Number, kFirst + 1, kLast>(x);
  return term + Number{1};
}

// For x <= 0, to within two units in the last place. What would be subnormal is 0.
template <class Number, class Math, class V>
TORCH_OPS_INLINE V exponential(V x) {
  constexpr bool kIsSingle = sizeof(Number) == 4;
  constexpr Number kLeast = kIsSingle ? -87 : -708;
  constexpr Number kRounder = kIsSingle ? 0x1.8p23 : 0x1.8p52;  // it has no fraction bits
  // ln 2 in two parts, of which the first is so short that its multiples are exact.
  constexpr Number kLn2 = 0x1.62e4p-1, kRestOfLn2 = 0x1.7f7d1cf79abcap-20;

  const V within = Math::select(x < kLeast, V{}, x);
  const V rounded = within * Number(0x1.71547652b82fep0) + kRounder, halvings = rounded - kRounder;
  const V rest = within - halvings * kLn2 - halvings * kRestOfLn2;
  const V series = taylor_series<Number, 1, kIsSingle ? 7 : 13>(rest);
  return Math::select(x < kLeast, V{}, series * Math::power_of_two(rounded));
}

// For `ties` and `softmax`. A result that is NaN passes that on.
template <class Number, class Math, class V>
TORCH_OPS_INLINE V gate_of(Gate gate, V message, V result) {
  if (gate == Gate::softmax) return exponential<Number, Math>(message - result);
  const V one = Math::template constant<V>(Number{1});
  return Math::select(result != result, result, Math::select(message == result, one, V{}));
}

// A closed gate stops an infinity or a NaN too.
template <class Math, class V>
TORCH_OPS_INLINE V through(V gate, V value) {
  return Math::select(gate == V{}, V{}, gate * value);
}

}  // namespace torch_ops
