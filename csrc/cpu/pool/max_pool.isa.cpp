#include "cpu/pool/forward.isa.h"
#include "cpu/pool/general.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void max_pool(const PoolGeometry& geometry, Element element, const void* input, void* output,
              void* offsets) {
  const auto generally = [&](Strategy strategy) {
    max_pool_generally(strategy, geometry, element, input, output, offsets);
  };
  with_float_type<uint8_t, int8_t, int16_t, int32_t, int64_t>(element, [&]<class T>(T) {
    using Number = Compute<T>;
    // The integers that match a lane of 32 bits can hold any offset.
    using Wide = std::conditional_t<sizeof(Number) < 4, int32_t, Number>;
    const PoolArrays<std::conditional_t<kIsBFloat16<T>, PickedBFloat16, T>> arrays(geometry, input,
                                                                                   output, offsets);
    if (offsets == nullptr) {
      pool(Reduction<Max<Number, VectorMath>>(), geometry, arrays, generally);
    } else {
      pool(Reduction<Max<Wide, VectorMath>, /*kTracks=*/true>(), geometry, arrays, generally);
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
