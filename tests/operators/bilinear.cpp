// A bilinear operator, declared only by its records. The three are one trilinear form, each with
// another argument left out, so they are each other's adjoints.
#include <ATen/Functions.h>

#include "autograd/derivatives.h"
#include "dispatch/define.h"
#include "ops/dtypes.h"

namespace torch_ops {
namespace {

Results product(Arguments& arguments) {
  const Tensor &matrix = arguments.tensor("matrix"), vector = arguments.optional_tensor("vector");
  const Tensor sums = vector.defined() ? matrix.mv(vector) : matrix.sum(1);
  return {sums.mul(arguments["scale"].toDouble())};
}

Results transposed_product(Arguments& arguments) {
  return {arguments.tensor("matrix")
              .t()
              .mv(arguments.tensor("grad"))
              .mul(arguments["scale"].toDouble())};
}

Results outer_product(Arguments& arguments) {
  const Tensor &grad = arguments.tensor("grad"), vector = arguments.optional_tensor("vector");
  const SymInt columns = arguments.sizes("columns")[0];
  const Tensor row = vector.defined() ? vector : grad.new_ones_symint({columns});
  return {grad.outer(row).mul(arguments["scale"].toDouble())};
}

Description describe_matrix(Arguments& arguments) {
  return {{"columns", arguments.tensor("matrix").sym_sizes().slice(1)}};
}

Records bilinear_records() {
  const auto record = [](const char* schema, Implementation run, std::vector<Adjoint> adjoints) {
    return Record{.schema = schema,
                  .run = run,
                  .dtypes = kFloats,
                  .derivative = Differentiable{std::move(adjoints)}};
  };
  return {
      record("product(Tensor matrix, Tensor? vector, float scale) -> Tensor", product,
             {{"matrix", "outer_product", describe_matrix}, {"vector", "transposed_product"}}),
      record("transposed_product(Tensor grad, Tensor matrix, float scale) -> Tensor",
             transposed_product,
             {{"grad", "product"}, {"matrix", "outer_product", describe_matrix}}),
      record("outer_product(Tensor grad, Tensor? vector, float scale, SymInt[] columns) -> Tensor",
             outer_product, {{"grad", "product"}, {"vector", "transposed_product"}}),
  };
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_ops, library) {
  static const Records records = bilinear_records();
  check_records(records);
  for (const Record& record : records) define(library, record);
  for (const Record& record : records) register_derivative(library, record, records);
}

}  // namespace torch_ops
