#include "core/reducers.h"
#include "cpu/pool/forward.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void extreme_pool(const PoolGeometry& geometry, bool is_minimum, Element element, const void* input,
                  void* output, void* offsets) {
  with_any_type(element, [&]<class T>(T) {
    using Narrow = Extreme<Compute<T>, VectorMath>;
    // The integers that match a lane of 32 bits can hold any offset.
    using Wide = Extreme<std::common_type_t<Compute<T>, int32_t>, VectorMath>;
    const PoolArrays<Picked<T>> arrays(geometry, input, output, offsets);
    const Wide wide(is_minimum);
    if (offsets == nullptr)
      return pool(Reduction<Narrow>{Narrow(is_minimum)}, Reduction<Wide>{wide}, geometry, arrays);
    const Reduction<Wide, /*kTracks=*/true> tracking{wide};
    pool(tracking, tracking, geometry, arrays);
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
