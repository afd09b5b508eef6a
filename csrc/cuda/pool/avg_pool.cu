#include "cuda/pool/forward.h"
#include "cuda/runtime/entry_points.h"

namespace torch_ops::cuda {

void avg_pool(const PoolGeometry& geometry, Element element, const void* input, void* output) {
  with_float(element,
             [&]<class T>(T) { pool<T>(Mean<Compute<T>, ScalarMath>{}, geometry, input, output); });
}

void quantized_avg_pool(const PoolGeometry& geometry, const Requantization& rule, Element element,
                        const void* input, void* output) {
  using Average = QuantizedMean<int32_t, float, ScalarMath>;
  const auto run = [&]<class Code>(Code) {
    const Average average(rule, kLowest<Code>);
    if (geometry.window_cells() <= Average::kMostCells)
      return pool<Code>(average, geometry, input, output);
    pool<Code, /*kTracks=*/false, /*kIsTuned=*/false>(average, geometry, input, output);
  };
  if (element == Element::int8) return run(int8_t{});
  if (element == Element::uint8) return run(uint8_t{});
  no_kernel_for_element();
}

}  // namespace torch_ops::cuda
