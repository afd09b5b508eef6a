// The family's one shape step: checks how indices address params, and gives shapes and geometry.
//
//   params    [batch][outer][indexed axes][inner][slice]
//   indices   [batch]       [lookups]     [inner]         and then the coordinates, for tuples
//   result    [batch][outer][lookups]     [inner][slice]
//
// A scatter's updates are shaped as that result, and its result as params.
#pragma once

#include "core/gather_geometry.h"
#include "dispatch/record.h"

namespace torch_ops {

// The arguments of the private operators. Those of the first kind also take `inner_dims`.
inline constexpr char kIndexingSchema[] =
    "Tensor indices, int axis, int batch_dims, bool tuples, bool clamp, bool wrap_negative";
inline constexpr char kBagsSchema[] =
    "Tensor indices, Tensor? offsets, int axis, int batch_dims, bool clamp, bool wrap_negative";

struct IndexingOptions {
  int64_t axis = 0;
  int64_t batch_dims = 0;
  int64_t inner_dims = 0;
  bool tuples = false;  // whether the last axis of the indices holds coordinates, as in gather_nd
  bool clamp = false;
  bool wrap_negative = false;
  // With bags, the result lacks the lookups' last axis, or else has it cut up at the offsets.
  bool has_bags = false;
  Tensor offsets;                     // [batch][bags + 1]
  bool distinct = false;              // a promise that no two indices name one place
  std::string_view name = "indices";  // in errors
};

class Indexing : public IndexingOptions {
 public:
  Indexing(std::string_view op, Tensor indices, IndexingOptions options);

  // Reads the arguments of either schema.
  explicit Indexing(Arguments& arguments);

  // Those arguments.
  c10::SmallVector<Named, 9> arguments() const;

  // The same, after a check of the indices for a call on `data`, or of any offsets. One that
  // `asserts` does not wait for a GPU.
  Indexing checked(const Tensor& data, c10::SymIntArrayRef axis_sizes, bool asserts = false) const;
  Indexing with_checked_offsets(const Tensor& data, bool asserts) const;

  // The result's shape. Refuses params that the indices do not fit.
  Sizes result_shape(c10::SymIntArrayRef params) const;

  // The shape of the params with these indexed axes that gather to `updates`. Refuses a mismatch.
  Sizes params_shape(std::string_view name, const Tensor& updates,
                     c10::SymIntArrayRef axis_sizes) const;

  c10::SymIntArrayRef axis_sizes(c10::SymIntArrayRef params) const {
    return params.slice(axis, coordinates_);
  }

  // The result's axes that come from the lookups.
  Range picked_axes() const { return {axis, axis + std::ssize(picked_shape_)}; }
  const Sizes& picked_shape() const { return picked_shape_; }

  void check_allows_sparse_grad() const;

  // The rest is for real data.

  // The same. Batch and inner axes that the indices were expanded along become outer axes and axes
  // of the slice, where their place allows.
  Indexing without_expanded_axes() const;

  // That, with dense indices of a dtype that kernels read, and int64 offsets.
  Indexing for_kernels(c10::SymIntArrayRef params) const;

  // The same, with a tuple for each element that also names its place on the inner axes.
  Indexing with_inner_coordinates() const;

  // Whether the kernels can follow its strides.
  bool can_read(const Tensor& params) const;

  bool has_contiguous_slices(const Tensor& params) const;
  GatherGeometry geometry(const Tensor& params) const;
  const int64_t* offsets_data() const;

  std::string_view op;
  Tensor indices;

 private:
  void check_offsets() const;

  int64_t coordinates_ = 1;
  Sizes picked_shape_;
};

void check_axis_sizes(std::string_view op, c10::SymIntArrayRef axis_sizes);

// What Kernels::check_indices holds real indices to. The sizes have passed check_axis_sizes().
IndexRule valid_range(const Tensor& indices, c10::SymIntArrayRef axis_sizes, bool wrap_negative);

// What a gather's adjoint has to be told.
Description describe_params(Arguments& arguments);

// One element of each of these axes that `tensor` is broadcast along.
Tensor without_repeats(Tensor tensor, Range axes);

}  // namespace torch_ops
