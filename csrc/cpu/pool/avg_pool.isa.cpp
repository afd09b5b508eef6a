#include "core/reducers.h"
#include "cpu/pool/forward.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void avg_pool(const PoolGeometry& geometry, Element element, const void* input, void* output) {
  with_float_type(element, [&]<class Stored>(Stored) {
    const Reduction<Mean<Compute<Stored>, VectorMath>> mean{};
    pool(mean, mean, geometry, PoolArrays<Stored>(geometry, input, output));
  });
}

// Codes are summed in the narrowest lanes that cannot overflow.
void quantized_avg_pool(const PoolGeometry& geometry, const Requantization& rule, Element element,
                        const void* input, void* output) {
  using Short = QuantizedMean<int16_t, int16_t, VectorMath>;
  using Medium = QuantizedMean<int32_t, float, VectorMath>;
  using Long = QuantizedMean<int64_t, float, VectorMath>;
  with_type<uint8_t, int8_t>(element, [&]<class Code>(Code) {
    const PoolArrays<Code> arrays(geometry, input, output);
    const Reduction<Medium> medium{{rule, kLowest<Code>}};
    const int64_t cells = geometry.window_cells();
    if (cells <= Short::kMostCells && geometry.divisor_override == 0)
      return pool(Reduction<Short>{{rule, kLowest<Code>}}, medium, geometry, arrays);
    if (cells <= Medium::kMostCells) return pool(medium, medium, geometry, arrays);
    pool_runs(Reduction<Long>{{rule, kLowest<Code>}}, geometry, arrays);
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
