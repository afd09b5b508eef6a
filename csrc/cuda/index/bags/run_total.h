#pragma once

#include "cuda/reduce/slotwise.h"

namespace torch_ops::cuda {

// The total so far of a run of single elements, as a scan of sorted lookups carries it.
template <class Reduction>
struct RunTotal {
  using Single = Slotwise<Reduction, 1>;

  struct Extend {
    const Single& single;

    TORCH_OPS_DEVICE RunTotal operator()(RunTotal earlier, const RunTotal& later) const {
      if (earlier.key != later.key) return later;
      single.append(earlier.totals, later.totals);
      return earlier;
    }
  };

  int32_t key;
  typename Single::Totals totals;

  TORCH_OPS_DEVICE auto finish(const Single& single) const {
    auto whole = single.identity();  // so that a sum of negative zeros is +0, as elsewhere
    single.append(whole, totals);
    return single.finish(whole)[0];
  }
};

}  // namespace torch_ops::cuda
