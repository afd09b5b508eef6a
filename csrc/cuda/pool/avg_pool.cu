#include "cuda/pool/forward.h"
#include "cuda/runtime/entry_points.h"

namespace torch_ops::cuda {
namespace {

template <class T>
void pool_codes(const PoolGeometry& whole, const Requantization& rule, const void* inputs,
                void* outputs) {
  const QuantizedMean<T, int32_t> narrow{rule};
  const QuantizedMean<T, int64_t> wide{rule};
  for_each_batch(whole, [&](const PoolGeometry& geometry, Batch batch) {
    const T* input = batch.input<T>(inputs);
    T* output = batch.output<T>(outputs);
    if (geometry.window_cells() > INT32_MAX / UINT8_MAX)
      return pool_wide(geometry, wide, input, output);
    pool(geometry, Reducers{narrow, narrow, wide}, input, output);
  });
}

}  // namespace

void avg_pool(const PoolGeometry& whole, Element element, const void* inputs, void* outputs) {
  with_float(element, [&]<class T>(T) {
    for_each_batch(whole, [&](const PoolGeometry& geometry, Batch batch) {
      pool(geometry, Reducers{Mean<T>{}, Mean<T>{}, Mean<T, double>{}}, batch.input<T>(inputs),
           batch.output<T>(outputs));
    });
  });
}

void quantized_avg_pool(const PoolGeometry& geometry, const Requantization& rule, Element element,
                        const void* input, void* output) {
  if (element == Element::int8) return pool_codes<int8_t>(geometry, rule, input, output);
  pool_codes<uint8_t>(geometry, rule, input, output);
}

}  // namespace torch_ops::cuda
