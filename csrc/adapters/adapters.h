// Other kinds of tensor, as calls on plain ones. Each of these does nothing unless the record asks.
#pragma once

#include "dispatch/define.h"

namespace torch_ops {

void register_quantized(torch::Library& library, const Record& record);
void register_mkldnn(torch::Library& library, const Record& record);

}  // namespace torch_ops
