// Elementwise powers for Lp pooling, whose bits do not depend on the number of threads.
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include <cfloat>
#include <cmath>

#include "autograd/derivatives.h"
#include "ops/layout.h"
#include "ops/unobserved.h"

namespace torch_ops {

// On a CPU, at::pow rounds whole vectors in one way and the ends of a thread's share in another. It
// takes every element of a strided tensor in the second way.
inline Tensor repeatable_power(const Tensor& x, double p) {
  if (p == 1) return x;
  if (p == 0.5) return x.sqrt();
  if (p == 2 || p == 3) return x.pow(p);  // it multiplies those out
  // A GPU refuses an exponent beyond float32's range. The largest within it has the same powers.
  if (!x.is_cpu()) return x.pow(std::min<double>(p, FLT_MAX));
  const bool channels_last = is_channels_last(x);
  const Tensor ordered = channels_last ? x.movedim(1, -1) : x;
  const int64_t last = x.dim();  // PyTorch 2.11's DTensor misplaces the gradient for -1
  const Tensor powers = at::stack({ordered, ordered.detach()}, last).select(last, 0).pow(p);
  return channels_last ? powers.movedim(-1, 1) : powers;
}

// For x >= 0, unless p is whole. At 0, where a fractional power has infinite derivatives, they are
// all 0.
inline Tensor power(const Tensor& x, double p) {
  if (p == std::floor(p)) {
    // Products are far quicker than a general power, but each rounds, and is saved for backward.
    const double most = wants_derivative(x) ? 8 : 64;
    if (p <= 3 || p > most || !x.is_cpu()) return repeatable_power(x, p);
    return std::fmod(p, 2) == 0 ? power(x, p / 2).square() : power(x, p - 1) * x;
  }
  if (x.is_cpu() && goes_straight_to_kernel(x) &&
      (!wants_derivative(x) || x.numel() == 0 || x.detach().amin().item<double>() > 0)) {
    return repeatable_power(x, p);
  }
  const Tensor is_zero = x.eq(0);
  return at::where(is_zero, 0, repeatable_power(at::where(is_zero, 1, x), p));
}

inline Tensor magnitude_to_the(const Tensor& x, double p) {
  return power(std::fmod(p, 2) == 0 ? x : x.abs(), p);
}

// The derivative of that, over p.
inline Tensor slope_of_magnitude(const Tensor& x, double p) {
  return std::fmod(p, 2) == 0 ? power(x, p - 1) : power(x.abs(), p - 1) * x.detach().sign();
}

}  // namespace torch_ops
