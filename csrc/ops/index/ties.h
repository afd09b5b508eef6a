// Which of the updates of a scatter's max or min equal its result, on real data. No tensor of
// those answers is built.
#pragma once

#include "core/edges.h"
#include "dispatch/checks.h"

namespace torch_ops {

class TiedUpdates {
 public:
  // `indices` is a vector along axis 0. The other two are floats of one dtype, and are not empty.
  TiedUpdates(const Tensor& updates, const Tensor& indices, const Tensor& result);

  // For each element of the result, or NaN where that is.
  Tensor counts() const;

  // Each update's share, which is its bin's if it ties and otherwise 0.
  Tensor spread(const Tensor& shares) const;

 private:
  Tensor sum(const Rows& rows, bool is_reversed) const;

  Tensor updates_, indices_, result_, numbers_;
};

}  // namespace torch_ops
