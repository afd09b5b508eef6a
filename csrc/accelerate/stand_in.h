// Stands in for a stock operator at the dispatcher, at up to two heights:
//
//   autocast, vmap, the tracer   have seen the stock operator
//   Autograd                     we may take the call, and its derivative with it
//   modes and subclasses         see the stock operator, if we did not
//   BackendSelect                we may take just the kernel's place
//   stock's kernel
//
// Only a plain tensor that nothing is watching is taken, so whatever captures a graph captures
// stock's. A call that is passed on at the first height gets stock's derivative, and is offered
// again at the second. So is one in inference mode, which has no first height.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/library.h>

#include "accelerate/switch.h"
#include "accelerate/trial.h"
#include "autograd/linear.h"
#include "ops/unobserved.h"

namespace torch_ops {

void stand_in_for_window_pools(torch::Library& aten);
void stand_in_for_sized_pools(torch::Library& aten);
void stand_in_for_refused_gradients(torch::Library& aten);
void stand_in_for_gathers(torch::Library& aten);
void stand_in_for_shuffles(torch::Library& aten);

namespace objections {
inline constexpr Objection kSwitchedOff = "its device is not accelerated";
inline constexpr Objection kNotPlain = "not a plain tensor";
inline constexpr Objection kSmall = "too small to gain";
inline constexpr Objection kSlower = "stock is as fast here";
inline constexpr Objection kDtype = "its dtype";
inline constexpr Objection kStrides = "its strides";
inline constexpr Objection kArguments = "its arguments";
inline constexpr Objection kDerivative = "stock must record its derivative";
inline constexpr Objection kNondeterministic = "stock reports it as nondeterministic";
inline constexpr Objection kOverridden = "another library has a kernel for it";
inline constexpr Objection kFailed = "our kernel failed";
}  // namespace objections

// A *call* is an aggregate of a stock operator's arguments, the first of which is `input`. Only
// run() may assume that they are valid. One with is_covered() stands in only where that holds.
template <class Call>
concept StockCall = requires(const Call& call, bool differentiates) {
  { call.description() } -> std::same_as<std::string>;  // these two are for any kind of tensor
  { call.is_tiny() } -> std::same_as<bool>;
  // Why else we would be no quicker on a CPU.
  { call.slowness(differentiates) } -> std::same_as<Objection>;
  // How our answer, or our error, would differ from stock's.
  { call.difference(differentiates) } -> std::same_as<Objection>;
  call.run();
};

// A call of ours costs several microseconds more to set up than stock's. The least work that repays
// that was read off the benchmark's routing suite, as were the other rules for speed.
inline Objection unless_at_least(double work, double least) {
  return work < least ? objections::kSmall : nullptr;
}

C10_ALWAYS_INLINE bool has_fewer_elements(const Tensor& tensor, int64_t count) {
  return is_plain(tensor) && tensor.numel() < count;
}

Routing routing_for(const Tensor& input, const Trial* trial);

// Whether the derivative has to be stock's own, for a reason that holds for every operator.
bool needs_stock_derivative(const Tensor& input, bool differentiates);

// Stock has words of its own for whatever we throw, such as a bad index.
Objection objection_for(const c10::Error& error);

// Whether another library has a kernel for the operator that our registration would hide.
bool is_overridden(const char* name, const char* overload);

template <class Stock, StockCall Call, class Signature = typename Stock::schema>
class StandIn;

template <class Stock, StockCall Call, class Result, class... Rest>
class StandIn<Stock, Call, Result(const Tensor&, Rest...)> {
 public:
  // A call that is passed on comes through here up to three times, so this is kept very short.
  static Result kernel(c10::DispatchKeySet keys, const Tensor& input, Rest... rest) {
    const Call call{input, rest...};
    bool is_offered =
        Trial::exists_anywhere() || (input.is_cpu() ? is_accelerated(c10::kCPU) && !call.is_tiny()
                                                    : is_accelerated(c10::kCUDA));
    if constexpr (requires { call.is_covered(); }) is_offered = is_offered && call.is_covered();
    return is_offered ? offer(keys, input, rest...) : stock(keys, input, rest...);
  }

 private:
  static bool is_at_autograd(c10::DispatchKeySet keys) {
    return keys.has(c10::DispatchKey::AutogradFunctionality);
  }

  // Such a kernel may be registered at any time, and then replaces the composite.
  static bool has_another_kernel(const Tensor& input) {
    static const auto op =
        c10::Dispatcher::singleton().findSchemaOrThrow(Stock::name, Stock::overload_name);
    static const bool is_composite =
        op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
    return is_composite && (input.is_cpu() || input.is_cuda()) &&
           op.hasKernelForDispatchKey(input.is_cpu() ? c10::DispatchKey::CPU
                                                     : c10::DispatchKey::CUDA);
  }

  // AutogradOther leads to the kernel that our registration hides.
  C10_ALWAYS_INLINE static Result stock(c10::DispatchKeySet keys, const Tensor& input,
                                        Rest... rest) {
    using Keys = c10::DispatchKeySet;
    constexpr Keys kKernels(Keys::FULL_AFTER, c10::DispatchKey::BackendSelect);
    constexpr Keys kOther(c10::DispatchKey::AutogradOther);
    if (!is_at_autograd(keys)) return Stock::redispatch(keys & kKernels, input, rest...);
    const Keys below = keys & c10::after_autograd_keyset;
    return Stock::redispatch(has_another_kernel(input) ? below : below | kOther, input, rest...);
  }

  C10_NOINLINE static Result offer(c10::DispatchKeySet keys, const Tensor& input, Rest... rest) {
    const Call call{input, rest...};
    Trial* const trial = Trial::current();
    std::optional<Trial::Entry> entry;
    if (trial != nullptr && !trial->is_in_call()) entry.emplace(*trial, input, call.description());

    Objection objection = objection_to(call, routing_for(input, trial), is_at_autograd(keys));
    std::optional<Result> result;
    if (objection == nullptr) {
      std::optional<at::AutoDispatchBelowADInplaceOrView> below;
      if (!is_at_autograd(keys)) below.emplace();
      try {
        result = call.run();
      } catch (const c10::Error& error) {
        objection = objection_for(error);
      }
    }
    if (trial != nullptr) trial->objection = objection;
    if (!result) result = stock(keys, input, rest...);
    if (entry) entry->finish();
    return *std::move(result);
  }

  static Objection objection_to(const Call& call, Routing routing, bool at_autograd) {
    if (routing == Routing::stock) return objections::kSwitchedOff;
    const Tensor& input = call.input;
    if (!goes_straight_to_kernel(input)) return objections::kNotPlain;
    if (has_another_kernel(input)) return objections::kOverridden;
    const bool differentiates = at_autograd && wants_gradient(input);
    if (routing == Routing::usual && input.is_cpu()) {
      if (call.is_tiny()) return objections::kSmall;
      if (const Objection slowness = call.slowness(differentiates)) return slowness;
    }
    if (const Objection difference = call.difference(differentiates)) return difference;
    if (at_autograd && needs_stock_derivative(input, differentiates))
      return objections::kDerivative;
    return nullptr;
  }
};

enum class Takes : uint8_t { kernel, kernel_and_derivative };

// `Stock` is an operator's struct in at::_ops.
template <class Stock, StockCall Call, Takes kTakes = Takes::kernel_and_derivative>
void stand_in(torch::Library& aten) {
  if (is_overridden(Stock::name, Stock::overload_name)) return;
  const std::string name =
      c10::str(Stock::name, *Stock::overload_name == '\0' ? "" : ".", Stock::overload_name);
  const auto register_at = [&](c10::DispatchKey key) {
    aten.impl(name.c_str(), torch::dispatch(key, TORCH_FN((StandIn<Stock, Call>::kernel))));
  };
  register_at(c10::DispatchKey::BackendSelect);
  if (kTakes == Takes::kernel) return;
  register_at(c10::DispatchKey::AutogradCPU);
  register_at(c10::DispatchKey::AutogradCUDA);
}

}  // namespace torch_ops
