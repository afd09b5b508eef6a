#include <cmath>

#include "cuda/kernels/entry_points.h"
#include "cuda/kernels/pool.h"

namespace torch_ops::cuda {
namespace {

// A long window gets 64-bit indices, and with them a 64-bit total.
template <class T, class Index>
struct Mean {
  using Real = Compute<T>;
  using Total = std::conditional_t<sizeof(Index) == 8, double, Real>;

  TORCH_OPS_INLINE Total start(int32_t) const { return 0; }
  TORCH_OPS_INLINE void add(Total& sum, T cell, int32_t) const { sum += static_cast<Real>(cell); }
  TORCH_OPS_INLINE T finish(Total sum, Real divisor) const {
    return static_cast<T>(static_cast<Real>(sum) / divisor);
  }
};

// The codes equal the CPU's only because the build forbids fused multiply-adds and approximate
// division.
template <class T, class Index>
struct QuantizedMean {
  using Real = float;
  using Total = Index;

  Requantization rule;

  TORCH_OPS_INLINE Total start(int32_t) const { return 0; }
  TORCH_OPS_INLINE void add(Total& sum, T code, int32_t) const {
    sum += code - rule.input_zero_point;
  }
  TORCH_OPS_INLINE T finish(Total sum, float divisor) const {
    constexpr float kLowest = std::is_signed_v<T> ? INT8_MIN : 0;
    const float code = static_cast<float>(sum) * (rule.scale_ratio / divisor) +
                       static_cast<float>(rule.output_zero_point);
    return static_cast<T>(rintf(fminf(fmaxf(code, kLowest), kLowest + UINT8_MAX)));
  }
};

template <class T>
void pool_codes(const PoolGeometry& geometry, const Requantization& rule, const void* input,
                void* output) {
  pool<T>(geometry, input, output,
          [&]<class Index>(Index) { return QuantizedMean<T, Index>{rule}; });
}

}  // namespace

void avg_pool(const PoolGeometry& geometry, Element element, const void* input, void* output) {
  with_float(element, [&]<class T>(T) {
    pool<T>(geometry, input, output, []<class Index>(Index) { return Mean<T, Index>{}; });
  });
}

void quantized_avg_pool(const PoolGeometry& geometry, const Requantization& rule, Element element,
                        const void* input, void* output) {
  if (element == Element::int8) return pool_codes<int8_t>(geometry, rule, input, output);
  pool_codes<uint8_t>(geometry, rule, input, output);
}

}  // namespace torch_ops::cuda
