// Runs a forward pooling call by the strategy chosen for it.
#pragma once

#include "cpu/pool/direct/forward.isa.h"
#include "cpu/pool/global/channels.isa.h"
#include "cpu/pool/global/forward.isa.h"
#include "cpu/pool/rows/forward.isa.h"
#include "cpu/pool/staged/forward.isa.h"
#include "cpu/pool/strategy.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The rows strategy is a third of all the code, so it is kept to what networks pool. Few x86-64
// processors still lack AVX2, so those get less.
template <class Stored, class Number>
constexpr Repertoire repertoire_for() {
  constexpr bool kIsFloat32 = std::is_same_v<Stored, float>;
  constexpr bool kIsBytes = sizeof(Stored) == 1 && sizeof(Number) <= 2;
#if defined(__x86_64__) && !defined(__AVX2__)
  return {.has_staged_and_global = kIsFloat32 || kIsBytes,
          .row_windows = kIsFloat32 ? kCommonRowWindows : 0};
#else
  if (kIsFloat32) return {.row_windows = std::size(kRowWindows)};
  return {.row_windows = kIsBytes || std::is_same_v<Number, float> ? kCommonRowWindows : 0};
#endif
}

template <class Reduction, class Stored>
void pool(const Reduction& reduction, const PoolGeometry& geometry,
          const PoolArrays<Stored>& arrays) {
  using Number = typename Reduction::Number;
  static_assert(!Reduction::kTracksOffsets || sizeof(Number) >= sizeof(int32_t),
                "an offset is as wide as a Number");
  static_assert(sizeof(typename Reduction::Divisor) <= sizeof(Number),
                "a vector must hold a divisor for each lane");
  constexpr int N = kLanes<Number>;
  constexpr bool kDrifts = Reduction::kDrifts;
  const bool is_long = kDrifts && most_real_cells(geometry) > kShortChain;
  TilePlan plan(geometry, Direction::forward, {sizeof(Number), N});
  constexpr Repertoire kRepertoire = repertoire_for<Stored, Number>();
  Repertoire usable = kRepertoire;
  if (is_long) usable.row_windows = 0;  // the rows strategy has no Carry
  const Strategy strategy = choose_strategy(plan, usable);

  if constexpr (kRepertoire.row_windows > 0) {
    if (strategy == Strategy::rows)
      return pool_rows<kRepertoire.row_windows>(reduction, geometry, arrays);
  }
  if constexpr (kRepertoire.has_staged_and_global) {
    if (strategy == Strategy::global) return pool_global(reduction, geometry, arrays);
    if (strategy == Strategy::global_channels)
      return pool_global_channels(reduction, geometry, arrays);
    if (strategy == Strategy::staged) {
      plan.schedule(/*may_overlap=*/Reduction::kSelects);
      return pool_staged(reduction, geometry, plan, arrays);
    }
  }
  if (strategy == Strategy::direct_scalar)
    return pool_direct<1, kDrifts>(reduction, geometry, arrays);
  is_long ? pool_direct<N, kDrifts>(reduction, geometry, arrays)
          : pool_direct<N, false>(reduction, geometry, arrays);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
