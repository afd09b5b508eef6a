#pragma once

#include "ops/pool/pooling.h"

namespace torch_ops {

// The arguments of Lp pooling's operators, and the two pools that they are built from.
struct Norms {
  Arguments& arguments;
  const Tensor& input = arguments.tensor("input");
  const double p = arguments["p"].toDouble();
  const Window window{arguments};
  const Pooling pooling = Pooling::of_input(window, input);

  explicit Norms(Arguments& given) : arguments(given) {
    CHECK_ARGUMENT(arguments.op(), p > 0, "p, the norm_type, must be positive or inf, but got ", p);
    TORCH_CHECK_TYPE(!input.is_mkldnn(), arguments.op(), kNoMkldnn);
  }

  Tensor largest(const Tensor& x) const {
    static const auto maximum = find_operator("max_pool");
    return arguments.forward(maximum, x.abs())[0];
  }

  Tensor sums(const Tensor& x) const {
    static const auto average = find_operator("avg_pool");
    return arguments.forward(average, x, {{"divisor_override", 1}})[0];
  }
};

}  // namespace torch_ops
