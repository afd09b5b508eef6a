#include "dispatch/boxed.h"

#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <cctype>

namespace torch_ops {
namespace {

using c10::DispatchKey;

class BoxedKernel final : public c10::OperatorKernel {
 public:
  BoxedKernel(std::string name, Implementation run) : name_(std::move(name)), run_(run) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) {
    const size_t count = op.schema().arguments().size();
    const c10::ArrayRef<IValue> values = torch::jit::last(*stack, count);
    Arguments arguments(name_, values);
    const Tensor& first = values[0].toTensor();
    c10::OptionalDeviceGuard guard;
    if (first.key_set().has(DispatchKey::CUDA) && !first.key_set().has(DispatchKey::Python)) {
      guard.reset_device(first.device());
    }
    Results results;
    try {
      results = run_(arguments);
    } catch (const std::bad_alloc&) {
      TORCH_CHECK_WITH(OutOfMemoryError, false, name_, ": not enough memory to allocate scratch ",
                       "space for a tensor of shape ", first.sym_sizes());
    }
    torch::jit::drop(*stack, count);
    for (Tensor& result : results) stack->emplace_back(std::move(result));
  }

 private:
  std::string name_;
  Implementation run_;
};

std::string define(torch::Library& library, const std::string& schema, std::vector<at::Tag> tags) {
  tags.push_back(at::Tag::pt2_compliant_tag);
  library.def(schema.c_str(), std::as_const(tags));
  return schema.substr(0, schema.find('('));
}

}  // namespace

// AOTInductor hands an empty list over as None.
at::DimVector Arguments::integers() {
  const IValue& value = next();
  return value.isNone() ? at::DimVector() : value.toDimVector();
}

Sizes Arguments::sizes() {
  const IValue& value = next();
  if (value.isNone()) return {};
  const std::vector<SymInt> list = value.toSymIntVector();
  return {list.begin(), list.end()};
}

const Tensor& Arguments::tensor() {
  const Tensor& value = next().toTensor();
  TORCH_CHECK_TYPE(value.defined(), op_, ": argument ", position_, " must be a tensor, not None");
  TORCH_CHECK_TYPE(!value.is_nested(), op_, ": nested tensors are not supported; pad them first");
  TORCH_CHECK_TYPE(value.layout() == at::kStrided || value.is_mkldnn(), op_, ": tensors of layout ",
                   value.layout(), " are not supported; call to_dense() first");
  if (position_ > 1) {
    const at::Device device = values_[0].toTensor().device();
    TORCH_CHECK(value.device() == device, op_, ": all tensors must be on one device, but got ",
                device, " and ", value.device());
  }
  return value;
}

size_t Arguments::option(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string_view given = next().toStringView();
  const auto same_letter = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  const auto* match = std::ranges::find_if(choices, [&](std::string_view choice) {
    return std::ranges::equal(choice, given, same_letter);
  });
  CHECK_ARGUMENT(op_, match != choices.end(), name, " must be one of \"",
                 c10::Join("\", \"", choices), "\", but got \"", given, "\"");
  return match - choices.begin();
}

void implement(torch::Library& library, const char* name, Implementation run,
               std::initializer_list<DispatchKey> keys) {
  for (const DispatchKey key : keys) {
    auto kernel = std::make_unique<BoxedKernel>(name, run);
    library.impl(name,
                 torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(std::move(kernel))));
  }
}

void define_primitive(torch::Library& library, const std::string& schema, Implementation run,
                      std::vector<at::Tag> tags) {
  // Any strides will do, and Meta predicts the result's. So Inductor need not restore eager's.
  tags.push_back(at::Tag::flexible_layout);
  const std::string name = define(library, schema, std::move(tags));
  implement(library, name.c_str(), run, {DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::Meta});
  // These get as far as Arguments::tensor(), whose refusal is clearer than the dispatcher's.
  implement(
      library, name.c_str(), run,
      {DispatchKey::SparseCPU, DispatchKey::SparseCUDA, DispatchKey::SparseCsrCPU,
       DispatchKey::SparseCsrCUDA, DispatchKey::NestedTensorCPU, DispatchKey::NestedTensorCUDA});
}

void define_composite(torch::Library& library, const std::string& schema, Implementation run) {
  implement(library, define(library, schema, {}).c_str(), run,
            {DispatchKey::CompositeImplicitAutograd, DispatchKey::FuncTorchBatchedDecomposition});
}

c10::OperatorHandle find_operator(std::string_view name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(c10::str("torch_ops::", name).c_str(), "");
}

Results call(const c10::OperatorHandle& op, Stack arguments) {
  op.callBoxed(arguments);
  Results results;
  for (IValue& result : arguments) results.push_back(std::move(result).toTensor());
  return results;
}

std::string name_of(at::ScalarType dtype) {
  return c10::str("torch.", c10::getDtypeNames(dtype).first);
}

Stack joined(std::initializer_list<c10::ArrayRef<IValue>> parts) {
  Stack stack;
  for (const auto& part : parts) stack.insert(stack.end(), part.begin(), part.end());
  return stack;
}

}  // namespace torch_ops
