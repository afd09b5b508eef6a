// Each file's operators.
#pragma once

#include "dispatch/record.h"

namespace torch_ops {

Records max_pool_records();
Records avg_pool_records();
Records max_pool_grad_records();
Records gather_records();
Records gather_primitive_records();
Records depth_space_records();
Records untracked_records();

}  // namespace torch_ops
