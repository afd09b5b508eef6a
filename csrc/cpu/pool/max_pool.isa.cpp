#include "cpu/pool/forward.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void max_pool(const PoolGeometry& geometry, Element element, const void* input, void* output,
              void* offsets) {
  const auto run = [&]<class T>(T) {
    using Stored = std::conditional_t<kIsBFloat16<T>, PickedBFloat16, T>;
    if (offsets == nullptr) {
      pool(Max<Stored>(), geometry, input, output);
    } else {
      pool(ArgMax<Stored>(), geometry, input, output, offsets);
    }
  };
  with_float_type(element, run);
  with_byte_type(element, run);
  with_index_type(element, run);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
