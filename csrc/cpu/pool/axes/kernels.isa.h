// The axes strategy for each operator. It is compiled apart from the others.
#pragma once

#include "core/pool_geometry.h"
#include "core/requantization.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void max_pool_by_axes(const PoolGeometry& geometry, Element element, const void* input,
                      void* output, void* offsets);
void avg_pool_by_axes(const PoolGeometry& geometry, Element element, const void* input,
                      void* output);
void avg_pool_adjoint_by_axes(const PoolGeometry& geometry, Element element, const void* grad,
                              void* grad_input);
void quantized_avg_pool_by_axes(const PoolGeometry& geometry, const Requantization& rule,
                                Element element, const void* input, void* output);

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
