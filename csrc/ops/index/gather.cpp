// The public gathers: an index check, and then a private operator.
#include "ops/index/gather.h"

#include "ops/index/shortcut.h"
#include "ops/records.h"
#include "ops/untracked.h"

namespace torch_ops {

Tensor gather_with(const Indexing& indexing, const Tensor& params, const RangeRule& rule,
                   bool sparse_grad) {
  static const auto dense = find_operator("_gather");
  static const auto sparse = find_operator("_sparse_gather");
  // The index check comes first, and needs axes that params really has.
  const Sizes shape = indexing.result_shape(params.sym_sizes());
  if (sparse_grad) indexing.check_allows_sparse_grad();
  if (rule.checks()) {
    if (auto result = gather_while_checking(indexing, params, shape, rule.asserts()))
      return *result;
  }
  auto named = rule.checked(indexing, params, indexing.axis_sizes(params.sym_sizes())).arguments();
  // Clamping changes no checked index, and tells the adjoint that it need not wait to count them.
  if (sparse_grad && rule.checks() && params.is_cuda())
    std::ranges::find(named, "clamp", &Named::name)->value = true;
  return call(sparse_grad ? sparse : dense, params, named)[0];
}

namespace {

Results run_gather(Arguments& arguments) {
  const RangeRule rule(arguments);
  const Indexing indexing = rule.indexing(arguments.tensor("indices"), read_gather_axes(arguments));
  return {gather_with(indexing, arguments.data(), rule, arguments.flag("sparse_grad"))};
}

Results run_gather_nd(Arguments& arguments) {
  const int64_t batch_dims = arguments.integer("batch_dims");
  const RangeRule rule(arguments);
  const Indexing indexing = rule.indexing(
      arguments.tensor("indices"), {.axis = batch_dims, .batch_dims = batch_dims, .tuples = true});
  return {gather_with(indexing, arguments.data(), rule)};
}

// As in torch.gather, a scalar counts as a vector of one.
Results run_gather_elements(Arguments& arguments) {
  const std::string_view op = arguments.op();
  const Tensor& given_params = arguments.data();
  const Tensor& given_indices = arguments.tensor("indices");
  const RangeRule rule(arguments);
  Tensor params = given_params.dim() == 0 ? given_params.unsqueeze(0) : given_params;
  const Tensor indices = given_indices.dim() == 0 ? given_indices.unsqueeze(0) : given_indices;
  CHECK_ARGUMENT(op, indices.dim() == params.dim(), "indices of shape ", given_indices.sym_sizes(),
                 " must have the rank of params, whose shape is ", given_params.sym_sizes());
  const Indexing indexing = rule.indexing(indices, read_element_axis(arguments, "params"));

  for (int64_t dim = 0; dim < params.dim(); ++dim) {
    const SymInt wanted = indices.sym_size(dim), size = params.sym_size(dim);
    if (dim == indexing.axis || TORCH_STATICALLY_KNOWN_TRUE(wanted.sym_eq(size))) continue;
    CHECK_ARGUMENT(op, wanted.sym_le(size), "indices of shape ", indices.sym_sizes(),
                   " must be no larger than params of shape ", given_params.sym_sizes(),
                   " on axis ", dim);
    params = params.narrow_symint(dim, 0, wanted);
  }
  const Tensor result = gather_with(indexing, params, rule);
  return {given_indices.dim() == 0 ? untracked(result.squeeze(0)) : result};
}

}  // namespace

Records gather_records() {
  const auto record = [](const char* head, const char* tail, Implementation run) {
    return Record{.schema = c10::str(head, ", ", kRuleSchema, tail, ") -> Tensor"),
                  .run = run,
                  .dtypes = kAnyDtype,
                  .split = Split::gather,
                  .derivative = Composite{}};
  };
  return {
      record("gather(Tensor params, Tensor indices, int? axis=None, int batch_dims=0, *",
             ", bool sparse_grad=False", run_gather),
      record("gather_nd(Tensor params, Tensor indices, int batch_dims=0, *", "", run_gather_nd),
      record("gather_elements(Tensor params, Tensor indices, int axis=0, *", "",
             run_gather_elements),
  };
}

}  // namespace torch_ops
