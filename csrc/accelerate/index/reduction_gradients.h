#pragma once

#include "autograd/stock_nodes.h"

namespace torch_ops {

// Stock's gradients of a sum, mean, amax or amin whose indices are one vector along axis 0.
ReductionBackward::Gradients gradients_of_reduction(const ReductionBackward& backward);

}  // namespace torch_ops
