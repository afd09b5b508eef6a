#include "cpu/pool/axes/kernels.isa.h"
#include "cpu/pool/direct/adjoint.isa.h"
#include "cpu/pool/global/adjoint.isa.h"
#include "cpu/pool/offsets.isa.h"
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
    constexpr Direction kDirection = kSelects ? Direction::select_adjoint : Direction::mean_adjoint;
    if (!kSelects && takes_axes(geometry, kDirection, kLanes<Number>))
      return avg_pool_adjoint_by_axes(geometry, element, grad, grad_input);
    const AdjointArrays<Stored> arrays{static_cast<const Stored*>(grad),
                                       static_cast<const uint8_t*>(offsets),
                                       static_cast<Stored*>(grad_input)};
    TilePlan plan(geometry, kDirection, {sizeof(Number), kLanes<Number>});
    const Strategy strategy = choose_strategy(plan);
    constexpr bool kCarries = !kSelects && std::is_same_v<Number, float>;
    const bool is_long = kCarries && most_readers(geometry) > kShortChain;
    if (strategy == Strategy::staged) {
      plan.schedule(/*may_overlap=*/false);
      adjoint_staged<kSelects>(geometry, plan, arrays);
    } else if (strategy == Strategy::direct) {
      is_long ? adjoint_direct<kLanes<Number>, kSelects, kCarries>(geometry, arrays)
              : adjoint_direct<kLanes<Number>, kSelects, false>(geometry, arrays);
    } else if constexpr (kSelects) {
      scatter_at_offsets(geometry, element, grad, offsets, grad_input);
    } else if (strategy == Strategy::global) {
      mean_adjoint_global(geometry, arrays);
    } else {
      adjoint_direct<1, kSelects, kCarries>(geometry, arrays);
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
