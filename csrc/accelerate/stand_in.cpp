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
  // C++ may have turned acceleration on in a Python process that has not imported the package.
  if (!ask_python.hasComputedKernelForDispatchKey(c10::DispatchKey::Undefined)) return true;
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
bool needs_stock_derivative(const Tensor& input, bool differentiates) {
  return tangent_of(input).defined() || (differentiates && is_checkpointing());
}

Objection objection_for(const c10::Error& error) {
  const bool is_refusal = dynamic_cast<const c10::ValueError*>(&error) != nullptr ||
                          dynamic_cast<const c10::IndexError*>(&error) != nullptr ||
                          dynamic_cast<const c10::TypeError*>(&error) != nullptr;
  return is_refusal ? objections::kArguments : objections::kFailed;
}

bool is_overridden(const char* name, const char* overload) {
  using enum c10::DispatchKey;
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
  const auto has = [&](c10::DispatchKey key) { return op.hasKernelForDispatchKey(key); };
  return has(BackendSelect) || has(AutogradCPU) || has(AutogradCUDA);
}

}  // namespace torch_ops
