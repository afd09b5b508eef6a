// Pooling. The input is (N, C, *spatial) or (C, *spatial), with 1 to 3 spatial axes. A result has
// the input's dtype and layout.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "torch_ops/export.h"

namespace torch_ops {

enum class AutoPad : uint8_t {
  none,        // use PoolWindow::padding
  valid,       // no padding
  same_upper,  // TensorFlow's SAME: ceil(size / stride) outputs, with an odd cell of padding after
  same_lower,  // the same, with the odd cell before
};

// A list has one value for each spatial axis.
struct PoolWindow {
  std::vector<int64_t> kernel_size;
  std::vector<int64_t> stride = {};    // if empty, kernel_size
  std::vector<int64_t> padding = {};   // if empty, none; or two for each axis: before, then after
  std::vector<int64_t> dilation = {};  // if empty, 1
  bool ceil_mode = false;
  AutoPad auto_pad = AutoPad::none;
};

// What an average divides by.
struct PoolDivisor {
  // By default, SAME's padding is not counted and any other is.
  std::optional<bool> count_include_pad = {};
  std::optional<int64_t> divisor_override = {};
};

// The real value of a code is scale * (code - zero_point).
struct Quantization {
  double scale;
  int64_t zero_point;
};

// The maximum of each window. Padding never wins, a NaN always does, and of equal cells the first
// gets the gradient. It takes the four floats, the signed integers, uint8 and bool.
TORCH_OPS_API at::Tensor max_pool(const at::Tensor& input, const PoolWindow& window);

// The same, and for each maximum its int64 position within its flattened plane.
TORCH_OPS_API std::tuple<at::Tensor, at::Tensor> max_pool_with_indices(const at::Tensor& input,
                                                                       const PoolWindow& window);

// The same for the minimum. Here too padding never wins, and a NaN always does.
TORCH_OPS_API at::Tensor min_pool(const at::Tensor& input, const PoolWindow& window);
TORCH_OPS_API std::tuple<at::Tensor, at::Tensor> min_pool_with_indices(const at::Tensor& input,
                                                                       const PoolWindow& window);

// The maximum of each group of `kernel_size` neighbours along `dim`, whose size it must divide.
TORCH_OPS_API at::Tensor depthwise_max_pool(const at::Tensor& input, int64_t kernel_size,
                                            int64_t dim = 1);

// Max pool's gradient: adds `grad` at `indices` into zeros with the shape and layout of `input`.
TORCH_OPS_API at::Tensor max_pool_grad(const at::Tensor& grad, const at::Tensor& indices,
                                       const at::Tensor& input);

// Its adjoint: reads `grad`, which has the shape of the pool's input, at `indices`.
TORCH_OPS_API at::Tensor max_pool_grad_grad(const at::Tensor& grad, const at::Tensor& indices);

// The mean of each window. It takes the four floats, and sums in at least float32.
TORCH_OPS_API at::Tensor avg_pool(const at::Tensor& input, const PoolWindow& window,
                                  const PoolDivisor& divisor = {});

// The Lp norm of each window's real cells, for a `p` that is positive or infinite.
TORCH_OPS_API at::Tensor lp_pool(const at::Tensor& input, double p, const PoolWindow& window);

// Pooling to a given size. Of n cells and m outputs on an axis, window i runs from floor(i * n / m)
// to just before ceil((i + 1) * n / m). A size of 1 is global pooling.
TORCH_OPS_API at::Tensor adaptive_avg_pool(const at::Tensor& input, at::IntArrayRef output_size);
TORCH_OPS_API at::Tensor adaptive_max_pool(const at::Tensor& input, at::IntArrayRef output_size);
TORCH_OPS_API std::tuple<at::Tensor, at::Tensor> adaptive_max_pool_with_indices(
    const at::Tensor& input, at::IntArrayRef output_size);

// Writes each value at its index into planes of zeros. Of equal indices, the last wins.
TORCH_OPS_API at::Tensor max_unpool(const at::Tensor& input, const at::Tensor& indices,
                                    at::IntArrayRef output_size);

// The mean of each window of uint8 or int8 codes, as a code that is rounded half to even.
TORCH_OPS_API at::Tensor quantized_avg_pool(const at::Tensor& input, Quantization of_input,
                                            Quantization of_output, const PoolWindow& window,
                                            const PoolDivisor& divisor = {});

}  // namespace torch_ops
