// The general strategies for each operator. They are compiled apart from the others.
#pragma once

#include "core/pool_geometry.h"
#include "core/requantization.h"
#include "core/strategy.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

void max_pool_generally(Strategy strategy, const PoolGeometry& geometry, Element element,
                        const void* input, void* output, void* offsets);
void avg_pool_generally(Strategy strategy, const PoolGeometry& geometry, Element element,
                        const void* input, void* output);
void quantized_avg_pool_generally(Strategy strategy, const PoolGeometry& geometry,
                                  const Requantization& rule, Element element, const void* input,
                                  void* output);

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
