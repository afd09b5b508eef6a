#include "cpu/pool/general.isa.h"

#include "cpu/pool/forward.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void max_pool_generally(Strategy strategy, const PoolGeometry& geometry, Element element,
                        const void* input, void* output, void* offsets) {
  with_any_type(element, [&]<class T>(T) {
    using Maximum = Max<std::common_type_t<Compute<T>, int32_t>, VectorMath>;
    const PoolArrays<Picked<T>> arrays(geometry, input, output, offsets);
    offsets == nullptr
        ? pool_generally(strategy, Reduction<Maximum>(), geometry, arrays)
        : pool_generally(strategy, Reduction<Maximum, /*kTracks=*/true>(), geometry, arrays);
  });
}

void avg_pool_generally(Strategy strategy, const PoolGeometry& geometry, Element element,
                        const void* input, void* output) {
  with_float_type(element, [&]<class Stored>(Stored) {
    pool_generally(strategy, Reduction<Mean<Compute<Stored>, VectorMath>>(), geometry,
                   PoolArrays<Stored>(geometry, input, output));
  });
}

void quantized_avg_pool_generally(Strategy strategy, const PoolGeometry& geometry,
                                  const Requantization& rule, Element element, const void* input,
                                  void* output) {
  using Medium = QuantizedMean<int32_t, float, VectorMath>;
  using Long = QuantizedMean<int64_t, float, VectorMath>;
  with_type<uint8_t, int8_t>(element, [&]<class Code>(Code) {
    const PoolArrays<Code> arrays(geometry, input, output);
    geometry.window_cells() <= Medium::kMostCells
        ? pool_generally(strategy, Reduction<Medium>{{rule, kLowest<Code>}}, geometry, arrays)
        : pool_generally(strategy, Reduction<Long>{{rule, kLowest<Code>}}, geometry, arrays);
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
