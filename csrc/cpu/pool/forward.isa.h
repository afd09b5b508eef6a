// Runs a forward pooling call by the strategy chosen for it.
#pragma once

#include "cpu/pool/axes/forward.isa.h"
#include "cpu/pool/direct/forward.isa.h"
#include "cpu/pool/rows/forward.isa.h"
#include "cpu/pool/runs/forward.isa.h"
#include "cpu/pool/sliding/forward.isa.h"
#include "cpu/pool/staged/forward.isa.h"
#include "cpu/pool/strategy.h"
#include "cpu/pool/tabled/tiles.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The rows strategy is compiled for each window, so it is kept to what networks pool. Few x86-64
// processors still lack AVX2, so those get less.
template <class Stored, class Number>
constexpr Repertoire repertoire_for() {
  constexpr bool kIsFloat32 = std::is_same_v<Stored, float>;
  constexpr bool kIsBytes = sizeof(Stored) == 1 && sizeof(Number) <= 2;
#if defined(__x86_64__) && !defined(__AVX2__)
  return {.has_staged = kIsFloat32 || kIsBytes,
          .has_sliding = kIsFloat32,
          .row_windows = kIsFloat32 ? kCommonRowWindows : 0};
#else
  constexpr bool kHasFloatLanes = std::is_same_v<Number, float>;
  return {.has_sliding = kHasFloatLanes,
          .has_tabled = kHasFloatLanes && kPermutedLanes<float> > 1,
          .row_windows = kIsFloat32                   ? std::size(kRowWindows)
                         : kIsBytes || kHasFloatLanes ? kCommonRowWindows
                                                      : 0};
#endif
}

// The *general* strategies, axes and runs, take any size of window. They use `general`, which is
// the same reduction in lanes of at least 32 bits.
template <class Reduction, class General, class Stored>
void pool(const Reduction& reduction, const General& general, const PoolGeometry& geometry,
          const PoolArrays<Stored>& arrays) {
  using Number = typename Reduction::Number;
  static_assert(!Reduction::kTracksOffsets || sizeof(Number) >= sizeof(int32_t),
                "an offset is as wide as a Number");
  static_assert(sizeof(typename Reduction::Divisor) <= sizeof(Number),
                "a vector must hold a divisor for each lane");
  constexpr Task kTask = Reduction::kTracksOffsets ? Task::extreme_with_offsets
                         : Reduction::kSelects     ? Task::extreme
                                                   : Task::sum;
  const PoolJob job{geometry, kTask, sizeof(Number), kLanes<Number>};
  constexpr Repertoire kRepertoire = repertoire_for<Stored, Number>();
  const Strategy strategy = choose_strategy(job, kRepertoire);

  if constexpr (kRepertoire.row_windows > 0) {
    if (strategy == Strategy::rows)
      return pool_rows<kRepertoire.row_windows>(reduction, geometry, arrays);
  }
  if constexpr (kRepertoire.has_sliding) {
    if (strategy == Strategy::sliding) return pool_sliding(reduction, geometry, arrays);
  }
  if constexpr (kRepertoire.has_tabled) {
    if (strategy == Strategy::tabled) return pool_tabled(reduction, job, arrays);
  }
  if constexpr (kRepertoire.has_staged) {
    if (strategy == Strategy::staged) return pool_staged(reduction, job, arrays);
  }
  if (strategy == Strategy::direct) return pool_direct(reduction, geometry, arrays);
  strategy == Strategy::axes ? pool_axes(general, geometry, arrays)
                             : pool_runs(general, geometry, arrays);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
