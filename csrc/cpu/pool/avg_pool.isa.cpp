#include "cpu/pool/forward.isa.h"
#include "cpu/pool/general.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void avg_pool(const PoolGeometry& geometry, Element element, const void* input, void* output) {
  const auto generally = [&](Strategy strategy) {
    avg_pool_generally(strategy, geometry, element, input, output);
  };
  with_float_type(element, [&]<class Stored>(Stored) {
    pool(Reduction<Mean<Compute<Stored>, VectorMath>>(), geometry,
         PoolArrays<Stored>(geometry, input, output), generally);
  });
}

// Codes are summed in the narrowest lanes that cannot overflow.
void quantized_avg_pool(const PoolGeometry& geometry, const Requantization& rule, Element element,
                        const void* input, void* output) {
  using Short = QuantizedMean<int16_t, int16_t, VectorMath>;
  using Medium = QuantizedMean<int32_t, float, VectorMath>;
  const auto generally = [&](Strategy strategy) {
    quantized_avg_pool_generally(strategy, geometry, rule, element, input, output);
  };
  if (geometry.window_cells() > Medium::kMostCells) return generally(Strategy::runs);
  with_type<uint8_t, int8_t>(element, [&]<class Code>(Code) {
    const PoolArrays<Code> arrays(geometry, input, output);
    const bool is_short =
        Short::kMostCells >= geometry.window_cells() && geometry.divisor_override == 0;
    is_short ? pool(Reduction<Short>{{rule, kLowest<Code>}}, geometry, arrays, generally)
             : pool(Reduction<Medium>{{rule, kLowest<Code>}}, geometry, arrays, generally);
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
