// The tensors in x[:, i, j], as an Indexing. Their shapes broadcast, and they make one tuple for
// each element of that shape. A mask alone stands for the positions where it is true.
#pragma once

#include "accelerate/index/common.h"

namespace torch_ops {

using IndexList = c10::List<OptionalTensor>;

// Stock takes axes in the order of their strides, or where those are equal of their sizes. This is
// whether that is row-major.
bool has_falling_strides(const Tensor& tensor);

class Subscript {
 public:
  Subscript(const Tensor& input, const IndexList& list);

  std::string description() const;

  bool names_fewer(int64_t count) const;

  // The rest is for plain tensors.

  Objection difference() const;

  // How many elements. A mask is taken to name them all.
  double named() const;

  // Whether the input and the indices all have falling strides.
  bool is_row_major() const;

  int64_t slice() const;  // the elements that follow one another for each tuple
  int64_t coordinates() const { return is_mask() ? indices_[0].dim() : std::ssize(indices_); }
  bool is_mask() const { return indices_.size() == 1 && indices_[0].scalar_type() == at::kBool; }

  c10::ArrayRef<Tensor> tensors() const { return indices_; }

  // The input, with the indexed axes first if others lie between them.
  Tensor table() const;
  Indexing indexing() const;

 private:
  double tuple_count() const;
  bool is_adjacent() const { return axes_.back() - axes_.front() < std::ssize(axes_); }

  const Tensor& input_;
  int64_t length_;  // of the list
  at::DimVector axes_;
  c10::SmallVector<Tensor, 2> indices_;
};

}  // namespace torch_ops
