#include "cpu/pool/forward.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

template <bool kSelects>
void run_adjoint(const PoolGeometry& geometry, Element element, const void* grad,
                 const void* offsets, void* grad_input) {
  with_float_type(element, [&]<class Stored>(Stored) {
    using Lane = Compute<Stored>;
    constexpr Direction kDirection = kSelects ? Direction::select_adjoint : Direction::mean_adjoint;
    const AdjointArrays<Stored> arrays{static_cast<const Stored*>(grad),
                                       static_cast<const uint8_t*>(offsets),
                                       static_cast<Stored*>(grad_input)};
    constexpr LaneShape kShape{sizeof(Lane), kLanes<Lane>};
    TilePlan plan(geometry, kDirection, kShape);
    const Strategy strategy = choose_strategy(geometry, kDirection, kShape, plan);
    constexpr bool kCarries = !kSelects && std::is_same_v<Lane, float>;
    const bool is_long = kCarries && most_readers(geometry) > kShortSum;
    if (strategy == Strategy::staged) {
      plan.schedule(/*may_overlap=*/false);
      adjoint_staged<kSelects>(geometry, plan, arrays);
    } else if (strategy == Strategy::direct) {
      is_long ? adjoint_direct<kLanes<Lane>, kSelects, kCarries>(geometry, arrays)
              : adjoint_direct<kLanes<Lane>, kSelects>(geometry, arrays);
    } else if constexpr (kSelects) {
      scatter_at_offsets(geometry, element, grad, offsets, grad_input);
    } else if (strategy == Strategy::global) {
      mean_adjoint_global(geometry, arrays);
    } else {
      is_long ? adjoint_direct<1, kSelects, kCarries>(geometry, arrays)
              : adjoint_direct<1, kSelects>(geometry, arrays);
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
