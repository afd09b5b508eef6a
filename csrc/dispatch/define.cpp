#include "dispatch/define.h"

#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>

namespace torch_ops {
namespace {

using c10::DispatchKey;

// The composite operator that this thread is in. It is the one that the user called, so errors
// from its parts name it.
thread_local std::string_view outermost_composite;

class BoxedKernel final : public c10::OperatorKernel {
 public:
  BoxedKernel(const Record& record, Implementation run)
      : name_(record.name_in_errors()),
        run_(run),
        dtypes_(run == record.run ? std::optional(record.dtypes) : std::nullopt),
        is_composite_(record.is_composite()) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet, Stack* stack) {
    const std::string_view outer = outermost_composite;
    const auto restore = c10::make_scope_exit([outer] { outermost_composite = outer; });
    Arguments arguments(outer.empty() ? name_ : outer, op, *stack);
    if (is_composite_) outermost_composite = arguments.op();

    const at::ScalarType dtype = arguments.data().scalar_type();
    const bool widens = dtypes_ && dtypes_->computed_as != nullptr && !is_composite_ &&
                        dtypes_->computed_as(dtype) != dtype;
    if (widens) {
      torch::jit::peek(*stack, 0, op.schema().arguments().size()) =
          arguments.data().to(dtypes_->computed_as(dtype));
    }
    Results results = checked_run(arguments);
    if (widens) results[0] = results[0].to(dtype);
    arguments.check_all_were_read();
    torch::jit::drop(*stack, op.schema().arguments().size());
    for (Tensor& result : results) stack->emplace_back(std::move(result));
  }

 private:
  Results checked_run(Arguments& arguments) const {
    const Tensor& data = arguments.data();
    if (dtypes_) dtypes_->check(arguments.op(), data);
    c10::OptionalDeviceGuard guard;
    if (data.key_set().has(DispatchKey::CUDA) && !data.key_set().has(DispatchKey::Python)) {
      guard.reset_device(data.device());
    }
    try {
      return run_(arguments);
    } catch (const std::bad_alloc&) {
      TORCH_CHECK_WITH(OutOfMemoryError, false, arguments.op(),
                       ": not enough memory to allocate scratch space for a tensor of shape ",
                       data.sym_sizes());
    }
  }

  std::string name_;
  Implementation run_;
  std::optional<Dtypes> dtypes_;
  bool is_composite_;
};

// The tracer's own kernel fails an internal assertion on a list of traced sizes.
class TracerKernel final : public c10::OperatorKernel {
 public:
  explicit TracerKernel(const Record& record)
      : name_(record.name()),
        trace_(find_operator(name_).getComputedKernelForDispatchKey(DispatchKey::Tracer)) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    for (const IValue& value : torch::jit::last(*stack, op.schema().arguments().size())) {
      TORCH_CHECK(!value.isList() || value.isIntList(), name_,
                  ": torch.jit.trace cannot follow sizes into torch.ops.torch_ops. Call the "
                  "function torch_ops.",
                  name_.substr(0, name_.find("_with_indices")),
                  " instead, or for pooling its 1d, 2d or 3d form");
    }
    trace_.callBoxed(op, keys, stack);
  }

 private:
  std::string name_;
  c10::SafeKernelFunction trace_;
};

}  // namespace

void implement(torch::Library& library, const Record& record, Implementation run,
               std::initializer_list<DispatchKey> keys) {
  for (const DispatchKey key : keys) {
    auto kernel = std::make_unique<BoxedKernel>(record, run);
    library.impl(record.name().c_str(),
                 torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(std::move(kernel))));
  }
}

void define(torch::Library& library, const Record& record) {
  std::vector<at::Tag> tags{at::Tag::pt2_compliant_tag};
  // Any strides will do, and Meta predicts the result's. So Inductor need not restore eager's.
  if (!record.is_composite()) tags.push_back(at::Tag::flexible_layout);
  if (record.waits_for_device) tags.push_back(at::Tag::cudagraph_unsafe);
  library.def(record.schema.c_str(), std::as_const(tags));

  if (record.schema[0] != '_' && record.schema.find("SymInt[]") != std::string::npos) {
    auto kernel = torch::CppFunction::makeFromBoxedFunctor(std::make_unique<TracerKernel>(record));
    library.impl(record.name().c_str(), torch::dispatch(DispatchKey::Tracer, std::move(kernel)));
  }
  if (record.is_composite()) {
    return implement(
        library, record, record.run,
        {DispatchKey::CompositeImplicitAutograd, DispatchKey::FuncTorchBatchedDecomposition});
  }
  implement(library, record, record.run, {DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::Meta});
  // These get as far as Arguments::data(), whose refusal is clearer than the dispatcher's.
  implement(
      library, record, record.run,
      {DispatchKey::SparseCPU, DispatchKey::SparseCUDA, DispatchKey::SparseCsrCPU,
       DispatchKey::SparseCsrCUDA, DispatchKey::NestedTensorCPU, DispatchKey::NestedTensorCUDA});
  if (!record.takes_lazy_views) return;
  for (const DispatchKey key : {DispatchKey::Conjugate, DispatchKey::Negative}) {
    library.impl(record.name().c_str(),
                 torch::dispatch(key, torch::CppFunction::makeFallthrough()));
  }
}

}  // namespace torch_ops
