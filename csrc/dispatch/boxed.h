// Operators here are boxed. Python, TorchScript and the autograd kernel all hold a stack already,
// and a group of arguments such as a pooling window is then read by one function instead of being
// spelled out in every signature.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <initializer_list>
#include <string>
#include <string_view>

// Raises ValueError, naming the operator. `condition` may be symbolic.
#define CHECK_ARGUMENT(op, condition, ...) \
  TORCH_CHECK_VALUE(::torch_ops::holds(condition), op, ": ", __VA_ARGS__)

namespace torch_ops {

using at::Tensor;
using c10::IValue;
using c10::SymInt;
using Sizes = c10::SymDimVector;
using Stack = torch::jit::Stack;

inline bool holds(bool condition) {
  return condition;
}

// A condition on data-dependent sizes becomes a run-time assertion instead of a guard.
inline bool holds(const c10::SymBool& condition) {
  return condition.expect_true(__FILE__, __LINE__);
}

// One call's arguments, read in schema order.
class Arguments {
 public:
  Arguments(std::string_view op, c10::ArrayRef<IValue> values) : op_(op), values_(values) {}

  std::string_view op() const { return op_; }
  c10::ArrayRef<IValue> values() const { return values_; }

  const IValue& next() { return values_[position_++]; }
  bool flag() { return next().toBool(); }
  int64_t integer() { return next().toInt(); }
  at::DimVector integers();
  Sizes sizes();

  // Refuses sparse and nested tensors, and one on another device than the call's first.
  const Tensor& tensor();

  // Which of `choices` the next string is, in any letter case.
  size_t option(std::string_view name, std::initializer_list<std::string_view> choices);

 private:
  std::string_view op_;
  c10::ArrayRef<IValue> values_;
  size_t position_ = 0;
};

using Results = c10::SmallVector<Tensor, 2>;
using Implementation = Results (*)(Arguments&);

// Registers `run` for the given keys, under a guard for the first argument's device.
void implement(torch::Library& library, const char* name, Implementation run,
               std::initializer_list<c10::DispatchKey> keys);

// Defines an operator whose `run` checks, allocates and launches. That one function serves CPU,
// CUDA and Meta, so they cannot disagree on what they accept or on what they return.
void define_primitive(torch::Library& library, const std::string& schema, Implementation run,
                      std::vector<at::Tag> tags = {});

// Defines an operator whose `run` only calls others, and so inherits their derivatives.
void define_composite(torch::Library& library, const std::string& schema, Implementation run);

// One of this library's operators, called through the dispatcher.
c10::OperatorHandle find_operator(std::string_view name);
Results call(const c10::OperatorHandle& op, Stack arguments);

// As Python spells it, for messages.
std::string name_of(at::ScalarType dtype);

// The parts, one after another.
Stack joined(std::initializer_list<c10::ArrayRef<IValue>> parts);

}  // namespace torch_ops
