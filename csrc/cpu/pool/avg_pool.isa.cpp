#include "cpu/pool/axes/kernels.isa.h"
#include "cpu/pool/forward.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void avg_pool(const PoolGeometry& geometry, Element element, const void* input, void* output) {
  with_float_type(element, [&]<class Stored>(Stored) {
    using Number = Compute<Stored>;
    if (takes_axes(geometry, Direction::forward, kLanes<Number>))
      return avg_pool_by_axes(geometry, element, input, output);
    pool(Reduction<Mean<Number, VectorMath>>(), geometry,
         PoolArrays<Stored>(geometry, input, output));
  });
}

// Codes are summed in the narrowest lanes that cannot overflow.
void quantized_avg_pool(const PoolGeometry& geometry, const Requantization& rule, Element element,
                        const void* input, void* output) {
  if (takes_axes(geometry, Direction::forward, kLanes<int16_t>))
    return quantized_avg_pool_by_axes(geometry, rule, element, input, output);
  using Short = QuantizedMean<int16_t, int16_t, VectorMath>;
  using Medium = QuantizedMean<int32_t, float, VectorMath>;
  using Long = QuantizedMean<int64_t, float, VectorMath>;
  with_type<uint8_t, int8_t>(element, [&]<class Code>(Code) {
    const PoolArrays<Code> arrays(geometry, input, output);
    if (geometry.window_cells() <= Short::kMostCells && geometry.divisor_override == 0) {
      pool(Reduction<Short>{{rule, kLowest<Code>}}, geometry, arrays);
    } else if (geometry.window_cells() <= Medium::kMostCells) {
      pool(Reduction<Medium>{{rule, kLowest<Code>}}, geometry, arrays);
    } else {
      pool_direct<1, false>(Reduction<Long>{{rule, kLowest<Code>}}, geometry, arrays);
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
