#include "cpu/pool/axes/adjoint.isa.h"
#include "cpu/pool/direct/adjoint.isa.h"
#include "cpu/pool/rows/adjoint.isa.h"
#include "cpu/pool/scatter/planes.isa.h"
#include "cpu/pool/scatter/selected.isa.h"
#include "cpu/pool/scatter/shares.isa.h"
#include "cpu/pool/staged/adjoint.isa.h"
#include "cpu/pool/strategy.h"
#include "cpu/pool/tabled/tiles.isa.h"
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
    const PoolJob job{geometry, kSelects ? Task::select_adjoint : Task::mean_adjoint,
                      sizeof(Number), kLanes<Number>};
    constexpr bool kHasRows = kSelects && std::is_same_v<Number, float>;
    constexpr bool kHasTabled =
        !kSelects && std::is_same_v<Number, float> && kPermutedLanes<float> > 1;
    const Strategy strategy = choose_strategy(
        job, {.has_tabled = kHasTabled, .row_windows = kHasRows ? kCommonRowWindows : 0});
    if constexpr (kHasRows) {
      if (strategy == Strategy::rows) return select_adjoint_rows(geometry, arrays);
    }
    if constexpr (kHasTabled) {
      if (strategy == Strategy::tabled) return mean_adjoint_tabled(job, arrays);
    }
    if (strategy == Strategy::staged) {
      adjoint_staged<kSelects>(job, arrays);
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
