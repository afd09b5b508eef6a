// Operators here are boxed. Python, TorchScript and the autograd kernel all hold a stack already,
// and a group of arguments such as a pooling window is then read by one function instead of being
// spelled out in every signature.
//
// Only a schema knows its arguments' positions. Code reads and passes them by name, and a name that
// the schema lacks, or an argument that no code reads, is an error.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "dispatch/checks.h"

namespace torch_ops {

using c10::OperatorHandle;
using Stack = torch::jit::Stack;
using Results = c10::SmallVector<Tensor, 2>;

struct Named {
  std::string_view name;
  IValue value;
};

// One call's arguments. The first is always a tensor: the *data*.
class Arguments {
 public:
  // The values are the last of `stack`. Errors name the call `op`.
  Arguments(std::string_view op, const OperatorHandle& handle, const Stack& stack);

  std::string_view op() const { return op_; }
  const OperatorHandle& handle() const { return handle_; }

  const IValue& operator[](std::string_view name);
  bool flag(std::string_view name) { return (*this)[name].toBool(); }
  int64_t integer(std::string_view name) { return (*this)[name].toInt(); }
  at::DimVector integers(std::string_view name);
  Sizes sizes(std::string_view name);

  // These refuse sparse and nested tensors, and one on another device than the data.
  const Tensor& data() { return tensor_at(0); }
  const Tensor& tensor(std::string_view name) { return tensor_at(position_of(name)); }
  Tensor optional_tensor(std::string_view name) {
    return (*this)[name].isNone() ? Tensor() : tensor(name);
  }

  // Which of `choices` the string is, in any letter case.
  size_t option(std::string_view name, c10::ArrayRef<std::string_view> choices);

  // The stack for a call of `target` on `data`. Each of its other arguments is the one of that name
  // in `given`, or else in this call, or else its default.
  Stack passed_to(const OperatorHandle& target, const Tensor& data,
                  c10::ArrayRef<Named> given = {});

  // The same, where the data too are found by their name.
  Stack passed_by_name(const OperatorHandle& target, c10::ArrayRef<Named> given);
  // Makes the first of those calls.
  Results forward(const OperatorHandle& target, const Tensor& data,
                  c10::ArrayRef<Named> given = {});

  // The value of that name, or null.
  const IValue* find(std::string_view name);

  void check_all_were_read() const;

 private:
  size_t position_of(std::string_view name);
  const Tensor& tensor_at(size_t position);

  std::string_view op_;
  const OperatorHandle& handle_;
  c10::ArrayRef<c10::Argument> parameters_;
  c10::ArrayRef<IValue> values_;
  uint64_t read_ = 0;  // a bit for each position
  size_t next_ = 0;    // where a search starts, since most reads are in order
};

// One of this library's operators.
OperatorHandle find_operator(std::string_view name);

// These call it through the dispatcher. Arguments that are not given take their defaults.
Results call(const OperatorHandle& op, const Tensor& data, c10::ArrayRef<Named> given);
Results call(const OperatorHandle& op, Stack stack);

}  // namespace torch_ops
