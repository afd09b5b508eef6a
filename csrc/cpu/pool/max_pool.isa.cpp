#include "cpu/pool/axes/kernels.isa.h"
#include "cpu/pool/forward.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void max_pool(const PoolGeometry& geometry, Element element, const void* input, void* output,
              void* offsets) {
  with_float_type<uint8_t, int8_t, int16_t, int32_t, int64_t>(element, [&]<class T>(T) {
    using Number = Compute<T>;
    // The integers that match a lane of 32 bits can hold any offset.
    using Wide = std::conditional_t<sizeof(Number) < 4, int32_t, Number>;
    if (takes_axes(geometry, Direction::forward,
                   offsets == nullptr ? kLanes<Number> : kLanes<Wide>))
      return max_pool_by_axes(geometry, element, input, output, offsets);
    const PoolArrays<std::conditional_t<kIsBFloat16<T>, PickedBFloat16, T>> arrays(geometry, input,
                                                                                   output, offsets);
    if (offsets == nullptr) {
      pool(Reduction<Max<Number, VectorMath>>(), geometry, arrays);
    } else {
      pool(Reduction<Max<Wide, VectorMath>, /*kTracks=*/true>(), geometry, arrays);
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
