// `_checked_indices` costs a copy of the indices, and on a GPU a launch. An eager call that nothing
// observes can do without. Where these shortcuts do not apply, or find an index out of range, the
// caller goes through that operator, which says what is wrong.
#pragma once

#include "ops/index/indexing.h"

namespace torch_ops {

// For a call on `data`. On a GPU it applies only if it `asserts`. It then launches the assertion,
// and returns true at once.
bool passes_check_in_place(const Indexing& indexing, const Tensor& data,
                           c10::SymIntArrayRef axis_sizes, bool asserts);

// The same for bag offsets.
bool offsets_pass_in_place(const Indexing& indexing, const Tensor& data, bool asserts);

// The gather's own kernel makes the check.
std::optional<Tensor> gather_while_checking(const Indexing& indexing, const Tensor& params,
                                            c10::SymIntArrayRef result_shape, bool asserts);

}  // namespace torch_ops
