#include "ops/index/indexing.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include "ops/dtypes.h"
#include "ops/index/shortcut.h"
#include "ops/layout.h"

namespace torch_ops {
namespace {

// Axes [first, last) of `tensor`, as few as its strides allow.
StridedAxes merged_axes(const Tensor& tensor, int64_t first, int64_t last) {
  StridedAxes axes;
  for (int64_t axis = first; axis < last; ++axis)
    axes.append(tensor.size(axis), tensor.stride(axis));
  return axes;
}

IndexingOptions read_indexing(Arguments& arguments) {
  IndexingOptions options{.axis = arguments.integer("axis"),
                          .batch_dims = arguments.integer("batch_dims"),
                          .clamp = arguments.flag("clamp"),
                          .wrap_negative = arguments.flag("wrap_negative")};
  if (const IValue* inner_dims = arguments.find("inner_dims")) {
    options.inner_dims = inner_dims->toInt();
    options.tuples = arguments.flag("tuples");
  } else {
    options.has_bags = true;
    options.offsets = arguments.optional_tensor("offsets");
  }
  return options;
}

}  // namespace

Indexing::Indexing(std::string_view op, Tensor given, IndexingOptions options)
    : IndexingOptions(std::move(options)), op(op), indices(std::move(given)) {
  TORCH_CHECK_TYPE(kIndexDtypes.holds(indices.scalar_type()), op, ": the dtype of ", name,
                   " must be an integer other than uint64, but is ",
                   name_of(indices.scalar_type()));
  const auto shape = indices.sym_sizes();
  CHECK_ARGUMENT(op, !(tuples || has_bags) || !shape.empty(),
                 "indices must have rank 1 or more, with ",
                 tuples ? "the coordinates" : "what is reduced", " on the last axis");
  const int64_t rank = indices.dim() - (tuples || has_bags ? 1 : 0);
  CHECK_ARGUMENT(op, batch_dims >= 0 && batch_dims <= rank, "batch_dims must be from 0 to ", rank,
                 " for indices of shape ", shape, ", but got ", batch_dims);
  CHECK_ARGUMENT(op, axis >= batch_dims, "axis ", axis, " must not be less than batch_dims ",
                 batch_dims);
  CHECK_ARGUMENT(op, inner_dims >= 0 && inner_dims <= (tuples ? 0 : rank - batch_dims),
                 "inner_dims ", inner_dims, " is out of range for indices of shape ", shape);
  if (tuples) coordinates_ = shape.back().guard_int(__FILE__, __LINE__);
  picked_shape_.assign(shape.begin() + batch_dims, shape.begin() + (rank - inner_dims));
  if (!offsets.defined()) return;
  check_offsets();
  picked_shape_.push_back(offsets.sym_size(-1) - 1);
}

Indexing::Indexing(Arguments& arguments)
    : Indexing(arguments.op(), arguments.tensor("indices"), read_indexing(arguments)) {}

void Indexing::check_offsets() const {
  TORCH_CHECK_TYPE(kIndexDtypes.holds(offsets.scalar_type()), op,
                   ": the dtype of offsets must be an integer other than uint64, but is ",
                   name_of(offsets.scalar_type()));
  CHECK_ARGUMENT(op, indices.dim() == batch_dims + 1 && offsets.dim() == batch_dims + 1,
                 "indices and offsets must both have rank ", batch_dims + 1, ", but have shapes ",
                 indices.sym_sizes(), " and ", offsets.sym_sizes());
  Sizes shape(indices.sym_sizes());
  shape.back() = offsets.sym_size(-1);
  check_shape(op, "offsets", offsets, shape);
  CHECK_ARGUMENT(op, shape.back().sym_ge(1),
                 "offsets must have one element more than there are bags, but is empty");
}

c10::SmallVector<Named, 9> Indexing::arguments() const {
  c10::SmallVector<Named, 9> named{{"indices", indices},
                                   {"axis", axis},
                                   {"batch_dims", batch_dims},
                                   {"clamp", clamp},
                                   {"wrap_negative", wrap_negative}};
  if (has_bags) {
    named.push_back({"offsets", offsets.defined() ? IValue(offsets) : IValue()});
  } else {
    named.append({{"tuples", tuples}, {"inner_dims", inner_dims}});
  }
  return named;
}

Indexing Indexing::checked(const Tensor& data, c10::SymIntArrayRef axis_sizes, bool asserts) const {
  static const auto check_indices = find_operator("_checked_indices");
  static const auto assert_indices = find_operator("_asserted_indices");
  Indexing result = *this;
  if (!passes_check_in_place(*this, data, axis_sizes, asserts)) {
    result.indices = call(asserts ? assert_indices : check_indices, indices,
                          {{"axis_sizes", axis_sizes},
                           {"wrap_negative", wrap_negative},
                           {"caller", op},
                           {"keeps_repeats", true},
                           {"name", name}})[0];
  }
  return result;
}

Indexing Indexing::with_checked_offsets(const Tensor& data, bool asserts) const {
  static const auto check_offsets = find_operator("_checked_offsets");
  static const auto assert_offsets = find_operator("_asserted_offsets");
  Indexing result = *this;
  if (offsets.defined() && !offsets_pass_in_place(*this, data, asserts)) {
    result.offsets = call(asserts ? assert_offsets : check_offsets, offsets,
                          {{"count", indices.sym_size(-1)}, {"caller", op}})[0];
  }
  return result;
}

Sizes Indexing::result_shape(c10::SymIntArrayRef params) const {
  const auto shape = indices.sym_sizes();
  CHECK_ARGUMENT(op, coordinates_ + inner_dims <= std::ssize(params) - axis, "indices of shape ",
                 shape, " address ", coordinates_ + inner_dims, " axes from axis ", axis,
                 ", which is more than params of shape ", params, " has");
  check_axis_sizes(op, axis_sizes(params));
  for (int64_t i = 0; i < batch_dims; ++i) {
    CHECK_ARGUMENT(op, params[i].sym_eq(shape[i]), "with batch_dims ", batch_dims,
                   ", params of shape ", params, " and indices of shape ", shape,
                   " must have the same size on axis ", i);
  }
  for (int64_t i = 0; i < inner_dims; ++i) {
    CHECK_ARGUMENT(op, params[axis + 1 + i].sym_eq(shape[indices.dim() - inner_dims + i]),
                   "indices of shape ", shape, " must end in the ", inner_dims,
                   " axes that follow axis ", axis, " in params of shape ", params);
  }
  for (const SymInt& size : clamp ? axis_sizes(params) : c10::SymIntArrayRef()) {
    TORCH_CHECK_INDEX(holds(size.sym_gt(0) | indices.sym_numel().sym_eq(0)), op,
                      ": out_of_range=\"clamp\" needs a valid index to clamp to, but shape ",
                      params, " is empty on an indexed axis");
  }
  Sizes result(params.begin(), params.begin() + axis);
  result.append(picked_shape_);
  result.append(params.begin() + axis + coordinates_, params.end());
  return result;
}

Sizes Indexing::params_shape(std::string_view name, const Tensor& updates,
                             c10::SymIntArrayRef axis_sizes) const {
  const auto shape = updates.sym_sizes();
  CHECK_ARGUMENT(op, std::ssize(axis_sizes) == coordinates_, "axis_sizes must have ", coordinates_,
                 " values, but got ", axis_sizes);
  CHECK_ARGUMENT(op, axis <= updates.dim() - std::ssize(picked_shape_) - inner_dims, name,
                 " of shape ", shape, " has too few axes for axis ", axis, " and indices of shape ",
                 indices.sym_sizes());
  // The axes that the indices have too are taken from them, so that a mismatch names the updates.
  Sizes params(indices.sym_sizes().slice(0, batch_dims));
  params.append(shape.begin() + batch_dims, shape.begin() + axis);
  params.append(axis_sizes.begin(), axis_sizes.end());
  params.append(indices.sym_sizes().end() - inner_dims, indices.sym_sizes().end());
  params.append(shape.begin() + picked_axes().end + inner_dims, shape.end());
  const Sizes expected = result_shape(params);
  CHECK_ARGUMENT(op, has_shape(updates, expected), name, " must have shape ",
                 c10::SymIntArrayRef(expected), ", but has ", shape, ": from axis ", axis,
                 " it needs the axes of indices, whose shape is ", indices.sym_sizes());
  return params;
}

void Indexing::check_allows_sparse_grad() const {
  CHECK_ARGUMENT(op, axis == 0 && !tuples && inner_dims == 0,
                 "sparse_grad needs axis 0 and batch_dims 0, but got axis ", axis,
                 " and batch_dims ", batch_dims);
}

Indexing Indexing::without_expanded_axes() const {
  Indexing plain = *this;
  const auto drops = [&](int64_t dim) {
    const SymInt size = plain.indices.sym_size(dim);
    if (size != 1 && (size == 0 || plain.indices.sym_stride(dim) != 0)) return false;
    plain.indices = plain.indices.select(dim, 0);
    return true;
  };
  if (!indices.is_contiguous()) {
    while (plain.inner_dims > 0 && drops(-1)) --plain.inner_dims;
    while (plain.batch_dims > 0 && !offsets.defined() && drops(plain.batch_dims - 1))
      --plain.batch_dims;
  }
  return plain;
}

Indexing Indexing::for_kernels(c10::SymIntArrayRef params) const {
  Indexing plain = without_expanded_axes();
  const Tensor distinct = without_repeats(plain.indices, {0, plain.indices.dim()});
  if (distinct.numel() < plain.indices.numel()) {
    // What is still expanded has to be copied out, so it is first made as narrow as it can be.
    int64_t size = 0;
    for (const SymInt& each : axis_sizes(params)) size = greatest(size, each.expect_int());
    const auto dtype = size <= INT16_MAX ? at::kShort : size <= INT32_MAX ? at::kInt : at::kLong;
    plain.indices =
        distinct.to(at::kLong).clamp(-size - 1, size).to(dtype).expand_as(plain.indices);
  }
  plain.indices = densify(plain.indices.resolve_neg().to(index_dtype(plain.indices.scalar_type())));
  if (offsets.defined()) plain.offsets = densify(offsets.to(at::kLong));
  return plain;
}

bool Indexing::can_read(const Tensor& params) const {
  const int64_t inner = axis + coordinates_, slice = inner + inner_dims;
  const auto merge = [&](int64_t first, int64_t last) {
    return last - first <= 1 || merged_axes(params, first, last).rank <= 1;
  };
  return params.dim() <= StridedAxes::kMaxRank && merge(inner, slice) &&
         (!has_bags || (merge(0, batch_dims) && has_contiguous_slices(params)));
}

Indexing Indexing::with_inner_coordinates() const {
  std::vector<Tensor> coordinates{indices.to(at::kLong)};
  for (int64_t dim = -inner_dims; dim < 0; ++dim) {
    at::DimVector shape(-dim, 1);
    shape[0] = indices.size(dim);
    coordinates.push_back(
        at::arange(shape[0], coordinates[0].options()).view(shape).expand_as(indices));
  }
  IndexingOptions options = *this;
  options.inner_dims = 0;
  options.tuples = true;
  return {op, at::stack(coordinates, -1), options};
}

bool Indexing::has_contiguous_slices(const Tensor& params) const {
  int64_t span = 1;
  for (int64_t dim = params.dim() - 1; dim >= axis + coordinates_ + inner_dims; --dim) {
    if (params.size(dim) != 1 && params.stride(dim) != span) return false;
    span *= params.size(dim);
  }
  return true;
}

GatherGeometry Indexing::geometry(const Tensor& params) const {
  const int64_t inner = axis + coordinates_, slice = inner + inner_dims;
  const StridedAxes columns = merged_axes(params, inner, slice);
  const auto lookups = indices.sizes().slice(batch_dims, indices.dim() - batch_dims - tuples);
  GatherGeometry result{
      .batch = merged_axes(params, 0, batch_dims),
      .outer = merged_axes(params, batch_dims, axis),
      .index = {.type = element_of(indices),
                .wrap_negative = wrap_negative,
                .clamp = clamp,
                .columns = columns.count(),
                .column_stride = columns.strides[0]},
      .slice = merged_axes(params, slice, params.dim()),
      .lookups = c10::multiply_integers(lookups),
      .indices_are_distinct = distinct,
  };
  if (has_bags) result.bags = c10::multiply_integers(picked_shape_).expect_int();
  StridedAxes& indexed = result.index.axes;
  for (; indexed.rank < coordinates_; ++indexed.rank) {
    indexed.sizes[indexed.rank] = params.size(axis + indexed.rank);
    indexed.strides[indexed.rank] = params.stride(axis + indexed.rank);
  }
  return result;
}

const int64_t* Indexing::offsets_data() const {
  return offsets.defined() ? offsets.const_data_ptr<int64_t>() : nullptr;
}

void check_axis_sizes(std::string_view op, c10::SymIntArrayRef axis_sizes) {
  CHECK_ARGUMENT(op, axis_sizes.size() <= StridedAxes::kMaxRank, "an index may have at most ",
                 StridedAxes::kMaxRank, " coordinates, but has ", axis_sizes.size());
  for (const SymInt& size : axis_sizes) {
    CHECK_ARGUMENT(op, size.sym_ge(0), "axis_sizes must not be negative, but got ", axis_sizes);
  }
}

IndexRule valid_range(const Tensor& indices, c10::SymIntArrayRef axis_sizes, bool wrap_negative) {
  IndexRule rule{.type = element_of(index_dtype(indices.scalar_type())),
                 .wrap_negative = wrap_negative};
  for (const SymInt& size : axis_sizes) rule.axes.sizes[rule.axes.rank++] = size.expect_int();
  return rule;
}

Description describe_params(Arguments& arguments) {
  return {{"axis_sizes", Indexing(arguments).axis_sizes(arguments.data().sym_sizes())}};
}

Tensor without_repeats(Tensor tensor, Range axes) {
  for (int64_t axis = axes.begin; axis < axes.end; ++axis) {
    // A size that depends on data is taken to be an ordinary one.
    if (TORCH_GUARD_OR_FALSE(tensor.sym_stride(axis).sym_eq(0)) &&
        !TORCH_GUARD_OR_FALSE(tensor.sym_size(axis).sym_le(1))) {
      Sizes sizes(tensor.sym_sizes());
      sizes[axis] = 1;
      tensor = tensor.as_strided_symint(sizes, tensor.sym_strides());
    }
  }
  return tensor;
}

}  // namespace torch_ops
