// Shortcuts for torch_ops.torch_scatter, in eager code on the CPU that nothing observes. Each
// returns false if it does not apply. The caller then takes a way that can be traced.
//
//   _known_in_range     checks indices without copying them.
//   _updated_directly   reduces straight into `out`, by indices that have been checked. `winners`
//                       is replaced by the position of each update that ends up there, and
//                       elsewhere by their number. For a mean, an empty `out` is replaced too.
#include "ops/index/scatter_shortcuts.h"

#include "autograd/adjoint_node.h"
#include "autograd/derivatives.h"
#include "ops/dtypes.h"
#include "ops/index/moves.h"
#include "ops/index/shortcut.h"
#include "ops/layout.h"
#include "ops/unobserved.h"

namespace torch_ops {
namespace {

enum class Fold : uint8_t { sum, mul, mean, floored_mean, max, min };
constexpr std::string_view kFoldNames[] = {"sum", "mul", "mean", "floored_mean", "max", "min"};

bool has_kernel(Fold fold, at::ScalarType dtype) {
  if (dtype == at::kHalf || dtype == at::kBFloat16) return fold != Fold::mul;
  return kFloats.holds(dtype) || dtype == at::kInt || dtype == at::kLong;
}

bool can_write(const Tensor& out, const Tensor& updates, const Tensor& indices) {
  return goes_straight_to_kernel(out) && is_plain(updates) && is_plain(indices) && out.is_cpu() &&
         out.is_contiguous() && out.dtype() == updates.dtype() && !out.is_alias_of(updates) &&
         !out.is_alias_of(indices) && !tangent_of(out).defined() && !tangent_of(updates).defined();
}

// The node that is attached here has an edge only to the updates, and replaces no history.
bool can_record(const Tensor& out, const Tensor& indices) {
  return !out.requires_grad() && !out.is_view() && !indices.is_inference();
}

void record_sum(Arguments& arguments, const Tensor& out, const Tensor& updates) {
  static const auto gather = find_operator("_gather");
  attach_adjoints(out, "ScatterSumBackward",
                  {{updates, gather, arguments.passed_by_name(gather, {{"params", {}}}), 0}});
}

void record_mean(Arguments& arguments, const Tensor& out, const Tensor& updates) {
  static const auto adjoint = find_operator("_scatter_adjoint");
  Stack call = arguments.passed_by_name(adjoint, {{"params", {}}, {"reduce", "mean"}});
  attach_adjoints(out, "ScatterMeanBackward", {{updates, adjoint, std::move(call), 0}});
}

// Before `out` changes.
void record_product(Arguments& arguments, const Tensor& out, const Tensor& updates) {
  static const auto gather = find_operator("_gather");
  static const auto adjoint = find_operator("_scatter_product_adjoint");
  Stack call = arguments.passed_by_name(
      adjoint, {{"grad", {}}, {"starts", arguments.forward(gather, out)[0]}});
  attach_adjoints(out, "ScatterProductBackward", {{updates, adjoint, std::move(call), 0}});
}

// Each element gives its gradient to its winner, if it has one.
void record_extreme(Arguments& arguments, const Tensor& out, const Tensor& updates,
                    const Tensor& winners) {
  static const auto scatter = find_operator("_gather_adjoint");
  const int64_t axis = arguments.integer("axis");
  Stack call =
      arguments.passed_by_name(scatter, {{"grad", {}},
                                         {"indices", winners},
                                         {"batch_dims", axis},
                                         {"inner_dims", out.dim() - 1 - axis},
                                         {"axis_sizes", updates.sym_sizes().slice(axis, 1)},
                                         {"distinct", true}});
  attach_adjoints(out, "ScatterExtremeBackward", {{updates, scatter, std::move(call), 0}});
}

bool update_directly(Arguments& arguments) {
  const Tensor &out = arguments.data(), &updates = arguments.tensor("updates");
  const Tensor winners = arguments.optional_tensor("winners");
  const Indexing given(arguments);
  const auto fold = static_cast<Fold>(arguments.option("reduce", kFoldNames));
  if (!can_write(out, updates, given.indices) || !has_kernel(fold, out.scalar_type())) return false;
  const bool has_gradient = wants_gradient(out) || wants_gradient(updates);
  const bool has_adjoint = fold < Fold::max || winners.defined();
  if (has_gradient && !(has_adjoint && can_record(out, given.indices))) return false;
  const Sizes shape = given.params_shape("updates", updates, arguments.sizes("axis_sizes"));
  if (updates.numel() == 0) return false;
  const bool is_mean = fold == Fold::mean || fold == Fold::floored_mean;
  const bool is_new = is_mean && out.numel() == 0 && !has_gradient;
  if (is_new) out.set_(allocate(out, shape, out.scalar_type()));
  check_shape(given.op, "out", out, shape);
  if (out.numel() == 0) return false;
  Results results{out};
  if (winners.defined()) {
    CHECK_ARGUMENT(given.op, fold >= Fold::max, "only a max or a min has winners");
    results.push_back(winners.set_(allocate(out, out.sym_sizes(), at::kLong)));
    winners.fill_(updates.size(given.axis));
  }

  const Indexing indexing = given.for_kernels(out.sym_sizes());
  const Tensor values = updates.detach();
  out.unsafeGetTensorImpl()->bump_version();
  if (fold == Fold::sum) {
    add_into(out, indexing, values);
    if (has_gradient) record_sum(arguments, out, updates);
  } else if (fold == Fold::mul) {
    if (has_gradient) record_product(arguments, out, updates);
    multiply_into(out, indexing, values, /*keeps_contents=*/true);
  } else if (is_mean) {
    reduce_bins_into(results, indexing, values, Statistic::mean, /*keeps_contents=*/!is_new,
                     fold == Fold::floored_mean);
    if (has_gradient) record_mean(arguments, out, updates);
  } else {
    reduce_bins_into(results, indexing, values, fold == Fold::max ? Statistic::max : Statistic::min,
                     /*keeps_contents=*/true);
    if (has_gradient) record_extreme(arguments, out, updates, winners);
  }
  return true;
}

bool are_in_range(Arguments& arguments) {
  const Tensor& indices = arguments.data();
  return is_plain(indices) &&
         passes_check_in_place({arguments.op(), without_repeats(indices, {0, indices.dim()}), {}},
                               indices, arguments["size"].toSymInt(), /*asserts=*/false);
}

template <bool (*kRun)(Arguments&)>
void run_boxed(const OperatorHandle& op, Stack* stack) {
  Arguments arguments("torch_scatter", op, *stack);
  const bool applies = kRun(arguments);
  torch::jit::drop(*stack, op.schema().arguments().size());
  stack->emplace_back(applies);
}

template <bool (*kRun)(Arguments&)>
void define_shortcut(torch::Library& library, const char* name, const std::string& parameters) {
  library.def(c10::str(name, "(", parameters, ") -> bool").c_str());
  // The fallbacks of the other keys would refuse such a schema, or copy its arguments.
  using enum c10::DispatchKey;
  for (const auto key : {CompositeImplicitAutograd, FuncTorchBatchedDecomposition, Functionalize,
                         Conjugate, Negative})
    library.impl(
        name, torch::dispatch(key, torch::CppFunction::makeFromBoxedFunction<run_boxed<kRun>>()));
}

}  // namespace

void define_scatter_shortcuts(torch::Library& library) {
  define_shortcut<are_in_range>(library, "_known_in_range", "Tensor indices, SymInt size");
  define_shortcut<update_directly>(
      library, "_updated_directly",
      c10::str("Tensor(a!) out, Tensor updates, ", kIndexingSchema,
               ", int inner_dims, SymInt[] axis_sizes, str reduce, Tensor(b!)? winners"));
}

}  // namespace torch_ops
