#include "cpu/index/scatter.isa.h"
#include "cpu/reduce/sum.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void gather_adjoint(const GatherGeometry& geometry, Element element, const void* grad,
                    const void* indices, void* grad_params) {
  with_float_type<int64_t>(element, [&]<class Stored>(Stored) {
    Scatter(Summation<Compute<Stored>>(), geometry, static_cast<const Stored*>(grad), indices,
            static_cast<Stored*>(grad_params))
        .run();
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
