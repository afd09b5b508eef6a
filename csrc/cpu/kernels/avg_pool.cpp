#include "cpu/kernels/entry_points.h"
#include "cpu/kernels/pool.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void avg_pool(const PoolGeometry& geometry, Element element, const void* input, void* output) {
  with_float_type(element, [&]<class Stored>(Stored) { pool(Mean<Stored>(), geometry, input, output); });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
