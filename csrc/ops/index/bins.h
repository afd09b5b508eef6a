// The bins of a public scatter whose indices have been checked, and the private operators on them.
#pragma once

#include "ops/index/options.h"

namespace torch_ops {

class Bins {
 public:
  // Refuses updates that the indices do not fit, which go by `name`, and then checks the indices.
  Bins(const RangeRule& rule, const Indexing& indexing, std::string_view name,
       const Tensor& updates, c10::SymIntArrayRef sizes);

  // The values, and the winners if it `returns_indices`.
  Results reduced(const Tensor& updates, Reduce reduce, bool returns_indices = false) const;

  // Within each bin.
  Tensor softmax(const Tensor& values, bool takes_log) const;

 private:
  struct Shifted {
    Tensor shifts, values;  // a skipped value is -inf
  };

  Results extremes(const Tensor& updates, Reduce reduce, bool returns_indices) const;
  Tensor gathered(const Tensor& table) const;
  Shifted shifted(const Tensor& values) const;

  Indexing indexing_;
  Sizes sizes_;
  bool skips_;
};

}  // namespace torch_ops
