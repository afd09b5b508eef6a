// What holds for every stand-in that comes to an Update.
#pragma once

#include "accelerate/index/common.h"
#include "ops/index/update.h"

namespace torch_ops {

// The source may be broadcast to `count` elements.
Objection update_difference(const Update& update, const Tensor& destination, const Tensor& source,
                            int64_t count);

// For a sum of `count` elements that stock would sort for too.
Objection gpu_sum_slowness(int64_t count);

// For a second table or scaled updates. `slice` elements share each index.
Objection scratch_objection(const Update& update, const Tensor& destination, const Tensor& source,
                            int64_t count, int64_t slice);

Objection in_place_difference(const Tensor& destination, c10::ArrayRef<Tensor> others);

// Throws for bad shapes or indices, and changes nothing.
Update::Write check_and_prepare(const Update& update, const Tensor& destination,
                                const Indexing& indexing, const Tensor& source);

}  // namespace torch_ops
