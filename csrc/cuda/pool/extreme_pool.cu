#include "cuda/pool/forward.h"
#include "cuda/runtime/entry_points.h"

namespace torch_ops::cuda {

void extreme_pool(const PoolGeometry& geometry, bool is_minimum, Element element, const void* input,
                  void* output, void* offsets) {
  with_element(element, [&]<class T>(T) {
    const Extreme<std::common_type_t<Compute<T>, int32_t>, ScalarMath> extreme(is_minimum);
    if (offsets == nullptr) return pool<T>(extreme, geometry, input, output);
    // 8-bit data has no gradient, so its offsets are seldom wanted.
    pool<T, /*kTracks=*/true, /*kIsTuned=*/Tuned<T> && sizeof(T) != 1>(extreme, geometry, input,
                                                                       output, offsets);
  });
}

}  // namespace torch_ops::cuda
