// Checking the indices by themselves costs a pass over them, and on a GPU a launch. An eager call
// that nothing observes can have the gather's own kernel check them instead.
#pragma once

#include "ops/index/indexing.h"

namespace torch_ops {

// Gives nothing if the call does not allow that, or if an index is out of range. The
// caller then goes through `_checked_indices`, which says what is wrong.
std::optional<Tensor> gather_while_checking(const Indexing& indexing, const Tensor& params,
                                            c10::SymIntArrayRef result_shape);

}  // namespace torch_ops
