#include "autograd/linear.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

#include <functional>

#include "autograd/adjoint_node.h"

namespace torch_ops {
namespace {

using c10::OperatorHandle;

// A call that lacks its first argument.
struct Partial {
  OperatorHandle op;
  Stack arguments;
};

struct Derivative {
  Partial map;
  Partial adjoint;
};

using Linearize = std::function<Derivative(Stack arguments, c10::ArrayRef<IValue> results)>;

const Tensor& tangent_of(const Tensor& input) {
  return input._fw_grad(/*level=*/0);
}

bool wants_gradient(const Tensor& input) {
  return c10::GradMode::is_enabled() && input.requires_grad();
}

bool wants_derivative(const Tensor& input) {
  return input.defined() && (wants_gradient(input) || tangent_of(input).defined());
}

void run_below_autograd(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

c10::ArrayRef<IValue> arguments_of(const OperatorHandle& op, const Stack& stack) {
  return torch::jit::last(stack, op.schema().arguments().size());
}

// "_avg_pool_adjoint" becomes "AvgPoolAdjointBackward", in the style of PyTorch's own nodes.
std::string node_name(std::string_view op) {
  std::string name;
  bool starts_word = true;
  for (const char letter : op) {
    if (letter != '_') name += starts_word ? static_cast<char>(std::toupper(letter)) : letter;
    starts_word = letter == '_';
  }
  return name + "Backward";
}

class LinearKernel final : public c10::OperatorKernel {
 public:
  LinearKernel(std::string_view op, Linearize linearize)
      : node_name_(node_name(op)), linearize_(std::move(linearize)) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    if (!wants_derivative(arguments_of(op, *stack)[0].toTensor())) {
      run_below_autograd(op, keys, stack);
      return;
    }
    Stack arguments = arguments_of(op, *stack).vec();
    const Tensor input = arguments[0].toTensor();
    run_below_autograd(op, keys, stack);
    const auto results = torch::jit::last(*stack, op.schema().returns().size());
    const Tensor& output = results[0].toTensor();

    auto [map, adjoint] = linearize_(std::move(arguments), results);
    if (wants_gradient(input)) {
      attach_adjoint(input, output, node_name_, adjoint.op, std::move(adjoint.arguments));
    }
    if (const Tensor& tangent = tangent_of(input); tangent.defined()) {
      output._set_fw_grad(call(map.op, joined({{tangent}, map.arguments}))[0], /*level=*/0,
                          /*is_inplace_op=*/false);
    }
  }

 private:
  std::string node_name_;
  Linearize linearize_;
};

class RecordIfNeededKernel final : public c10::OperatorKernel {
 public:
  explicit RecordIfNeededKernel(OperatorHandle recording) : recording_(std::move(recording)) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    if (wants_derivative(arguments_of(op, *stack)[0].toTensor())) {
      recording_.callBoxed(stack);
      stack->pop_back();
    } else {
      run_below_autograd(op, keys, stack);
    }
  }

 private:
  OperatorHandle recording_;
};

template <class Kernel, class... Parameters>
void register_kernel(torch::Library& library, const char* op, Parameters&&... parameters) {
  auto kernel = std::make_unique<Kernel>(std::forward<Parameters>(parameters)...);
  library.impl(op, torch::dispatch(c10::DispatchKey::Autograd,
                                   torch::CppFunction::makeFromBoxedFunctor(std::move(kernel))));
}

Linearize linearize_map(const LinearMap& linear) {
  return [map = find_operator(linear.map), adjoint = find_operator(linear.adjoint),
          describe_input = linear.describe_input](const Stack& arguments, c10::ArrayRef<IValue>) {
    const auto rest = c10::ArrayRef(arguments).slice(1);
    return Derivative{{map, rest.vec()}, {adjoint, joined({rest, describe_input(arguments)})}};
  };
}

Linearize linearize_adjoint(const LinearMap& linear) {
  return [map = find_operator(linear.map), adjoint = find_operator(linear.adjoint)](
             const Stack& arguments, c10::ArrayRef<IValue>) {
    const auto rest = c10::ArrayRef(arguments).slice(1);
    return Derivative{{adjoint, rest.vec()},
                      {map, rest.slice(0, map.schema().arguments().size() - 1).vec()}};
  };
}

}  // namespace

void register_linear(torch::Library& library, const LinearMap& linear) {
  register_kernel<LinearKernel>(library, linear.map, linear.map, linearize_map(linear));
}

void register_adjoint_pair(torch::Library& library, const LinearMap& linear) {
  register_linear(library, linear);
  register_kernel<LinearKernel>(library, linear.adjoint, linear.adjoint, linearize_adjoint(linear));
}

void register_selection(torch::Library& library, const char* op, const char* recording,
                        const LinearMap& select) {
  register_kernel<RecordIfNeededKernel>(library, op, find_operator(recording));
  register_kernel<LinearKernel>(
      library, recording, op,
      [linearize = linearize_map(select)](Stack arguments, c10::ArrayRef<IValue> results) {
        arguments.insert(arguments.begin() + 1, results[1]);
        return linearize(std::move(arguments), results);
      });
}

void register_not_differentiable(torch::Library& library, const char* op) {
  library.impl(op,
               torch::dispatch(c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough()));
}

}  // namespace torch_ops
