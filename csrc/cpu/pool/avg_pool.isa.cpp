#include "cpu/pool/forward.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void avg_pool(const PoolGeometry& geometry, Element element, const void* input, void* output) {
  with_float_type(element,
                  [&]<class Stored>(Stored) { pool(Mean<Stored>(), geometry, input, output); });
}

void quantized_avg_pool(const PoolGeometry& geometry, const Requantization& rule, Element element,
                        const void* input, void* output) {
  with_byte_type(element, [&]<class Stored>(Stored) {
    if (QuantizedMean<Stored, int16_t>::can_hold(geometry)) {
      pool(QuantizedMean<Stored, int16_t>(rule), geometry, input, output);
    } else if (QuantizedMean<Stored, int32_t>::can_hold(geometry)) {
      pool(QuantizedMean<Stored, int32_t>(rule), geometry, input, output);
    } else {
      pool_direct<1>(QuantizedMean<Stored, int64_t>(rule), geometry,
                     pool_arrays<Stored>(geometry, input, output));
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
