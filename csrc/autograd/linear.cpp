#include "autograd/linear.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

#include "autograd/adjoint_node.h"

namespace torch_ops {
namespace {

void run_below_autograd(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

const Tensor& data_of(const OperatorHandle& op, const Stack& stack) {
  return torch::jit::last(stack, op.schema().arguments().size()).front().toTensor();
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

// The linear map that a call applies to its data, and that map's adjoint.
struct LinearPart {
  OperatorHandle map;
  OperatorHandle adjoint;
  decltype(Linear::describe_input) describe_input = nullptr;
  std::string_view choices;  // for a recording: the argument of both that takes its second result
  decltype(Recording::describe_select) describe_select = nullptr;
  const char* adjoint_flag = nullptr;
  decltype(Smooth::tangent) tangent = nullptr;  // if that is not the map itself
};

class LinearKernel final : public c10::OperatorKernel {
 public:
  LinearKernel(std::string_view op, LinearPart part)
      : node_name_(node_name(op)), part_(std::move(part)) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    if (!wants_derivative(data_of(op, *stack))) return run_below_autograd(op, keys, stack);
    Stack values = torch::jit::last(*stack, op.schema().arguments().size()).vec();
    run_below_autograd(op, keys, stack);
    const auto results = torch::jit::last(*stack, op.schema().returns().size());
    if (!part_.choices.empty()) values = select_call(op, values, results.back());
    const Tensor& input = data_of(part_.map, values);
    const Tensor& output = results.front().toTensor();

    Arguments arguments(node_name_, part_.map, values);
    if (wants_gradient(input)) {
      c10::SmallVector<Named, 2> given;
      if (part_.describe_input != nullptr) given = part_.describe_input(arguments);
      if (part_.adjoint_flag != nullptr) given.push_back({part_.adjoint_flag, true});
      attach_adjoint(input, output, node_name_, part_.adjoint,
                     arguments.passed_to(part_.adjoint, Tensor(), given));
    }
    if (const Tensor& tangent = tangent_of(input); tangent.defined()) {
      output._set_fw_grad(part_.tangent != nullptr ? part_.tangent(arguments, tangent)
                                                   : arguments.forward(part_.map, tangent)[0],
                          /*level=*/0,
                          /*is_inplace_op=*/false);
    }
  }

 private:
  // The call of the linear map that a recording's call amounts to.
  Stack select_call(const OperatorHandle& op, const Stack& values, const IValue& choices) const {
    Arguments arguments(node_name_, op, values);
    c10::SmallVector<Named, 7> given;
    if (part_.describe_select != nullptr) given = part_.describe_select(arguments);
    given.push_back({part_.choices, choices});
    return arguments.passed_to(part_.map, arguments.data(), given);
  }

  std::string node_name_;
  LinearPart part_;
};

class RecordIfNeededKernel final : public c10::OperatorKernel {
 public:
  RecordIfNeededKernel(std::string op, const Selection& selection)
      : op_(std::move(op)),
        recording_(find_operator(selection.recording)),
        describe_choices_(selection.describe_choices) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    if (!wants_derivative(data_of(op, *stack))) return run_below_autograd(op, keys, stack);
    Arguments arguments(op_, op, *stack);
    c10::SmallVector<Named, 2> given;
    if (describe_choices_ != nullptr) given = describe_choices_(arguments);
    Results results = arguments.forward(recording_, arguments.data(), given);
    torch::jit::drop(*stack, op.schema().arguments().size());
    stack->emplace_back(std::move(results[0]));
  }

 private:
  std::string op_;
  OperatorHandle recording_;
  decltype(Selection::describe_choices) describe_choices_;
};

template <class Kernel, class... Parameters>
torch::CppFunction boxed(Parameters&&... parameters) {
  return torch::CppFunction::makeFromBoxedFunctor(
      std::make_unique<Kernel>(std::forward<Parameters>(parameters)...));
}

LinearPart linear_part(const Record& map) {
  const auto& linear = std::get<Linear>(map.derivative);
  return {find_operator(map.name()), find_operator(linear.adjoint), linear.describe_input};
}

torch::CppFunction autograd_kernel(const Record& record, std::span<const Record> records) {
  const std::string name = record.name_in_errors();
  if (std::holds_alternative<Linear>(record.derivative))
    return boxed<LinearKernel>(name, linear_part(record));
  if (const auto* adjoint = std::get_if<AdjointOf>(&record.derivative)) {
    return boxed<LinearKernel>(
        name, LinearPart{find_operator(record.name()), find_operator(adjoint->map)});
  }
  if (const auto* smooth = std::get_if<Smooth>(&record.derivative)) {
    return boxed<LinearKernel>(name, LinearPart{.map = find_operator(record.name()),
                                                .adjoint = find_operator(smooth->adjoint),
                                                .tangent = smooth->tangent});
  }
  if (const auto* selection = std::get_if<Selection>(&record.derivative)) {
    return boxed<RecordIfNeededKernel>(name, *selection);
  }
  if (const auto* recording = std::get_if<Recording>(&record.derivative)) {
    const Record& select = find_record(records, recording->select);
    LinearPart part = linear_part(select);
    part.choices = select.constant_tensors.at(0);
    part.describe_select = recording->describe_select;
    part.adjoint_flag = recording->adjoint_flag;
    return boxed<LinearKernel>(name, std::move(part));
  }
  return torch::CppFunction::makeFallthrough();
}

}  // namespace

bool wants_derivative(const Tensor& input) {
  return input.defined() && (wants_gradient(input) || tangent_of(input).defined());
}

void register_derivative(torch::Library& library, const Record& record,
                         std::span<const Record> records) {
  if (record.is_composite()) return;
  library.impl(record.name().c_str(),
               torch::dispatch(c10::DispatchKey::Autograd, autograd_kernel(record, records)));
}

}  // namespace torch_ops
