// The shape step of the operators on edges, whose arithmetic is in core/edges.h. Each has tensors
// of three shapes, in the terms of index/indexing.h:
//
//   params    [batch][outer][sources][slice]
//   results   [batch][outer][targets][slice]    and so is their gradient
//   weights   [batch][outer][lookups][slice]    without the axes along which they are shared
//
// `sources` is [batch][lookups], and so is `targets`. Without those the lookups come in bags, as
// gather_reduce takes them.
#pragma once

#include "core/gates.h"
#include "ops/dtypes.h"
#include "ops/index/indexing.h"

namespace torch_ops {

// `axis_sizes` has the number of sources and, with `targets`, of those. `shared_axes` are counted
// as in params.
inline constexpr char kGraphSchema[] =
    "Tensor sources, Tensor? targets, Tensor? offsets, SymInt[] axis_sizes, int axis, "
    "int batch_dims, int[] shared_axes, bool clamp, bool wrap_negative, bool sparse_grad";

// What else multiplies a message. `counts` is [batch][targets], and divides.
inline constexpr char kFactorsSchema[] =
    "Tensor? counts=None, str gate=\"none\", Tensor? gate_params=None, Tensor? gate_weights=None, "
    "Tensor? gate_results=None";

inline constexpr std::string_view kGateNames[] = {"none", "winners", "ties", "softmax"};

enum class Shaped : uint8_t { as_params, as_results, as_weights };

inline IValue or_none(const Tensor& tensor) {
  return tensor.defined() ? IValue(tensor) : IValue();
}

struct Graph {
  // Reads those schemas, and checks every tensor against the data, which are `shaped` so.
  Graph(Arguments& arguments, Shaped shaped);

  // The axes that stand in the place of params' `axis`.
  Sizes own_shape(Shaped shaped) const;
  Sizes shape(Shaped shaped) const;
  bool is_shared(int64_t axis) const { return std::ranges::count(shared_axes, axis) > 0; }

  Indexing source;
  Tensor targets;
  Sizes axis_sizes, params_shape;
  at::DimVector shared_axes;
  bool sparse_grad;

  Tensor params, grad, weights;  // those that the operator has
  Tensor counts;
  Gate gate = Gate::none;
  Tensor gate_params, gate_weights, gate_results;
  at::ScalarType dtype;  // which they are all promoted to

 private:
  Tensor read(Arguments& arguments, std::string_view name, Shaped shaped, bool is_number = true);
  void read_factors(Arguments& arguments);
};

inline constexpr Dtypes kMessageDtypes{kOrderedDtypes.holds, kOrderedDtypes.rule};

}  // namespace torch_ops
