#pragma once

#include "cpu/index/bags/bags.h"
#include "cpu/index/indices.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Kernels::gather_reduce, for bags that have been found already.
void reduce_bags(const GatherGeometry& geometry, Statistic statistic, Element element,
                 const void* params, const Listing& listing, const Bags& bags, void* result,
                 int64_t* winners);

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
