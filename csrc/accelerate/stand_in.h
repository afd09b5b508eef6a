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
#include "ops/unobserved.h"

namespace torch_ops {

// What is registered for one stock operator.
struct StandInRecord {
  // Either may be null.
  void (*install)(torch::Library& aten);
  void (*define_question)(torch::Library& ours);
};

using StandInRecords = std::vector<StandInRecord>;

StandInRecords window_pool_stand_ins();
StandInRecords sized_pool_stand_ins();
StandInRecords refused_gradient_stand_ins();
StandInRecords index_stand_ins();
StandInRecords shuffle_stand_ins();

// A call has run(), which returns a new result. If that throws, stock runs instead. One that works
// in place has two steps, so that no update is ever applied twice: check() may throw but changes
// nothing, and once write() has been given what that returned, stock is not called.
template <class Call>
concept WorksInPlace = requires(const Call& call) { call.write(call.check()); };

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

template <class Stock, StockCall Call, class Result, class Input, class... Rest>
class StandIn<Stock, Call, Result(Input, Rest...)> {
  static_assert(WorksInPlace<Call> == std::is_same_v<Input, Tensor&>);

 public:
  // A call that is passed on comes through here up to three times, so this is kept very short.
  static Result kernel(c10::DispatchKeySet keys, Input input, Rest... rest) {
    const Call call{input, rest...};
    const bool is_on =
        Trial::exists_anywhere() || (input.is_cpu() ? is_accelerated(c10::kCPU) && !call.is_tiny()
                                                    : is_accelerated(c10::kCUDA));
    return is_on && is_covered(call) ? offer(keys, input, rest...) : stock(keys, input, rest...);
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
  C10_ALWAYS_INLINE static Result stock(c10::DispatchKeySet keys, Input input, Rest... rest) {
    using Keys = c10::DispatchKeySet;
    constexpr Keys kKernels(Keys::FULL_AFTER, c10::DispatchKey::BackendSelect);
    constexpr Keys kOther(c10::DispatchKey::AutogradOther);
    if (!is_at_autograd(keys)) return Stock::redispatch(keys & kKernels, input, rest...);
    const Keys below = keys & c10::after_autograd_keyset;
    return Stock::redispatch(has_another_kernel(input) ? below : below | kOther, input, rest...);
  }

  C10_NOINLINE static Result offer(c10::DispatchKeySet keys, Input input, Rest... rest) {
    Trial* const trial = Trial::current();
    std::optional<Trial::Entry> entry;
    if (trial != nullptr && !trial->is_in_call())
      entry.emplace(*trial, input, Call{input, rest...}.description());
    Result result = route(trial, keys, input, rest...);
    if (entry) entry->finish();
    return result;
  }

  static Result route(Trial* trial, c10::DispatchKeySet keys, Input input, Rest... rest) {
    const Call call{input, rest...};
    const bool are_plain = goes_straight_to_kernel(input) && (is_plain_if_tensor(rest) && ...);
    Objection objection =
        objection_to(call, are_plain, routing_for(input, trial), is_at_autograd(keys));
    if (objection == nullptr) {
      std::optional<at::AutoDispatchBelowADInplaceOrView> below;
      if (!is_at_autograd(keys)) below.emplace();
      std::optional<decltype(first_step(call))> outcome;
      try {
        outcome = first_step(call);
      } catch (const c10::Error& error) {
        objection = objection_for(error);
      }
      if (outcome) {
        if (trial != nullptr) trial->objection = nullptr;
        if constexpr (WorksInPlace<Call>) {
          call.write(*outcome);
          return input;
        } else {
          return *std::move(outcome);
        }
      }
    }
    if (trial != nullptr) trial->objection = objection;
    return stock(keys, input, rest...);
  }

  // After which stock can still take the call.
  static auto first_step(const Call& call) {
    if constexpr (WorksInPlace<Call>) {
      return call.check();
    } else {
      return call.run();
    }
  }

  template <class Argument>
  static bool is_plain_if_tensor(const Argument& argument) {
    if constexpr (std::is_same_v<Argument, Tensor>) return is_plain(argument);
    return true;
  }

  static Objection objection_to(const Call& call, bool are_plain, Routing routing,
                                bool at_autograd) {
    if (routing == Routing::stock) return objections::kSwitchedOff;
    if (!are_plain) return objections::kNotPlain;
    const Tensor& input = call.input;
    if (has_another_kernel(input)) return objections::kOverridden;
    const bool differentiates = at_autograd && wants_gradient(input);
    if (routing == Routing::usual && input.is_cpu()) {
      if (call.is_tiny()) return objections::kSmall;
      if (const Objection slowness = call.slowness(differentiates)) return slowness;
    }
    if (const Objection difference = call.difference(differentiates)) return difference;
    if constexpr (requires { call.refusal(); }) {
      if (const Objection refusal = call.refusal()) return refusal;
    }
    if (at_autograd && needs_stock_derivative(input, differentiates))
      return objections::kDerivative;
    return nullptr;
  }
};

enum class Takes : uint8_t { kernel, kernel_and_derivative };

// For an operator that Python has no reason to ask about. `Stock` is its struct in at::_ops.
template <class Stock, StockCall Call, Takes kTakes = Takes::kernel>
StandInRecord dispatcher_stand_in() {
  static_assert(kTakes == Takes::kernel || !WorksInPlace<Call>, "stock must count the version");
  return {[](torch::Library& aten) {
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
  }};
}

template <class Stock, StockCall Call, Takes kTakes = Takes::kernel_and_derivative>
StandInRecord stand_in() {
  return {dispatcher_stand_in<Stock, Call, kTakes>().install, Question<Stock, Call>::define};
}

}  // namespace torch_ops
