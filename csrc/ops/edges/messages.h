// What the public operators on edges share: from a user's arguments to the private operators'.
#pragma once

#include "ops/index/options.h"

namespace torch_ops {

// Which of tied messages a maximum gives its gradient to.
enum class Ties : uint8_t { first, shared };

class Messages {
 public:
  // Checks the shapes, and then the indices as `rule` asks. There may be no weights. Without a
  // `target`, the sources come in bags.
  Messages(const RangeRule& rule, Tensor params, const Tensor& weights, const Indexing& source,
           const std::optional<Indexing>& target = {}, const SymInt& size = 0,
           bool sparse_grad = false);

  // Those that are multiplied by rows of `others` at their targets, and have no weights.
  Messages(const RangeRule& rule, Tensor params, const Indexing& source, const Tensor& others,
           const Indexing& target);

  // The values, and the winners if it `returns_indices`.
  Results reduced(Reduce reduce, bool returns_indices, Ties ties = Ties::first) const;

  // With the rows of those others, along the last axis.
  Tensor dot(const Tensor& others) const;

 private:
  void align(const Tensor& weights);
  void check_ends(const RangeRule& rule, const Tensor& other);
  Results run(const OperatorHandle& op, const Tensor& data, Description given) const;
  Tensor counts() const;
  Tensor log_sum_exp() const;

  Tensor params_, weights_;
  Indexing source_;
  std::optional<Indexing> target_;
  Sizes axis_sizes_;
  at::DimVector shared_axes_;
  bool skips_, sparse_grad_;
};

// Of the data and `other`, which may be absent. Refuses one whose dtype no reduction takes.
at::ScalarType promoted_dtype(Arguments& arguments, const Tensor& other);

}  // namespace torch_ops
