// The C++ API calls each operator through a typed handle, as PyTorch's own functions do.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "api/spelling.h"

namespace torch_ops {

using at::Tensor;
using TwoTensors = std::tuple<Tensor, Tensor>;

// `Rest` are the types of the arguments after the data. A schema's `SymInt` takes an int.
template <class Result, class... Rest>
auto typed_operator(const char* name) {
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow(name, "")
      .typed<Result(const Tensor&, Rest...)>();
}

}  // namespace torch_ops
