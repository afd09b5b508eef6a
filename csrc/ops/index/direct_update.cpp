// Where a kernel can reduce straight into `out`, and nothing is watching, `_updated_directly` runs
// it and returns true. Otherwise it changes nothing, and the caller takes a way that can be traced.
// The indices have been checked.
#include "ops/index/direct_update.h"

#include <ATen/MemoryOverlap.h>

#include "autograd/adjoint_node.h"
#include "autograd/derivatives.h"
#include "ops/dtypes.h"
#include "ops/index/moves.h"
#include "ops/unobserved.h"

namespace torch_ops {
namespace {

enum class Fold : uint8_t { sum, mul, max, min };
constexpr std::string_view kFoldNames[] = {"sum", "mul", "max", "min"};

bool has_kernel(Fold fold, at::ScalarType dtype) {
  if (fold == Fold::sum) return kFloats.holds(dtype) || dtype == at::kInt || dtype == at::kLong;
  if (fold == Fold::mul) return dtype == at::kFloat || dtype == at::kDouble || dtype == at::kLong;
  return find_element(dtype).has_value();
}

bool can_write(const Tensor& out, const Tensor& updates) {
  return goes_straight_to_kernel(out) && goes_straight_to_kernel(updates) && out.is_cpu() &&
         out.is_contiguous() && out.dtype() == updates.dtype() &&
         at::get_overlap_status(out, updates) == at::MemOverlapStatus::No;
}

// PyTorch's own operators in place know what to do with views, leaves and retained gradients.
bool can_replace_history(const Tensor& out) {
  return !out.is_view() && !(out.requires_grad() && (out.is_leaf() || out.retains_grad()));
}

// The gradient of the contents is that of the result, and the updates gather theirs from it.
void record_sum(Arguments& arguments, const Tensor& out, const Tensor& updates) {
  static const auto same = find_operator("_untracked"), gather = find_operator("_gather");
  std::vector<AdjointCall> calls;
  if (wants_gradient(out)) calls.push_back({out, same, {IValue()}, 0});
  if (wants_gradient(updates))
    calls.push_back({updates, gather, arguments.passed_by_name(gather, {{"params", {}}}), 0});
  attach_adjoints(out, "ScatterSumBackward", std::move(calls));
}

bool update_directly(Arguments& arguments) {
  const Tensor &out = arguments.data(), &updates = arguments.tensor("updates");
  const Indexing given(arguments);
  const auto fold = static_cast<Fold>(arguments.option("reduce", kFoldNames));
  if (!can_write(out, updates) || !is_plain(given.indices) || !has_kernel(fold, out.scalar_type()))
    return false;
  if (tangent_of(out).defined() || tangent_of(updates).defined()) return false;
  const bool has_gradient = wants_gradient(out) || wants_gradient(updates);
  if (has_gradient && !(fold == Fold::sum && can_replace_history(out))) return false;
  check_shape(given.op, "updates", updates, given.result_shape(out.sym_sizes()));
  if (out.numel() == 0 || updates.numel() == 0) return false;

  const Indexing indexing = given.for_kernels(out.sym_sizes());
  out.unsafeGetTensorImpl()->bump_version();
  {
    const c10::NoGradGuard no_grad;
    if (fold == Fold::sum) {
      add_into(out, indexing, updates);
    } else if (fold == Fold::mul) {
      multiply_into(out, indexing, updates, /*keeps_contents=*/true);
    } else {
      return false;
    }
  }
  if (has_gradient) record_sum(arguments, out, updates);
  return true;
}

void run_boxed(const OperatorHandle& op, Stack* stack) {
  Arguments arguments("_updated_directly", op, *stack);
  const bool is_done = update_directly(arguments);
  torch::jit::drop(*stack, op.schema().arguments().size());
  stack->emplace_back(is_done);
}

}  // namespace

void define_direct_update(torch::Library& library) {
  library.def(c10::str("_updated_directly(Tensor(a!) out, Tensor updates, ", kIndexingSchema,
                       ", int inner_dims, str reduce) -> bool")
                  .c_str());
  for (const auto key : {c10::DispatchKey::CompositeImplicitAutograd,
                         c10::DispatchKey::FuncTorchBatchedDecomposition}) {
    library.impl("_updated_directly",
                 torch::dispatch(key, torch::CppFunction::makeFromBoxedFunction<run_boxed>()));
  }
}

}  // namespace torch_ops
