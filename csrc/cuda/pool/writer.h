#pragma once

#include "cuda/pool/offsets.h"
#include "cuda/pool/slots.h"
#include "cuda/reduce/pairwise.h"

namespace torch_ops::cuda {

// Where the results of a forward call go. The offsets may be null.
template <class Cell>
struct Outputs {
  Cell* values;
  Offsets<void> offsets;
};

// Reduces a thread's slots, and writes their results.
template <class Reduction, class Slots, bool kMayPair = true,
          class Base = std::conditional_t<kMayPair && IsHalfExtreme<Reduction>,
                                          Pairwise<Reduction, Slots::kCount>,
                                          Slotwise<Reduction, Slots::kCount>>>
struct Writer : Base {
  using Cell = typename Reduction::Cell;
  using Totals = typename Base::Totals;
  static constexpr bool kSelects = Reduction::kSelects;

  Slots slots;
  Outputs<Cell> outputs;

  Writer(const PoolGeometry& geometry, const Reduction& reduction, const Outputs<Cell>& outputs)
      : Base{reduction}, slots(geometry), outputs(outputs) {}

  template <class Index>
  TORCH_OPS_DEVICE void write(Index first, const Totals& totals,
                              typename Reduction::Divisor divisor) const {
    slots.output.store(outputs.values + first, this->finish(totals, divisor));
    if constexpr (Reduction::kTracksOffsets)
      outputs.offsets.write(slots.output, first, this->offsets(totals));
  }
};

}  // namespace torch_ops::cuda
