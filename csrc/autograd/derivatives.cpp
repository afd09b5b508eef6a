#include "autograd/derivatives.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

#include "autograd/adjoint_node.h"

namespace torch_ops {
namespace {

void run_below_autograd(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

// The positions of the tensors that a derivative may be wanted of.
class Variables {
 public:
  explicit Variables(const Record& record) {
    const OperatorHandle op = find_operator(record.name());
    for (const c10::Argument& argument : op.schema().arguments()) {
      const bool is_tensor = argument.type()->isSubtypeOf(*c10::OptionalType::ofTensor());
      if (is_tensor && std::ranges::count(record.constant_tensors, argument.name()) == 0)
        positions_.push_back(arguments_);
      ++arguments_;
    }
  }

  bool want_derivative(const Stack& stack) const {
    const auto values = torch::jit::last(stack, arguments_);
    return std::ranges::any_of(positions_, [&](size_t position) {
      return values[position].isTensor() && wants_derivative(values[position].toTensor());
    });
  }

 private:
  c10::SmallVector<size_t, 2> positions_;
  size_t arguments_ = 0;
};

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

// Gives the result of a Differentiable operator's call its derivatives.
class Differentiator {
 public:
  Differentiator(std::string_view known_as, const Record& record, std::span<const Record> records)
      : name_(node_name(known_as)), op_(find_operator(record.name())) {
    for (const Adjoint& adjoint : std::get<Differentiable>(record.derivative).adjoints) {
      rules_.push_back({adjoint, find_operator(adjoint.op),
                        gradient_name(record, find_record(records, adjoint.op))});
    }
  }

  const OperatorHandle& op() const { return op_; }

  // `flag` is null, or an argument of the adjoints to set.
  void operator()(const Stack& values, const Tensor& output, const char* flag = nullptr) const {
    Arguments arguments(name_, op_, values);
    std::vector<AdjointCall> calls;
    bool has_tangents = false;
    for (const Rule& rule : rules_) {
      const Tensor input = tensor_or_none(arguments[rule.argument]);
      has_tangents |= input.defined() && tangent_of(input).defined();
      if (!input.defined() || !wants_gradient(input)) continue;
      Description given = rule.describe != nullptr ? rule.describe(arguments) : Description();
      if (flag != nullptr) given.push_back({flag, true});
      given.push_back({rule.gradient, IValue()});
      if (rule.takes_result) given.push_back({"result", output});
      calls.push_back({input, rule.handle, arguments.passed_by_name(rule.handle, given),
                       rule.gradient_position});
    }
    // The tangent comes first, so that a result that is saved keeps it.
    if (has_tangents) output._set_fw_grad(tangent(arguments), /*level=*/0, /*is_inplace_op=*/false);
    if (!calls.empty()) attach_adjoints(output, name_, std::move(calls));
  }

 private:
  struct Rule : Adjoint {
    OperatorHandle handle;
    std::string gradient;
    size_t gradient_position = handle.schema().argumentIndexWithName(gradient).value_or(0);
    bool takes_result = handle.schema().argumentIndexWithName("result").has_value();
  };

  static Tensor tensor_or_none(const IValue& value) {
    return value.isTensor() ? value.toTensor() : Tensor();
  }

  // A term for each argument that has a tangent. In each, the arguments must come without theirs.
  Tensor tangent(Arguments& arguments) const {
    Description primals;
    for (const Rule& rule : rules_) {
      const Tensor input = tensor_or_none(arguments[rule.argument]);
      if (input.defined() && tangent_of(input).defined())
        primals.push_back({rule.argument, input._fw_primal(0)});
    }
    Tensor sum;
    for (const Rule& rule : rules_) {
      Description given = primals;
      Named* const own = std::ranges::find(given, rule.argument, &Named::name);
      if (own == given.end()) continue;
      const Tensor& moved = tangent_of(arguments[rule.argument].toTensor());
      if (rule.tangent == nullptr) own->value = moved;
      const Stack values = arguments.passed_by_name(op_, given);
      Arguments still(name_, op_, values);
      const Tensor term =
          rule.tangent != nullptr ? rule.tangent(still, moved) : call(op_, values)[0];
      sum = sum.defined() ? sum.add(term) : term;
    }
    return sum;
  }

  std::string name_;
  OperatorHandle op_;
  std::vector<Rule> rules_;
};

class DifferentiableKernel final : public c10::OperatorKernel {
 public:
  DifferentiableKernel(const Record& record, std::span<const Record> records)
      : variables_(record), differentiate_(record.name_in_errors(), record, records) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    if (!variables_.want_derivative(*stack)) return run_below_autograd(op, keys, stack);
    const Stack values = torch::jit::last(*stack, op.schema().arguments().size()).vec();
    run_below_autograd(op, keys, stack);
    differentiate_(values, stack->back().toTensor());
  }

 private:
  Variables variables_;
  Differentiator differentiate_;
};

// Differentiates the call of `select` that would have given the same result.
class RecordingKernel final : public c10::OperatorKernel {
 public:
  RecordingKernel(const Record& record, std::span<const Record> records)
      : name_(record.name_in_errors()),
        variables_(record),
        recording_(std::get<Recording>(record.derivative)),
        choices_(find_record(records, recording_.select).constant_tensors.at(0)),
        differentiate_(name_, find_record(records, recording_.select), records) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    if (!variables_.want_derivative(*stack)) return run_below_autograd(op, keys, stack);
    const Stack values = torch::jit::last(*stack, op.schema().arguments().size()).vec();
    run_below_autograd(op, keys, stack);
    const auto results = torch::jit::last(*stack, 2);

    Arguments arguments(name_, op, values);
    Description given;
    if (recording_.describe_select != nullptr) given = recording_.describe_select(arguments);
    given.push_back({choices_, results[1]});
    differentiate_(arguments.passed_to(differentiate_.op(), arguments.data(), given),
                   results[0].toTensor(), recording_.adjoint_flag);
  }

 private:
  std::string name_;
  Variables variables_;
  Recording recording_;
  std::string_view choices_;
  Differentiator differentiate_;
};

// Records its choices only if a derivative is wanted.
class SelectionKernel final : public c10::OperatorKernel {
 public:
  explicit SelectionKernel(const Record& record)
      : name_(record.name_in_errors()),
        variables_(record),
        selection_(std::get<Selection>(record.derivative)),
        recording_(find_operator(selection_.recording)) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    if (!variables_.want_derivative(*stack)) return run_below_autograd(op, keys, stack);
    Arguments arguments(name_, op, *stack);
    Description given;
    if (selection_.describe_choices != nullptr) given = selection_.describe_choices(arguments);
    Results results = arguments.forward(recording_, arguments.data(), given);
    torch::jit::drop(*stack, op.schema().arguments().size());
    stack->emplace_back(std::move(results[0]));
  }

 private:
  std::string name_;
  Variables variables_;
  Selection selection_;
  OperatorHandle recording_;
};

template <class Kernel, class... Parameters>
torch::CppFunction boxed(Parameters&&... parameters) {
  return torch::CppFunction::makeFromBoxedFunctor(
      std::make_unique<Kernel>(std::forward<Parameters>(parameters)...));
}

torch::CppFunction autograd_kernel(const Record& record, std::span<const Record> records) {
  if (std::holds_alternative<Differentiable>(record.derivative))
    return boxed<DifferentiableKernel>(record, records);
  if (std::holds_alternative<Recording>(record.derivative))
    return boxed<RecordingKernel>(record, records);
  if (std::holds_alternative<Selection>(record.derivative)) return boxed<SelectionKernel>(record);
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
