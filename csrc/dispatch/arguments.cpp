#include "dispatch/arguments.h"

#include <algorithm>
#include <bit>
#include <cctype>

namespace torch_ops {
namespace {

// Code and its schema disagree. An internal assert would blame PyTorch.
constexpr const char* kOurBug = "a bug in torch_ops: ";

// Without `data`, the first argument is found by its name too.
Stack stack_for(const OperatorHandle& op, const Tensor* data, c10::ArrayRef<Named> given,
                Arguments* caller) {
  const c10::FunctionSchema& schema = op.schema();
  Stack stack;
  stack.reserve(schema.arguments().size());
  if (data != nullptr) stack.emplace_back(*data);
  size_t taken = 0;
  for (const c10::Argument& parameter : c10::ArrayRef(schema.arguments()).slice(stack.size())) {
    const std::string_view name = parameter.name();
    if (const Named* match = std::ranges::find(given, name, &Named::name); match != given.end()) {
      stack.push_back(match->value);
      ++taken;
    } else if (const IValue* own = caller != nullptr ? caller->find(name) : nullptr) {
      stack.push_back(*own);
    } else {
      const auto& fallback = parameter.default_value();
      TORCH_CHECK(fallback, kOurBug, schema.name(), " was not given ", name);
      stack.push_back(*fallback);
    }
  }
  TORCH_CHECK(taken == given.size(), kOurBug, schema.name(),
              " was given an argument that it lacks");
  return stack;
}

}  // namespace

Arguments::Arguments(std::string_view op, const OperatorHandle& handle, const Stack& stack)
    : op_(op),
      handle_(handle),
      parameters_(handle.schema().arguments()),
      values_(torch::jit::last(stack, parameters_.size())) {}

const IValue* Arguments::find(std::string_view name) {
  for (size_t tried = 0; tried < values_.size(); ++tried) {
    const size_t position = next_;
    next_ = position + 1 < values_.size() ? position + 1 : 0;
    if (parameters_[position].name() != name) continue;
    read_ |= uint64_t{1} << position;
    return &values_[position];
  }
  return nullptr;
}

const IValue& Arguments::operator[](std::string_view name) {
  const IValue* value = find(name);
  TORCH_CHECK(value != nullptr, kOurBug, handle_.schema().name(), " has no argument ", name);
  return *value;
}

size_t Arguments::position_of(std::string_view name) {
  return &(*this)[name] - values_.data();
}

void Arguments::check_all_were_read() const {
  const auto unread = static_cast<size_t>(std::countr_one(read_));
  TORCH_CHECK(unread == values_.size(), kOurBug, handle_.schema().name(), " ignored its argument ",
              parameters_[unread].name());
}

// AOTInductor hands an empty list over as None.
at::DimVector Arguments::integers(std::string_view name) {
  const IValue& value = (*this)[name];
  return value.isNone() ? at::DimVector() : value.toDimVector();
}

Sizes Arguments::sizes(std::string_view name) {
  const IValue& value = (*this)[name];
  Sizes sizes;
  if (value.isNone()) return sizes;
  for (const IValue& size : value.toListRef()) sizes.push_back(size.toSymInt());
  return sizes;
}

const Tensor& Arguments::tensor_at(size_t position) {
  read_ |= uint64_t{1} << position;
  const Tensor& value = values_[position].toTensor();
  TORCH_CHECK_TYPE(value.defined(), op_, ": argument ", position + 1,
                   " must be a tensor, not None");
  TORCH_CHECK_TYPE(!value.is_nested(), op_, ": nested tensors are not supported; pad them first");
  TORCH_CHECK_TYPE(value.layout() == at::kStrided || value.is_mkldnn(), op_, ": tensors of layout ",
                   value.layout(), " are not supported; call to_dense() first");
  if (position > 0) {
    const at::Device device = values_[0].toTensor().device();
    TORCH_CHECK(value.device() == device, op_, ": all tensors must be on one device, but got ",
                device, " and ", value.device());
  }
  return value;
}

size_t Arguments::option(std::string_view name, c10::ArrayRef<std::string_view> choices) {
  const std::string_view given = (*this)[name].toStringView();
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

Stack Arguments::passed_to(const OperatorHandle& target, const Tensor& data,
                           c10::ArrayRef<Named> given) {
  return stack_for(target, &data, given, this);
}

Stack Arguments::passed_by_name(const OperatorHandle& target, c10::ArrayRef<Named> given) {
  return stack_for(target, nullptr, given, this);
}

Results Arguments::forward(const OperatorHandle& target, const Tensor& data,
                           c10::ArrayRef<Named> given) {
  return call(target, passed_to(target, data, given));
}

OperatorHandle find_operator(std::string_view name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(c10::str("torch_ops::", name).c_str(), "");
}

Results call(const OperatorHandle& op, const Tensor& data, c10::ArrayRef<Named> given) {
  return call(op, stack_for(op, &data, given, nullptr));
}

Results call(const OperatorHandle& op, Stack stack) {
  op.callBoxed(stack);
  Results results;
  for (IValue& result : stack) results.push_back(std::move(result).toTensor());
  return results;
}

}  // namespace torch_ops
