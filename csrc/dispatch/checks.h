// Names for what operators work with, and the checks that they all make.
#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <string_view>

namespace torch_ops {

// Raises ValueError, naming the operator. `condition` may be symbolic.
#define CHECK_ARGUMENT(op, condition, ...) \
  TORCH_CHECK_VALUE(::torch_ops::holds(condition), op, ": ", __VA_ARGS__)

using at::Tensor;
using c10::IValue;
using c10::SymInt;
using Sizes = c10::SymDimVector;

inline constexpr char kNoMkldnn[] = ": mkldnn tensors are not supported; call to_dense() first";

inline bool holds(bool condition) {
  return condition;
}

// A condition on data-dependent sizes becomes a run-time assertion instead of a guard.
inline bool holds(const c10::SymBool& condition) {
  return condition.expect_true(__FILE__, __LINE__);
}

inline bool has_shape(const Tensor& tensor, c10::SymIntArrayRef expected) {
  const auto equal = [](const SymInt& a, const SymInt& b) { return holds(a.sym_eq(b)); };
  return std::ranges::equal(tensor.sym_sizes(), expected, equal);
}

inline void check_shape(std::string_view op, std::string_view name, const Tensor& tensor,
                        c10::SymIntArrayRef expected) {
  CHECK_ARGUMENT(op, has_shape(tensor, expected), name, " must have shape ", expected, ", but has ",
                 tensor.sym_sizes());
}

// As Python spells it, for messages.
inline std::string name_of(at::ScalarType dtype) {
  return c10::str("torch.", c10::getDtypeNames(dtype).first);
}

}  // namespace torch_ops
