#pragma once

#include "core/reducers.h"
#include "core/reduction.h"
#include "cpu/reduce/math.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// What every adjoint does with the gradients that reach a cell.
template <class Number>
using Summation = Reduction<Sum<Number, VectorMath>>;

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
