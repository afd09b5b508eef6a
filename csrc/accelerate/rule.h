// The one rule for whether our operator may stand in for a call of stock's. accelerate() applies it
// at the dispatcher (stand_in.h). Python asks it through the operators `_may_stand_in_for_<name>`,
// whose tensors may be fake ones of symbolic size.
#pragma once

#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "autograd/derivatives.h"

namespace torch_ops {

// Why a call stays with stock, or null.
using Objection = const char*;

namespace objections {
inline constexpr Objection kSwitchedOff = "its device is not accelerated";
inline constexpr Objection kNotPlain = "not a plain tensor";
inline constexpr Objection kSmall = "too small to gain";
inline constexpr Objection kSlower = "stock is as fast here";
inline constexpr Objection kMemory = "we would need too much memory";
inline constexpr Objection kDtype = "its dtype";
inline constexpr Objection kStrides = "its strides";
inline constexpr Objection kArguments = "its arguments";
inline constexpr Objection kDerivative = "stock must record its derivative";
inline constexpr Objection kNondeterministic = "stock reports it as nondeterministic";
inline constexpr Objection kOverridden = "another library has a kernel for it";
inline constexpr Objection kNotCovered = "we do not cover it";
inline constexpr Objection kFailed = "our kernel failed";
}  // namespace objections

// A *call* is an aggregate of a stock operator's arguments, the first of which is `input`. They may
// be invalid. These members are optional:
//
//   is_covered()                 whether this is a kind of call that we stand in for at all
//   refusal()                    why stock may raise an error where we would give an answer
//   gpu_slowness(differentiates) as slowness(). Without it, stock is taken to be as fast on a GPU
//   improve_derivative(result)   changes the node that stock has recorded for it
template <class Call>
concept StockCall = requires(const Call& call, bool differentiates) {
  // How our answer would differ from stock's, or why we have none. It alone sees symbolic sizes.
  { call.difference(differentiates) } -> std::same_as<Objection>;
  // These two see any kind of tensor.
  { call.description() } -> std::same_as<std::string>;
  { call.is_tiny() } -> std::same_as<bool>;
  // Why else we would be no quicker on a CPU.
  { call.slowness(differentiates) } -> std::same_as<Objection>;
};

template <StockCall Call>
C10_ALWAYS_INLINE bool is_covered(const Call& call) {
  if constexpr (requires { call.is_covered(); }) return call.is_covered();
  return true;
}

inline bool is_empty(const Tensor& tensor) {
  return TORCH_GUARD_OR_FALSE(tensor.sym_numel().sym_eq(0));
}

// Whether autocast has yet to see this call, and would widen its input.
bool awaits_autocast(const c10::OperatorHandle& stock, const Tensor& input);

// `stock_schema` is without its namespace.
void define_question(torch::Library& library, std::string_view stock_schema,
                     const std::function<torch::CppFunction()>& kernel);

template <class Stock, StockCall Call, class Signature = typename Stock::schema>
struct Question;

template <class Stock, StockCall Call, class Result, class... Parameters>
struct Question<Stock, Call, Result(Parameters...)> {
  // The answer is the result's rank, which Dynamo knows as it traces. It could not follow a bool.
  static Tensor answer(Parameters... arguments) {
    static const auto stock =
        c10::Dispatcher::singleton().findSchemaOrThrow(Stock::name, Stock::overload_name);
    const Call call{arguments...};
    const bool may = is_covered(call) && !awaits_autocast(stock, call.input) &&
                     call.difference(wants_gradient(call.input)) == nullptr;
    return at::empty(at::DimVector(may ? 1 : 0, 0), at::TensorOptions(at::kCPU));
  }

  static void define(torch::Library& library) {
    define_question(library, Stock::schema_str,
                    [] { return torch::CppFunction(TORCH_FN(answer)); });
  }
};

}  // namespace torch_ops
