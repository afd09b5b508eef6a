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

// A tangent may be any kind of tensor. Stock's formulas for it come back through the dispatcher.
bool needs_stocks_derivative(const Tensor& input, bool differentiates) {
  return input._fw_grad(/*level=*/0).defined() || (differentiates && is_checkpointing());
}

}  // namespace torch_ops
