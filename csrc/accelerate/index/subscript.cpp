#include "accelerate/index/subscript.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/stack.h>

#include <numeric>

namespace torch_ops {

bool has_falling_strides(const Tensor& tensor) {
  std::pair<int64_t, int64_t> outer{INT64_MAX, 0};
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    const std::pair inner{tensor.stride(axis), tensor.size(axis)};
    if (inner > outer) return false;
    if (inner.first != 0) outer = inner;
  }
  return true;
}

Subscript::Subscript(const Tensor& input, const IndexList& list)
    : input_(input), length_(std::ssize(list)) {
  for (int64_t axis = 0; axis < length_; ++axis) {
    Tensor index = list.get(axis).value_or(Tensor());
    if (!index.defined()) continue;
    axes_.push_back(axis);
    indices_.push_back(std::move(index));
  }
}

std::string Subscript::description() const {
  std::vector<std::string> parts(length_, ":");
  for (size_t i = 0; i < axes_.size(); ++i)
    parts[axes_[i]] = is_mask() ? shape_name(indices_[i]) + " mask" : describe_indices(indices_[i]);
  return c10::Join(", ", parts);
}

bool Subscript::names_fewer(int64_t count) const {
  return is_plain(input_) && std::ranges::all_of(indices_, is_plain) && length_ <= input_.dim() &&
         named() < static_cast<double>(count);
}

double Subscript::tuple_count() const {
  at::DimVector reversed_shape;
  for (const Tensor& index : indices_) {
    reversed_shape.resize(greatest(std::ssize(reversed_shape), index.dim()), 1);
    for (int64_t axis = 0; axis < index.dim(); ++axis)
      reversed_shape[axis] = greatest(reversed_shape[axis], index.size(-1 - axis));
  }
  return std::accumulate(reversed_shape.begin(), reversed_shape.end(), 1.0,
                         std::multiplies<double>());
}

double Subscript::named() const {
  auto count = static_cast<double>(input_.numel());
  if (is_mask()) return count;
  for (const int64_t axis : axes_) count /= static_cast<double>(input_.size(axis));
  return count * tuple_count();
}

Objection Subscript::difference() const {
  if (indices_.empty() || length_ + (is_mask() ? coordinates() - 1 : 0) > input_.dim() ||
      is_empty(input_)) {
    return objections::kArguments;
  }
  for (const Tensor& index : indices_) {
    if (index.device() != input_.device()) return objections::kNotPlain;
    // To count a mask's positions would wait for a GPU.
    if (!is_stock_index(index) && !(is_mask() && index.is_cpu())) return objections::kDtype;
    if (is_empty(index)) return objections::kArguments;
  }
  if (!find_element(input_.scalar_type())) return objections::kDtype;
  if (indices_.size() > 1 &&
      tuple_count() * static_cast<double>(indices_.size() * sizeof(int64_t)) > kMostCopiedBytes)
    return objections::kStrides;
  const bool fits =
      !is_mask() ||
      (coordinates() > 0 && indices_[0].sizes() == input_.sizes().slice(axes_[0], coordinates()));
  return fits ? nullptr : objections::kArguments;
}

bool Subscript::is_row_major() const {
  return has_falling_strides(input_) &&
         (is_mask() || std::ranges::all_of(indices_, has_falling_strides));
}

int64_t Subscript::slice() const {
  if (indices_.empty()) return 1;
  const int64_t first = axes_.back() + (is_mask() ? coordinates() : 1);
  return c10::multiply_integers(input_.sizes().slice(least(first, input_.dim())));
}

Tensor Subscript::table() const {
  if (is_adjacent()) return input_;
  at::DimVector first(axes_.size());
  std::iota(first.begin(), first.end(), 0);
  return input_.movedim(axes_, first);
}

Indexing Subscript::indexing() const {
  const bool tuples = is_mask() || indices_.size() > 1;
  const Tensor indices = is_mask() ? indices_[0].nonzero()
                         : tuples  ? at::stack(at::expand_outplace(indices_), -1)
                                   : indices_[0];
  CHECK_ARGUMENT("index", indices.numel() > 0, "the mask is all false");
  return {"index",
          indices,
          {.axis = is_adjacent() ? axes_[0] : 0, .tuples = tuples, .wrap_negative = true}};
}

}  // namespace torch_ops
