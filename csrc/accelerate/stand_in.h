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
//
// Most derivatives of indexing are more indexing. So there we take only kernels, and at the first
// height just mark stock's node, to take the kernels that it calls even after acceleration ends.
#pragma once

#include <ATen/Context.h>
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
StandInRecords gather_stand_ins();
StandInRecords update_stand_ins();
StandInRecords index_put_stand_ins();
StandInRecords segment_stand_ins();
StandInRecords embedding_bag_stand_ins();
StandInRecords embedding_gradient_stand_ins();
StandInRecords shuffle_stand_ins();

// A call has run(), which returns a new result. If that throws, stock runs instead. One that works
// in place has two steps, so that no update is ever applied twice: check() may throw but changes
// nothing, and returns the function that writes. Once that has begun, stock is not called.
template <class Call>
concept WorksInPlace = requires(const Call& call) { call.check()(); };

// A call of ours costs several microseconds more to set up than stock's. The least work that repays
// that was read off the benchmark's routing suites, as were the other rules for speed.
inline Objection unless_at_least(double work, double least) {
  return work < least ? objections::kSmall : nullptr;
}

C10_ALWAYS_INLINE bool has_fewer_elements(const Tensor& tensor, int64_t count) {
  return is_plain(tensor) && tensor.numel() < count;
}

// There, stock refuses unpools and the gradients of several pools, and sorts for every update.
inline bool is_deterministic_on_gpu(const Tensor& input) {
  return input.is_cuda() && at::globalContext().deterministicAlgorithms();
}

Routing routing_for(const Tensor& input, const Trial* trial);

// Whether the derivative has to be stock's own, for a reason that holds for every operator.
bool needs_stock_derivative(const Tensor& input, bool differentiates);

// Stock has words of its own for whatever we throw, such as a bad index.
Objection objection_for(const c10::Error& error);

// Whether another library has a kernel for the operator that our registration would hide.
bool is_overridden(const char* name, const char* overload);

template <class Argument>
bool is_plain_argument(const Argument& argument) {
  if constexpr (std::is_same_v<Argument, Tensor>) {
    return is_plain(argument);
  } else if constexpr (std::is_same_v<Argument, std::optional<Tensor>>) {
    return !argument || !argument->defined() || is_plain(*argument);
  } else if constexpr (std::is_same_v<Argument, c10::List<std::optional<Tensor>>>) {
    return std::all_of(argument.begin(), argument.end(), is_plain_argument<std::optional<Tensor>>);
  }
  return true;
}

// It leads from the first height to the kernel that our registration hides.
inline constexpr c10::DispatchKeySet kHiddenAutograd(c10::DispatchKey::AutogradOther);

template <class Stock, StockCall Call, class Signature = typename Stock::schema>
class StandIn;

template <class Stock, StockCall Call, class Result, class Input, class... Rest>
class StandIn<Stock, Call, Result(Input, Rest...)> {
  static_assert(WorksInPlace<Call> == std::is_same_v<Input, Tensor&>);

 public:
  // A call that is passed on comes through here up to three times, so this is kept very short.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is stock's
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

  C10_ALWAYS_INLINE static Result stock(c10::DispatchKeySet keys, Input input,
                                        const Rest&... rest) {
    using Keys = c10::DispatchKeySet;
    constexpr Keys kKernels(Keys::FULL_AFTER, c10::DispatchKey::BackendSelect);
    if (!is_at_autograd(keys)) return Stock::redispatch(keys & kKernels, input, rest...);
    const Keys below = keys & c10::after_autograd_keyset;
    return Stock::redispatch(has_another_kernel(input) ? below : below | kHiddenAutograd, input,
                             rest...);
  }

  C10_NOINLINE static Result offer(c10::DispatchKeySet keys, Input input, const Rest&... rest) {
    return Trial::logged(
        input, [&] { return Call{input, rest...}.description(); },
        [&](Trial* trial) -> Result { return route(trial, keys, input, rest...); });
  }

  static Result route(Trial* trial, c10::DispatchKeySet keys, Input input, const Rest&... rest) {
    const Call call{input, rest...};
    const bool are_plain = goes_straight_to_kernel(input) && (is_plain_argument(rest) && ...);
    Objection objection =
        objection_to(call, are_plain, routing_for(input, trial), is_at_autograd(keys));
    if (objection == nullptr) {
      std::optional<at::AutoDispatchBelowADInplaceOrView> below;
      if (!is_at_autograd(keys)) below.emplace();
      const c10::AutoGradMode records(!below && c10::GradMode::is_enabled());
      std::optional<decltype(first_step(call))> outcome;
      try {
        outcome = first_step(call);
      } catch (const c10::Error& error) {
        objection = objection_for(error);
      }
      if (outcome) {
        if (trial != nullptr) trial->objection = nullptr;
        if constexpr (WorksInPlace<Call>) {
          (*outcome)();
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

  static Objection slowness(const Call& call, bool differentiates) {
    if (call.input.is_cpu())
      return call.is_tiny() ? objections::kSmall : call.slowness(differentiates);
    if constexpr (requires { call.gpu_slowness(differentiates); }) {
      return call.gpu_slowness(differentiates);
    }
    return objections::kSlower;
  }

  static Objection objection_to(const Call& call, bool are_plain, Routing routing,
                                bool at_autograd) {
    if (routing == Routing::stock) return objections::kSwitchedOff;
    if (!are_plain) return objections::kNotPlain;
    const Tensor& input = call.input;
    if (has_another_kernel(input)) return objections::kOverridden;
    const bool differentiates = at_autograd && wants_gradient(input);
    if (routing == Routing::usual) {
      if (const Objection objection = slowness(call, differentiates)) return objection;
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

// Lets stock record its derivative, and marks the node. `Call` may be void.
template <class Stock, class Call, class Signature = typename Stock::schema>
struct BackwardPassStandIn;

template <class Stock, class Call, class Result, class... Parameters>
struct BackwardPassStandIn<Stock, Call, Result(Parameters...)> {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is stock's
  static Result kernel(c10::DispatchKeySet keys, Parameters... arguments) {
    Result result =
        Stock::redispatch((keys & c10::after_autograd_keyset) | kHiddenAutograd, arguments...);
    if constexpr (std::is_same_v<std::decay_t<Result>, Tensor>) {
      mark(result, arguments...);
    } else {
      mark(std::get<0>(result), arguments...);
    }
    return result;
  }

 private:
  static void mark(const Tensor& result, const Parameters&... arguments) {
    if (!wants_gradient(result) || !goes_straight_to_kernel(result)) return;
    const Trial* const trial = Trial::current();
    const Routing routing = routing_for(result, trial);
    if constexpr (requires(const Call* call) { call->improve_derivative(result); }) {
      // A trial logs that derivative as one call, even where stock runs it.
      const Call call{arguments...};
      if ((trial != nullptr || routing != Routing::stock) &&
          (is_plain_argument(arguments) && ...) &&
          (routing == Routing::forced || (result.is_cpu() && !call.is_tiny()))) {
        call.improve_derivative(result);
      }
    }
    if (routing != Routing::stock) mark_node(result, end_backward_step);
  }
};

enum class Takes : uint8_t { kernel, kernel_and_backward_pass, kernel_and_derivative };

// `Stock` is an operator's struct in at::_ops. A kernel may be void.
template <class Stock, class AtAutograd, class AtBackend>
void install_kernels(torch::Library& aten) {
  if (is_overridden(Stock::name, Stock::overload_name)) return;
  const std::string name =
      c10::str(Stock::name, *Stock::overload_name == '\0' ? "" : ".", Stock::overload_name);
  const auto register_at = [&]<class Kernel>(c10::DispatchKey key, Kernel*) {
    if constexpr (!std::is_void_v<Kernel>)
      aten.impl(name.c_str(), torch::dispatch(key, TORCH_FN(Kernel::kernel)));
  };
  register_at(c10::DispatchKey::BackendSelect, static_cast<AtBackend*>(nullptr));
  register_at(c10::DispatchKey::AutogradCPU, static_cast<AtAutograd*>(nullptr));
  register_at(c10::DispatchKey::AutogradCUDA, static_cast<AtAutograd*>(nullptr));
}

// For an operator that Python has no reason to ask about.
template <class Stock, StockCall Call, Takes kTakes = Takes::kernel>
StandInRecord dispatcher_stand_in() {
  using Kernel = StandIn<Stock, Call>;
  if constexpr (kTakes == Takes::kernel) {
    return {install_kernels<Stock, void, Kernel>};
  } else if constexpr (kTakes == Takes::kernel_and_backward_pass) {
    return {install_kernels<Stock, BackwardPassStandIn<Stock, Call>, Kernel>};
  } else {
    static_assert(!WorksInPlace<Call>, "stock must count the version");
    return {install_kernels<Stock, Kernel, Kernel>};
  }
}

// For an operator whose kernel is made of others.
template <class Stock>
StandInRecord backward_pass_stand_in() {
  return {install_kernels<Stock, BackwardPassStandIn<Stock, void>, void>};
}

template <class Stock, StockCall Call, Takes kTakes = Takes::kernel_and_derivative>
StandInRecord stand_in() {
  return {dispatcher_stand_in<Stock, Call, kTakes>().install, Question<Stock, Call>::define};
}

}  // namespace torch_ops
