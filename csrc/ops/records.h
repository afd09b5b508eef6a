// Each file's operators.
#pragma once

#include "dispatch/record.h"

namespace torch_ops {

Records extreme_pool_records();
Records depthwise_max_pool_records();
Records avg_pool_records();
Records lp_pool_records();
Records scaled_lp_pool_records();
Records unpool_records();
Records max_pool_grad_records();
Records gather_records();
Records scatter_records();
Records index_check_records();
Records gather_primitive_records();
Records index_reduction_records();
Records group_records();
Records softmax_records();
Records product_records();
Records message_records();
Records edge_primitive_records();
Records depth_space_records();
Records untracked_records();

inline Records all_records() {
  Records all;
  for (const auto some :
       {extreme_pool_records, depthwise_max_pool_records, avg_pool_records, lp_pool_records,
        scaled_lp_pool_records, unpool_records, max_pool_grad_records, gather_records,
        scatter_records, index_check_records, gather_primitive_records, index_reduction_records,
        group_records, softmax_records, product_records, message_records, edge_primitive_records,
        depth_space_records, untracked_records}) {
    std::ranges::move(some(), std::back_inserter(all));
  }
  return all;
}

}  // namespace torch_ops
