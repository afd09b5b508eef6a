// The kernels of an adaptive geometry. They are compiled apart from the other strategies.
#pragma once

#include "core/pool_geometry.h"
#include "core/requantization.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void adaptive_max_pool(const PoolGeometry& geometry, Element element, const void* input,
                       void* output, void* offsets);
void adaptive_avg_pool(const PoolGeometry& geometry, Element element, const void* input,
                       void* output);
void adaptive_avg_pool_adjoint(const PoolGeometry& geometry, Element element, const void* grad,
                               void* grad_input);
void quantized_adaptive_avg_pool(const PoolGeometry& geometry, const Requantization& rule,
                                 Element element, const void* input, void* output);

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
