#pragma once

#include <cstdint>

namespace torch_ops {

// code = round(sum(q - input_zero_point) * (scale_ratio / divisor) + output_zero_point)
struct Requantization {
  float scale_ratio = 1;
  int32_t input_zero_point = 0;
  int32_t output_zero_point = 0;
};

}  // namespace torch_ops
