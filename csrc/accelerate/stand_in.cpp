#include "accelerate/stand_in.h"

#include <ATen/SavedTensorHooks.h>

#include "dispatch/arguments.h"

namespace torch_ops {
namespace {

// A checkpoint runs its function again in the backward pass, and must find the same tensors saved.
// By then acceleration may have ended, or begun.
bool is_checkpointing() {
  if (at::SavedTensorDefaultHooks::get_tls_state().stack.empty()) return false;
  static const auto ask_python = find_operator("_is_checkpointing");
  Stack stack;
  ask_python.callBoxed(stack);
  return stack[0].toBool();
}

}  // namespace

// A trial tries the CPU whether or not the process does.
Routing routing_for(const Tensor& input, const Trial* trial) {
  const bool is_on = is_accelerated(input.device().type());
  if (trial == nullptr) return is_on ? Routing::usual : Routing::stock;
  return is_on || input.is_cpu() ? trial->routing : Routing::stock;
}

// A tangent may be any kind of tensor. Stock's formulas for it come back through the dispatcher.
bool needs_stocks_derivative(const Tensor& input, bool differentiates) {
  return input._fw_grad(/*level=*/0).defined() || (differentiates && is_checkpointing());
}

}  // namespace torch_ops
