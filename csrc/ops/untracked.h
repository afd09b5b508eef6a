#pragma once

#include "dispatch/checks.h"

namespace torch_ops {

// For a result that is a view of a temporary. Autograd restricts what may be done to a view in
// place, so this is the same tensor, with the same derivatives, but not known to be one.
// It is at::_unsafe_view() for a view of any kind.
Tensor untracked(const Tensor& view);

}  // namespace torch_ops
