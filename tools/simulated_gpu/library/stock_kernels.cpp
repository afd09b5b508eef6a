// PyTorch ships no PTX that could be interpreted. So each of its CUDA kernels is replaced by the
// CPU's, which works on the same memory, in the stream's order.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/library.h>

#include <set>

#include "cuda/runtime/stream.h"
#include "tools/simulated_gpu/gpu.h"

namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::IValue;
using torch::jit::Stack;
namespace cuda = torch_ops::cuda;

// Like views, these launch no kernel.
const std::set<std::string_view> kOnlyUseTheRuntime = {
    "aten::empty", "aten::empty_strided", "aten::_efficientzerotensor", "aten::resize_",
    "aten::set_",  "aten::is_set_to",     "aten::_local_scalar_dense",  "aten::record_stream"};

const std::set<std::string_view> kLaunchWithoutACudaKey = {"aten::copy_", "aten::conj_physical_"};

// The pools that torch.use_deterministic_algorithms() refuses on a GPU, in some release.
const std::set<std::string_view> kNondeterministic = {"aten::avg_pool3d_backward",
                                                      "aten::max_pool3d_with_indices_backward",
                                                      "aten::_adaptive_avg_pool2d_backward",
                                                      "aten::_adaptive_avg_pool3d_backward",
                                                      "aten::adaptive_max_pool2d_backward",
                                                      "aten::adaptive_max_pool3d_backward",
                                                      "aten::fractional_max_pool2d_backward",
                                                      "aten::fractional_max_pool3d_backward"};

// Applies `change` to each value, and to each element of a list.
template <class Change>
Stack changed(const Stack& values, const Change& change) {
  Stack result;
  for (const IValue& value : values) {
    if (!value.isList()) {
      result.push_back(change(value));
      continue;
    }
    c10::List<IValue> list = value.toList().copy();
    for (size_t i = 0; i < list.size(); ++i) list.set(i, change(list.get(i)));
    result.emplace_back(std::move(list));
  }
  return result;
}

// On the CPU this is the same memory, unless there is none, and then a kernel may resize it.
Tensor seen_from(c10::Device device, const Tensor& tensor) {
  const auto options = tensor.options().device(device);
  Tensor alias = device.is_cpu() && tensor.numel() > 0
                     ? at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), options)
                     : at::empty_strided(tensor.sizes(), tensor.strides(), options);
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

Stack seen_from(c10::Device device, const Stack& values) {
  return changed(values, [&](const IValue& value) -> IValue {
    if (value.isTensor() && value.toTensor().is_cuda()) return seen_from(device, value.toTensor());
    if (value.isDevice()) return device;
    if (!value.isGenerator()) return value;
    return at::detail::createCPUGenerator(value.toGenerator().current_seed());
  });
}

// Nothing that watches the caller's operators may see those of a kernel.
struct Unobserved : c10::impl::ForceDispatchKeyGuard {
  Unobserved()
      : ForceDispatchKeyGuard(
            c10::DispatchKeySet(DispatchKey::BackendSelect),
            c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset) {}
};

Stack call_at(DispatchKey key, const c10::OperatorHandle& op, Stack values) {
  op.redispatchBoxed(c10::DispatchKeySet(key), &values);
  return values;
}

std::vector<Tensor> tensors_in(const Stack& values) {
  std::vector<Tensor> tensors;
  changed(values, [&](const IValue& value) {
    if (value.isTensor() && value.toTensor().defined()) tensors.push_back(value.toTensor());
    return value;
  });
  return tensors;
}

void copy_results(const Stack& from, const Stack& to) {
  const std::vector<Tensor> sources = tensors_in(from), targets = tensors_in(to);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].data_ptr() != targets[i].data_ptr()) targets[i].copy_(sources[i]);
  }
}

// Results like these on the device: new tensors, or the arguments that the operator writes to.
Stack allocate_like(const Stack& models, const c10::FunctionSchema& schema, const Stack& arguments,
                    c10::Device device) {
  Stack results;
  for (size_t i = 0; i < models.size(); ++i) {
    const c10::AliasInfo* alias = schema.returns()[i].alias_info();
    if (alias == nullptr) {
      results.push_back(changed({models[i]}, [&](const IValue& model) -> IValue {
        if (!model.isTensor() || !model.toTensor().defined()) return model;
        const Tensor& tensor = model.toTensor();
        return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options().device(device));
      })[0]);
      continue;
    }
    const auto written = std::ranges::find_if(schema.arguments(), [&](const auto& argument) {
      return argument.alias_info() != nullptr && *argument.alias_info() == *alias;
    });
    const Tensor& target = arguments[written - schema.arguments().begin()].toTensor();
    if (target.sizes() != models[i].toTensor().sizes())
      target.resize_(models[i].toTensor().sizes());
    results.emplace_back(target);
  }
  return results;
}

c10::Device device_for(const Stack& arguments) {
  for (const Tensor& tensor : tensors_in(arguments)) {
    if (tensor.is_cuda()) return tensor.device();
  }
  return std::ranges::find_if(arguments, &IValue::isDevice)->toDevice();
}

// If they depend on the data, a GPU's kernel waits for them too.
std::optional<Stack> shapes_of_results(const c10::OperatorHandle& op, const Stack& arguments) {
  try {
    return call_at(DispatchKey::Meta, op, seen_from(c10::kMeta, arguments));
  } catch (const std::exception&) {
    cuda::wait_for_stream();
    return {};
  }
}

void run_on_the_host(const c10::OperatorHandle& op, Stack* stack) {
  const Unobserved unobserved;
  cuda::check_status(cudaGetLastError());
  const c10::FunctionSchema& schema = op.schema();
  if (kNondeterministic.contains(schema.name())) at::Context::alertNotDeterministic(schema.name());
  const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  const c10::Device device = device_for(arguments);
  const c10::DeviceGuard guard(device);
  for (const Tensor& tensor : tensors_in(arguments)) {
    if (tensor.device() == device) continue;
    if (schema.name() != "aten::copy_") {
      const bool holds_indices =
          tensor.is_cpu() && schema.name().find("index") != std::string::npos;
      TORCH_CHECK(holds_indices || (tensor.is_cpu() && tensor.dim() == 0), schema.name(),
                  ": Expected all tensors to be on the same device");
      continue;
    }
    const c10::DeviceGuard other(tensor.is_cuda() ? tensor.device() : device);
    cuda::wait_for_stream();
  }

  // Our kernels' current_stream() may have a mistake planted in it.
  const auto stream = static_cast<cudaStream_t>(
      c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(device).native_handle());
  const Stack on_host = seen_from(c10::kCPU, arguments);
  std::optional<Stack> shapes;
  if (simulated_gpu::defers_work(stream)) shapes = shapes_of_results(op, arguments);
  const Stack models = shapes ? *shapes : call_at(DispatchKey::CPU, op, on_host);
  const Stack results = allocate_like(models, schema, arguments, device);
  cuda::check_status(simulated_gpu::enqueue(
      stream, [=, targets = seen_from(c10::kCPU, results), defers = !!shapes] {
        const Unobserved unobserved;
        copy_results(defers ? call_at(DispatchKey::CPU, op, on_host) : models, targets);
      }));
  stack->insert(stack->end(), results.begin(), results.end());
}

bool launches_kernels(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  const c10::AliasInfo* alias =
      schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  if ((alias != nullptr && !alias->isWrite()) || kOnlyUseTheRuntime.contains(schema.name()))
    return false;
  return op.hasKernelForDispatchKey(DispatchKey::CUDA) ||
         kLaunchWithoutACudaKey.contains(schema.name());
}

TORCH_LIBRARY_IMPL(aten, CUDA, aten) {
  struct : c10::WarningHandler {
    void process(const c10::Warning&) override {}  // that kernels are being overridden
  } silence;
  const c10::WarningUtils::WarningHandlerGuard guard(&silence);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (op && name.getNamespace() == "aten" && launches_kernels(*op)) {
      aten.impl(c10::toString(name).c_str(),
                torch::CppFunction::makeFromBoxedFunction<run_on_the_host>());
    }
  }
  at::globalContext().setUserEnabledCuDNN(false);
}

}  // namespace
