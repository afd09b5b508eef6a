// Gather's one shape step: checks how indices address params, and gives shapes and geometry.
#pragma once

#include "core/gather_geometry.h"
#include "dispatch/arguments.h"

namespace torch_ops {

inline constexpr char kIndexingSchema[] =
    "Tensor indices, int axis, int batch_dims, bool tuples, bool clamp, bool wrap_negative";

struct IndexingOptions {
  int64_t axis = 0;
  int64_t batch_dims = 0;
  bool tuples = false;  // whether the last axis of the indices holds coordinates, as in gather_nd
  bool clamp = false;
  bool wrap_negative = false;
};

class Indexing : public IndexingOptions {
 public:
  Indexing(std::string_view op, const Tensor& indices, const IndexingOptions& options);

  // Reads the arguments of kIndexingSchema.
  explicit Indexing(Arguments& arguments);

  // Those arguments. The indices are first checked against `checked_sizes`, if there are any.
  c10::SmallVector<Named, 7> arguments(std::optional<c10::SymIntArrayRef> checked_sizes) const;

  // The result's shape. Refuses params that the indices do not fit.
  Sizes result_shape(c10::SymIntArrayRef params) const;

  // The shape of the params with these indexed axes that gather to `grad`. Refuses a mismatch.
  Sizes params_shape(const Tensor& grad, c10::SymIntArrayRef axis_sizes) const;

  c10::SymIntArrayRef axis_sizes(c10::SymIntArrayRef params) const {
    return params.slice(axis, coordinates_);
  }

  // The result's axes that come from the indices.
  Range picked_axes() const { return {axis, axis + std::ssize(lookups_shape_)}; }

  GatherGeometry geometry(const Tensor& params) const;
  void check_allows_sparse_grad() const;

  std::string_view op;
  const Tensor& indices;

 private:
  Element type_;
  int64_t coordinates_ = 1;
  c10::SymIntArrayRef lookups_shape_;  // the indices' axes between the batch and the coordinates
};

void check_axis_sizes(std::string_view op, c10::SymIntArrayRef axis_sizes);

// Raises IndexError for the element at `flat_position` of dense `indices`.
[[noreturn]] void raise_bad_index(std::string_view op, const Tensor& indices, int64_t flat_position,
                                  const IndexRule& rule);

// The geometry of dense complex params, seen as real numbers.
GatherGeometry with_two_parts_per_element(GatherGeometry geometry);

}  // namespace torch_ops
