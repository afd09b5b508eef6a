#include "cpu/pool/axes/adjoint.isa.h"
#include "cpu/pool/direct/adjoint.isa.h"
#include "cpu/pool/scatter/planes.isa.h"
#include "cpu/pool/scatter/selected.isa.h"
#include "cpu/pool/scatter/shares.isa.h"
#include "cpu/pool/staged/adjoint.isa.h"
#include "cpu/pool/strategy.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

template <bool kSelects>
void run_adjoint(const PoolGeometry& geometry, Element element, const void* grad,
                 const void* offsets, void* grad_input) {
  with_float_type(element, [&]<class Stored>(Stored) {
    using Number = Compute<Stored>;
    const AdjointArrays<Stored> arrays{static_cast<const Stored*>(grad),
                                       static_cast<const uint8_t*>(offsets),
                                       static_cast<Stored*>(grad_input)};
    TilePlan plan(geometry, kSelects ? Direction::select_adjoint : Direction::mean_adjoint,
                  {sizeof(Number), kLanes<Number>});
    const Strategy strategy = choose_strategy(plan);
    if (strategy == Strategy::staged) {
      plan.schedule(/*may_overlap=*/false);
      adjoint_staged<kSelects>(geometry, plan, arrays);
    } else if (strategy == Strategy::direct) {
      adjoint_direct<kSelects>(geometry, arrays);
    } else if constexpr (kSelects) {
      scatter_at_offsets(geometry, arrays.grad, offsets, arrays.grad_input);
    } else if (strategy == Strategy::global) {
      fill_planes(geometry, arrays);
    } else if (strategy == Strategy::axes) {
      mean_adjoint_axes(geometry, arrays);
    } else {
      scatter_shares(geometry, arrays);
    }
  });
}

}  // namespace

void window_select_adjoint(const PoolGeometry& geometry, Element element, const void* grad,
                           const void* offsets, void* grad_input) {
  run_adjoint<true>(geometry, element, grad, offsets, grad_input);
}

void avg_pool_adjoint(const PoolGeometry& geometry, Element element, const void* grad,
                      void* grad_input) {
  run_adjoint<false>(geometry, element, grad, nullptr, grad_input);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
