// Runs a forward pooling call by the strategy chosen for it.
#pragma once

#include "cpu/pool/direct/forward.isa.h"
#include "cpu/pool/global/channels.isa.h"
#include "cpu/pool/global/forward.isa.h"
#include "cpu/pool/rows/forward.isa.h"
#include "cpu/pool/staged/forward.isa.h"
#include "cpu/pool/strategy.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// What is compiled for each kind of data. The rows strategy is a third of all the code, so it is
// kept to what networks pool. Few x86-64 processors still lack AVX2, so they get less.
#if defined(__x86_64__) && !defined(__AVX2__)
inline constexpr Repertoire kForFloat32 = Repertoire::without_rows;
inline constexpr Repertoire kForNarrowData = Repertoire::without_rows;
inline constexpr Repertoire kForRareData = Repertoire::direct;
#else
inline constexpr Repertoire kForFloat32 = Repertoire::all;
inline constexpr Repertoire kForNarrowData = Repertoire::common_rows;
inline constexpr Repertoire kForRareData = Repertoire::without_rows;
#endif

template <class Stored>
inline constexpr Repertoire kRepertoireFor =
    std::is_same_v<Stored, float>            ? kForFloat32
    : kIsHalf<Stored> || sizeof(Stored) == 1 ? kForNarrowData
                                             : kForRareData;

template <Repertoire kRepertoire, class Reduction, class Stored>
void pool(const Reduction& reduction, const PoolGeometry& geometry,
          const PoolArrays<Stored>& arrays) {
  using Number = typename Reduction::Number;
  constexpr int N = kLanes<Number>;
  constexpr int kWindows = row_window_count(kRepertoire);
  constexpr bool kDrifts = Reduction::kDrifts;
  const bool is_long = kDrifts && most_real_cells(geometry) > kShortChain;
  TilePlan plan(geometry, Direction::forward, {sizeof(Number), N});
  // The rows strategy has no Carry.
  const Strategy strategy =
      choose_strategy(plan, is_long && kWindows > 0 ? Repertoire::without_rows : kRepertoire);

  if constexpr (kWindows > 0) {
    if (strategy == Strategy::rows) return pool_rows<kWindows>(reduction, geometry, arrays);
  }
  if constexpr (kRepertoire > Repertoire::direct) {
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
