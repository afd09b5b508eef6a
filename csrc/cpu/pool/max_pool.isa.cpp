#include "cpu/pool/forward.isa.h"
#include "cpu/pool/general.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void max_pool(const PoolGeometry& geometry, Element element, const void* input, void* output,
              void* offsets) {
  const auto generally = [&](Strategy strategy) {
    max_pool_generally(strategy, geometry, element, input, output, offsets);
  };
  with_any_type(element, [&]<class T>(T) {
    using Number = Compute<T>;
    // The integers that match a lane of 32 bits can hold any offset.
    using Wide = std::conditional_t<sizeof(Number) < 4, int32_t, Number>;
    const PoolArrays<Picked<T>> arrays(geometry, input, output, offsets);
    if (offsets == nullptr) {
      pool(Reduction<Max<Number, VectorMath>>(), geometry, arrays, generally);
    } else {
      pool(Reduction<Max<Wide, VectorMath>, /*kTracks=*/true>(), geometry, arrays, generally);
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
