#include "autograd/adjoint_node.h"

#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>
#include <torch/version.h>

#include "autograd/make_node.h"

namespace torch_ops {
namespace {

using torch::autograd::SavedVariable;
using torch::autograd::variable_list;
namespace compiled = torch::dynamo::autograd;

// An adjoint's call, with gaps for the tensors and the sizes, which each run supplies.
struct Recipe {
  struct Gap {
    size_t position, value;
  };

  c10::OperatorHandle op;
  Stack arguments;
  size_t gradient_position;
  c10::SmallVector<Gap, 2> gaps;

  bool holds_sizes(size_t position) const {
    return *op.schema().arguments()[position].real_type() == *at::ListType::ofSymInts();
  }

  Stack filled(const Tensor& grad, const Stack& values) const {
    Stack stack = arguments;
    stack[gradient_position] = grad;
    for (const Gap gap : gaps) stack[gap.position] = values[gap.value];
    return stack;
  }

  Tensor run(const Tensor& grad, const Stack& values) const {
    return grad.defined() ? call(op, filled(grad, values))[0] : Tensor();
  }
};

// Writes none of the input's elements into the gradient, so the input need not have been saved.
void add_zero_derivative(const Tensor& gradient, const torch::autograd::Edge& input_edge) {
  const Tensor input =
      at::empty({}, gradient.options()).expand_symint(gradient.sym_sizes()).detach();
  torch::autograd::impl::set_gradient_edge(input, input_edge);
  gradient.narrow(0, 0, 0).copy_(input.narrow(0, 0, 0));
}

using Tensors = c10::SmallVector<Tensor, 4>;

class AdjointNode final : public torch::autograd::Node {
 public:
  // Lists the `tensors` to save. Each is there once, however many calls take it.
  AdjointNode(std::string name, std::vector<AdjointCall> calls, Tensors& tensors)
      : name_(std::move(name)) {
    for (AdjointCall& call : calls) {
      Recipe recipe{call.op, std::move(call.arguments), call.gradient_position};
      for (size_t position = 0; position < recipe.arguments.size(); ++position) {
        IValue& argument = recipe.arguments[position];
        // A scripted caller still holds its lists, and may change them.
        if (argument.isList()) argument = argument.toList().copy();
        if (!argument.isTensor()) continue;
        const Tensor tensor = std::exchange(argument, {}).toTensor();
        const size_t number =
            std::ranges::find_if(tensors,
                                 [&](const Tensor& seen) { return seen.is_same(tensor); }) -
            tensors.begin();
        if (number == tensors.size()) tensors.push_back(tensor);
        recipe.gaps.push_back({position, number});
      }
      recipes_.push_back(std::move(recipe));
      add_next_edge(torch::autograd::impl::gradient_edge(call.input));
    }
  }

  // Once `output` has this node. A SavedVariable notices in-place changes, and obeys checkpointing
  // and offloading hooks.
  void save(const Tensors& tensors, const Tensor& output) {
    for (const Tensor& tensor : tensors) {
      if (tensor.is_same(output)) output_number_ = saved_.size();
      saved_.emplace_back(tensor, /*is_output=*/tensor.is_same(output));
    }
  }

  std::string name() const override { return name_; }

  variable_list apply(variable_list&& grads) override {
    const Stack tensors = unpacked();
    if (backward.run != nullptr && grads[0].defined()) return {run_backward(grads[0], tensors)};
    variable_list results(recipes_.size());
    for (size_t edge = 0; edge < recipes_.size(); ++edge) {
      if (task_should_compute_output(edge)) results[edge] = recipes_[edge].run(grads[0], tensors);
    }
    return results;
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (SavedVariable& tensor : saved_) tensor.reset_data();
  }

  // Compiled autograd's cache key: tensors and sizes are graph inputs, and all else is constant.
  void compiled_args(compiled::CompiledNodeArgs& key) const override {
    for (size_t i = 0; i < saved_.size(); ++i)
      key.collect(saved_[i], /*is_output=*/i == output_number_);
    for (const Recipe& recipe : recipes_) {
      key.collect(recipe.op.operator_name().name);
      key.collect(recipe.gradient_position);
      for (const Recipe::Gap gap : recipe.gaps) key.collect(std::pair(gap.position, gap.value));
      for (size_t position = 0; const IValue& argument : recipe.arguments) {
        // A constant is spelled out, because different ones, such as None and False, hash alike.
        recipe.holds_sizes(position++) ? key.collect(argument.toSymIntVector())
                                       : key.collect(c10::str(argument));
      }
    }
  }

  variable_list apply_with_saved(const variable_list& grads,
                                 compiled::SwapSavedVariables& swap) override {
    swap.before(saved_);
    Stack inputs;
    for (const SavedVariable& tensor : saved_) inputs.emplace_back(tensor.unpack(getptr()));
    std::vector<at::TypePtr> types(saved_.size(), at::TensorType::get());
    std::vector<Recipe> recipes = recipes_;
    for (Recipe& recipe : recipes) {
      for (size_t position = 0; position < recipe.arguments.size(); ++position) {
        if (!recipe.holds_sizes(position)) continue;
        std::vector<SymInt> sizes = recipe.arguments[position].toSymIntVector();
        swap.before(sizes);
        recipe.gaps.push_back({position, inputs.size()});
        inputs.emplace_back(sizes);
        swap.after(sizes);
        types.push_back(at::ListType::ofSymInts());
      }
    }

    const auto run = [recipes](const variable_list& gradients, const Stack& values) {
      variable_list results;
      for (const Recipe& recipe : recipes) results.push_back(recipe.run(gradients[0], values));
      return results;
    };
    using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string function =
        compiler->bind_function(swap.get_py_compiler(), name_, run, types,
                                /*is_custom_function=*/true, /*is_traceable=*/true);
    variable_list results = compiler->call_function(
        swap.get_py_compiler(), "apply_functional", function, grads, inputs,
        compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
    swap.after(saved_);
    return results;
  }

  Backward backward;

 private:
  Stack unpacked() {
    const std::scoped_lock lock(mutex_);
    Stack tensors;
    for (const SavedVariable& tensor : saved_) tensors.emplace_back(tensor.unpack(getptr()));
    return tensors;
  }

  Tensor run_backward(const Tensor& grad, const Stack& tensors) const {
    const Stack values = recipes_[0].filled(grad, tensors);
    Arguments arguments(name_, recipes_[0].op, values);
    Tensor result = backward.run(arguments);
    if (backward.stays_in_graph && c10::GradMode::is_enabled() &&
        !result.key_set().has(c10::DispatchKey::Python)) {
      add_zero_derivative(result, next_edge(0));
    }
    return result;
  }

  std::string name_;
  std::vector<Recipe> recipes_;  // one for each edge
  std::vector<SavedVariable> saved_;
  std::optional<size_t> output_number_;  // among those
};

}  // namespace

void attach_adjoints(const Tensor& output, std::string name, std::vector<AdjointCall> calls) {
  Tensors tensors;
  const auto node = make_node<AdjointNode>(std::move(name), std::move(calls), tensors);
  torch::autograd::set_history(output, node);
  node->save(tensors, output);
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 14
  torch::autograd::fire_node_creation_hooks(node);
#endif
}

void change_backward(const Tensor& output, Backward backward) {
  if (auto* node = dynamic_cast<AdjointNode*>(output.grad_fn().get())) node->backward = backward;
}

}  // namespace torch_ops
