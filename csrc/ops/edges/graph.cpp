#include "ops/edges/graph.h"

namespace torch_ops {
namespace {

Indexing read_sources(Arguments& arguments) {
  const bool has_bags = arguments["targets"].isNone();
  CHECK_ARGUMENT(arguments.op(), has_bags || arguments["offsets"].isNone(),
                 "edges take targets or offsets, but got both");
  return {arguments.op(),
          arguments.tensor("sources"),
          {.axis = arguments.integer("axis"),
           .batch_dims = arguments.integer("batch_dims"),
           .clamp = arguments.flag("clamp"),
           .wrap_negative = arguments.flag("wrap_negative"),
           .has_bags = has_bags,
           .offsets = arguments.optional_tensor("offsets"),
           .name = "sources"}};
}

}  // namespace

Graph::Graph(Arguments& arguments, Shaped shaped)
    : source(read_sources(arguments)),
      targets(arguments.optional_tensor("targets")),
      axis_sizes(arguments.sizes("axis_sizes")),
      shared_axes(arguments.integers("shared_axes")),
      sparse_grad(arguments.flag("sparse_grad")),
      dtype(arguments.data().scalar_type()) {
  const std::string_view op = arguments.op();
  const int64_t axis = source.axis, batch_dims = source.batch_dims;
  CHECK_ARGUMENT(op, axis_sizes.size() == (targets.defined() ? 2 : 1),
                 "axis_sizes must have a size for each end that has indices, but got ",
                 c10::SymIntArrayRef(axis_sizes));
  check_axis_sizes(op, axis_sizes);

  const auto data = arguments.data().sym_sizes();
  const auto own_dims = std::ssize(own_shape(shaped));
  CHECK_ARGUMENT(op, axis <= std::ssize(data) - own_dims, "the data of shape ", data,
                 " have too few axes for axis ", axis);
  params_shape.append(data.begin(), data.begin() + axis);
  params_shape.push_back(axis_sizes[0]);
  params_shape.append(data.begin() + axis + own_dims, data.end());
  source.result_shape(params_shape);
  if (targets.defined()) {
    check_shape(op, "targets", targets, source.indices.sym_sizes());
    Indexing(op, targets, source).result_shape(shape(Shaped::as_results));
  }
  for (const int64_t shared : shared_axes) {
    CHECK_ARGUMENT(op, shared >= batch_dims && shared != axis && shared < std::ssize(params_shape),
                   "weights cannot be shared along axis ", shared);
  }

  params = read(arguments, "params", Shaped::as_params);
  grad = read(arguments, "grad", Shaped::as_results);
  weights = read(arguments, "weights", Shaped::as_weights);
  if (arguments.find("gate") != nullptr) read_factors(arguments);
}

Tensor Graph::read(Arguments& arguments, std::string_view name, Shaped shaped, bool is_number) {
  if (arguments.find(name) == nullptr) return {};
  Tensor tensor = arguments.optional_tensor(name);
  if (!tensor.defined()) return {};
  check_shape(arguments.op(), name, tensor, shape(shaped));
  kMessageDtypes.check(arguments.op(), tensor);
  if (is_number) dtype = c10::promoteTypes(dtype, tensor.scalar_type());
  return tensor;
}

void Graph::read_factors(Arguments& arguments) {
  const std::string_view op = arguments.op();
  gate = static_cast<Gate>(arguments.option("gate", kGateNames));
  gate_params = read(arguments, "gate_params", Shaped::as_params);
  gate_weights = read(arguments, "gate_weights", Shaped::as_weights);
  gate_results = read(arguments, "gate_results", Shaped::as_results, gate != Gate::winners);
  CHECK_ARGUMENT(op,
                 gate_results.defined() == (gate != Gate::none) &&
                     gate_params.defined() == (gate == Gate::ties || gate == Gate::softmax),
                 "the gate's tensors do not suit its kind");
  counts = arguments.optional_tensor("counts");
  if (counts.defined()) {
    Sizes expected(params_shape.begin(), params_shape.begin() + source.batch_dims);
    expected.append(own_shape(Shaped::as_results));
    check_shape(op, "counts", counts, expected);
    kIndexDtypes.check(op, counts);
  }
  TORCH_CHECK_TYPE(kFloats.holds(dtype) || (gate == Gate::none && !counts.defined()), op,
                   ": with counts or a gate ", kFloats.rule, ", but is ", name_of(dtype));
}

Sizes Graph::own_shape(Shaped shaped) const {
  if (shaped == Shaped::as_params) return {axis_sizes[0]};
  if (shaped == Shaped::as_weights)
    return Sizes(source.indices.sym_sizes().slice(source.batch_dims));
  return targets.defined() ? Sizes{axis_sizes[1]} : source.picked_shape();
}

Sizes Graph::shape(Shaped shaped) const {
  Sizes sizes;
  for (int64_t axis = 0; axis < std::ssize(params_shape); ++axis) {
    if (axis == source.axis) {
      sizes.append(own_shape(shaped));
    } else if (shaped != Shaped::as_weights || !is_shared(axis)) {
      sizes.push_back(params_shape[axis]);
    }
  }
  return sizes;
}

}  // namespace torch_ops
