// The C++ API: a function for each operator of torch.ops.torch_ops, with the same semantics.
//
// Each goes through PyTorch's dispatcher, so it runs on any device and is differentiable to any
// order. Bad arguments throw c10::ValueError, c10::TypeError or c10::IndexError.
#pragma once

#include "torch_ops/accelerate.h"
#include "torch_ops/index.h"
#include "torch_ops/permute.h"
#include "torch_ops/pool.h"
