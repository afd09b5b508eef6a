#include "cuda/pool/forward.h"
#include "cuda/runtime/entry_points.h"

namespace torch_ops::cuda {

void max_pool(const PoolGeometry& whole, Element element, const void* inputs, void* outputs,
              void* offsets) {
  with_element(element, [&]<class T>(T) {
    for_each_batch(whole, [&](const PoolGeometry& geometry, Batch batch) {
      const T* input = batch.input<T>(inputs);
      T* output = batch.output<T>(outputs);
      const ArgMax<T> arg_max{Offsets<void>(geometry, offsets).from(batch.first_output)};
      if (offsets == nullptr) {
        return pool(geometry, Reducers{Max<T>{}, arg_max, arg_max}, input, output);
      }
      // 8-bit data has no gradient, so its offsets are seldom wanted.
      if constexpr (sizeof(T) == 1) {
        pool_wide(geometry, arg_max, input, output);
      } else {
        pool(geometry, Reducers{arg_max, arg_max, arg_max}, input, output);
      }
    });
  });
}

}  // namespace torch_ops::cuda
