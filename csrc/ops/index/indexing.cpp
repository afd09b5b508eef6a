#include "ops/index/indexing.h"

#include "ops/dtypes.h"

namespace torch_ops {
namespace {

// Axes [first, last) of `tensor`, as few as its strides allow.
StridedAxes merged_axes(const Tensor& tensor, int64_t first, int64_t last) {
  StridedAxes axes;
  for (int64_t axis = first; axis < last; ++axis)
    axes.append(tensor.size(axis), tensor.stride(axis));
  return axes;
}

Element index_element(std::string_view op, const Tensor& indices) {
  TORCH_CHECK_TYPE(kIndexDtypes.holds(indices.scalar_type()), op, ": ", kIndexDtypes.rule,
                   ", but is ", name_of(indices.scalar_type()));
  return element_of(indices);
}

}  // namespace

void check_axis_sizes(std::string_view op, c10::SymIntArrayRef axis_sizes) {
  CHECK_ARGUMENT(op, axis_sizes.size() <= StridedAxes::kMaxRank, "an index may have at most ",
                 StridedAxes::kMaxRank, " coordinates, but has ", axis_sizes.size());
  for (const SymInt& size : axis_sizes) {
    CHECK_ARGUMENT(op, size.sym_ge(0), "axis_sizes must not be negative, but got ", axis_sizes);
  }
}

Indexing::Indexing(std::string_view op, const Tensor& indices, const IndexingOptions& options)
    : IndexingOptions(options), op(op), indices(indices), type_(index_element(op, indices)) {
  const auto shape = indices.sym_sizes();
  CHECK_ARGUMENT(op, !tuples || !shape.empty(),
                 "indices must have rank 1 or more, with the coordinates on the last axis");
  const int64_t rank = indices.dim() - (tuples ? 1 : 0);
  CHECK_ARGUMENT(op, batch_dims >= 0 && batch_dims <= rank, "batch_dims must be from 0 to ", rank,
                 " for indices of shape ", shape, ", but got ", batch_dims);
  CHECK_ARGUMENT(op, axis >= batch_dims, "axis ", axis, " must not be less than batch_dims ",
                 batch_dims);
  if (tuples) coordinates_ = shape.back().guard_int(__FILE__, __LINE__);
  lookups_shape_ = shape.slice(batch_dims, rank - batch_dims);
}

Indexing::Indexing(Arguments& arguments)
    : Indexing(arguments.op(), arguments.tensor("indices"),
               {.axis = arguments.integer("axis"),
                .batch_dims = arguments.integer("batch_dims"),
                .tuples = arguments.flag("tuples"),
                .clamp = arguments.flag("clamp"),
                .wrap_negative = arguments.flag("wrap_negative")}) {}

c10::SmallVector<Named, 7> Indexing::arguments(
    std::optional<c10::SymIntArrayRef> checked_sizes) const {
  static const auto check = find_operator("_checked_indices");
  const Tensor checked = checked_sizes ? call(check, indices,
                                              {{"axis_sizes", *checked_sizes},
                                               {"wrap_negative", wrap_negative},
                                               {"caller", op}})[0]
                                       : indices;
  return {{"indices", checked}, {"axis", axis},   {"batch_dims", batch_dims},
          {"tuples", tuples},   {"clamp", clamp}, {"wrap_negative", wrap_negative}};
}

Sizes Indexing::result_shape(c10::SymIntArrayRef params) const {
  CHECK_ARGUMENT(op, coordinates_ <= std::ssize(params) - axis, "indices of shape ",
                 indices.sym_sizes(), " address ", coordinates_, " axes from axis ", axis,
                 ", which is more than params of shape ", params, " has");
  check_axis_sizes(op, axis_sizes(params));
  for (int64_t i = 0; i < batch_dims; ++i) {
    CHECK_ARGUMENT(op, params[i].sym_eq(indices.sym_size(i)), "with batch_dims ", batch_dims,
                   ", params of shape ", params, " and indices of shape ", indices.sym_sizes(),
                   " must have the same size on axis ", i);
  }
  for (const SymInt& size : clamp ? axis_sizes(params) : c10::SymIntArrayRef()) {
    TORCH_CHECK_INDEX(holds(size.sym_gt(0) | indices.sym_numel().sym_eq(0)), op,
                      ": out_of_range=\"clamp\" needs a valid index to clamp to, but params of ",
                      "shape ", params, " is empty on an indexed axis");
  }
  Sizes result(params.begin(), params.begin() + axis);
  result.append(lookups_shape_.begin(), lookups_shape_.end());
  result.append(params.begin() + axis + coordinates_, params.end());
  return result;
}

Sizes Indexing::params_shape(const Tensor& grad, c10::SymIntArrayRef axis_sizes) const {
  const auto shape = grad.sym_sizes();
  const auto lookups_rank = std::ssize(lookups_shape_);
  CHECK_ARGUMENT(op, std::ssize(axis_sizes) == coordinates_, "axis_sizes must have ", coordinates_,
                 " values, but got ", axis_sizes);
  CHECK_ARGUMENT(op, axis <= grad.dim() - lookups_rank, "grad of shape ", shape, " has too few ",
                 "axes for axis ", axis, " and indices of shape ", indices.sym_sizes());
  Sizes params(shape.begin(), shape.begin() + axis);
  params.append(axis_sizes.begin(), axis_sizes.end());
  params.append(shape.begin() + axis + lookups_rank, shape.end());
  check_shape(op, "grad", grad, result_shape(params));
  return params;
}

GatherGeometry Indexing::geometry(const Tensor& params) const {
  GatherGeometry result{
      .batch = merged_axes(params, 0, batch_dims),
      .outer = merged_axes(params, batch_dims, axis),
      .index = {.type = type_, .wrap_negative = wrap_negative, .clamp = clamp},
      .slice = merged_axes(params, axis + coordinates_, params.dim()),
      .lookups = c10::multiply_integers(C10_AS_INTARRAYREF_SLOW(lookups_shape_)),
  };
  StridedAxes& indexed = result.index.axes;
  for (; indexed.rank < coordinates_; ++indexed.rank) {
    indexed.sizes[indexed.rank] = params.size(axis + indexed.rank);
    indexed.strides[indexed.rank] = params.stride(axis + indexed.rank);
  }
  return result;
}

void Indexing::check_allows_sparse_grad() const {
  CHECK_ARGUMENT(op, axis == 0 && !tuples, "sparse_grad needs axis 0 and batch_dims 0, but got ",
                 "axis ", axis, " and batch_dims ", batch_dims);
}

void raise_bad_index(std::string_view op, const Tensor& indices, int64_t flat_position,
                     const IndexRule& rule) {
  at::DimVector position(indices.dim());
  for (int64_t axis = indices.dim() - 1, rest = flat_position; axis >= 0; --axis) {
    position[axis] = rest % indices.size(axis);
    rest /= indices.size(axis);
  }
  const auto value = indices.view(-1)[flat_position].item<int64_t>();
  const int64_t size = rule.axes.sizes[flat_position % rule.axes.rank];
  const bool would_wrap = value < 0 && value >= -size && op.starts_with("gather");
  C10_THROW_ERROR(
      IndexError,
      c10::str(op, ": indices", position.empty() ? "" : c10::str(c10::IntArrayRef(position)), " = ",
               value, " is out of range [", rule.wrap_negative ? -size : 0, ", ", size, ")",
               would_wrap ? "; pass wrap_negative=True to count from the end" : ""));
}

GatherGeometry with_two_parts_per_element(GatherGeometry geometry) {
  for (StridedAxes* axes : {&geometry.batch, &geometry.outer, &geometry.index.axes}) {
    for (int64_t& stride : axes->strides) stride *= 2;
  }
  geometry.slice = {.rank = 1, .sizes = {2 * geometry.slice.count()}, .strides = {1}};
  return geometry;
}

}  // namespace torch_ops
