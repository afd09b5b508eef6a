#include "autograd/adjoint_node.h"

#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>
#include <torch/version.h>

namespace torch_ops {
namespace {

using torch::autograd::SavedVariable;
using torch::autograd::variable_list;
namespace compiled = torch::dynamo::autograd;

variable_list apply_adjoint(const c10::OperatorHandle& adjoint, const Tensor& grad,
                            Stack arguments) {
  if (!grad.defined()) return {Tensor()};
  arguments.front() = grad;
  return {call(adjoint, std::move(arguments))[0]};
}

// Writes none of the input's elements into the gradient, so the input need not have been saved.
void add_zero_derivative(const Tensor& gradient, const torch::autograd::Edge& input_edge) {
  const Tensor input =
      at::empty({}, gradient.options()).expand_symint(gradient.sym_sizes()).detach();
  torch::autograd::impl::set_gradient_edge(input, input_edge);
  gradient.narrow(0, 0, 0).copy_(input.narrow(0, 0, 0));
}

class AdjointNode final : public torch::autograd::Node {
 public:
  AdjointNode(std::string name, c10::OperatorHandle adjoint, Stack arguments)
      : name_(std::move(name)), adjoint_(std::move(adjoint)), arguments_(std::move(arguments)) {
    arguments_.front() = IValue();
    for (size_t slot = 0; slot < arguments_.size(); ++slot) {
      IValue& argument = arguments_[slot];
      // A scripted caller still holds its lists, and may change them.
      if (argument.isList()) argument = argument.toList().copy();
      if (!argument.isTensor()) continue;
      // A SavedVariable notices in-place changes, and obeys checkpointing and offloading hooks.
      saved_.emplace_back(std::exchange(argument, {}).toTensor(), /*is_output=*/false);
      saved_slots_.push_back(slot);
    }
  }

  std::string name() const override { return name_; }

  variable_list apply(variable_list&& grads) override {
    if (backward.run == nullptr || !grads[0].defined())
      return apply_adjoint(adjoint_, grads[0], unpacked_arguments());
    Stack values = unpacked_arguments();
    values.front() = grads[0];
    Arguments arguments(name_, adjoint_, values);
    const Tensor result = backward.run(arguments);
    if (backward.stays_in_graph && c10::GradMode::is_enabled() &&
        !result.key_set().has(c10::DispatchKey::Python)) {
      add_zero_derivative(result, next_edge(0));
    }
    return {result};
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (SavedVariable& tensor : saved_) tensor.reset_data();
  }

  // Compiled autograd's cache key: tensors and sizes are graph inputs, and all else is constant.
  void compiled_args(compiled::CompiledNodeArgs& key) const override {
    key.collect(adjoint_.operator_name().name);
    key.collect(saved_, /*is_output=*/false);
    for (size_t slot = 0; slot < arguments_.size(); ++slot) {
      // A constant is spelled out, because different ones, such as None and False, hash alike.
      holds_sizes(slot) ? key.collect(arguments_[slot].toSymIntVector())
                        : key.collect(c10::str(arguments_[slot]));
    }
  }

  variable_list apply_with_saved(const variable_list& grads,
                                 compiled::SwapSavedVariables& swap) override {
    swap.before(saved_);
    Stack inputs;
    for (const SavedVariable& tensor : saved_) inputs.emplace_back(tensor.unpack());
    std::vector<at::TypePtr> types(saved_.size(), at::TensorType::get());
    std::vector<size_t> slots = saved_slots_;
    for (size_t slot = 0; slot < arguments_.size(); ++slot) {
      if (!holds_sizes(slot)) continue;
      std::vector<SymInt> sizes = arguments_[slot].toSymIntVector();
      swap.before(sizes);
      inputs.emplace_back(sizes);
      swap.after(sizes);
      types.push_back(at::ListType::ofSymInts());
      slots.push_back(slot);
    }

    const auto run = [adjoint = adjoint_, arguments = arguments_, slots](
                         const variable_list& gradients, const Stack& values) {
      Stack filled = arguments;
      for (size_t i = 0; i < slots.size(); ++i) filled[slots[i]] = values[i];
      return apply_adjoint(adjoint, gradients[0], std::move(filled));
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
  bool holds_sizes(size_t slot) const {
    return *adjoint_.schema().arguments()[slot].real_type() == *at::ListType::ofSymInts();
  }

  Stack unpacked_arguments() {
    const std::scoped_lock lock(mutex_);
    Stack arguments = arguments_;
    for (size_t i = 0; i < saved_.size(); ++i) arguments[saved_slots_[i]] = saved_[i].unpack();
    return arguments;
  }

  std::string name_;
  c10::OperatorHandle adjoint_;
  Stack arguments_;  // with None for the data, and in saved_slots_
  std::vector<SavedVariable> saved_;
  std::vector<size_t> saved_slots_;
};

}  // namespace

void attach_adjoint(const Tensor& input, const Tensor& output, std::string name,
                    const c10::OperatorHandle& adjoint, Stack arguments) {
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 13
  const std::shared_ptr<AdjointNode> node(
      new AdjointNode(std::move(name), adjoint, std::move(arguments)), torch::autograd::deleteNode);
#else
  const auto node =
      c10::make_intrusive<AdjointNode>(std::move(name), adjoint, std::move(arguments));
#endif
  node->set_next_edges(torch::autograd::collect_next_edges(input));
  torch::autograd::set_history(output, node);
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 14
  torch::autograd::fire_node_creation_hooks(node);
#endif
}

void change_backward(const Tensor& output, Backward backward) {
  if (auto* node = dynamic_cast<AdjointNode*>(output.grad_fn().get())) node->backward = backward;
}

}  // namespace torch_ops
