// x[i] = y, and index_put in both its forms.
#include <ATen/ops/_index_put_impl.h>
#include <ATen/ops/index_put.h>

#include "accelerate/index/subscript.h"
#include "accelerate/index/update_rules.h"

namespace torch_ops {
namespace {

struct IndexPutCall {
  const Tensor& input;
  const IndexList& indices;
  const Tensor& values;
  bool accumulate, unsafe;

  std::string description() const {
    return c10::str("index_put_(", Subscript(input, indices).description(),
                    accumulate ? ", accumulate)" : ")");
  }

  bool is_tiny() const { return Subscript(input, indices).names_fewer(1 << 14); }

  // Stock takes one element at a time, and adds with atomics.
  Objection slowness(bool) const {
    const Subscript subscript(input, indices);
    if (subscript.difference() != nullptr) return nullptr;
    const bool is_crowded = subscript.named() >= 2 * static_cast<double>(input.numel());
    const bool pays =
        subscript.slice() >= 16 ||
        (accumulate && is_crowded && (subscript.slice() > 1 || subscript.tensors().size() == 1));
    if (!pays) return objections::kSlower;
    return scratch_objection(update(), subscript.table(), values, count_of(subscript),
                             subscript.slice());
  }

  Objection gpu_slowness(bool) const {
    const Subscript subscript(input, indices);
    // Stock sums wide rows at the speed of memory, and needs no second table.
    if (!accumulate || subscript.difference() != nullptr || subscript.slice() > 16)
      return objections::kSlower;
    return gpu_sum_slowness(values.numel());
  }

  Objection difference(bool) const {
    const Subscript subscript(input, indices);
    if (const Objection objection = subscript.difference()) return objection;
    const int64_t count = count_of(subscript);
    if (!accumulate) {
      if (distinct_values() < count)
        return objections::kSlower;  // we would copy out what is broadcast
      // Of equal indices, stock keeps the last in memory.
      if (!subscript.is_row_major() || !has_falling_strides(values)) return objections::kStrides;
    }
    const Tensor table = subscript.table();
    if (const Objection objection = update_difference(update(), table, values, count))
      return objection;
    c10::SmallVector<Tensor, 3> others(subscript.tensors().begin(), subscript.tensors().end());
    others.push_back(values);
    return in_place_difference(table, others);
  }

  int64_t distinct_values() const { return without_repeats(values, {0, values.dim()}).numel(); }

  // The elements to update. For a mask only the values can tell, short of counting.
  int64_t count_of(const Subscript& subscript) const {
    return subscript.is_mask() && distinct_values() > subscript.slice()
               ? values.numel()
               : static_cast<int64_t>(subscript.named());
  }

  Update update() const { return {accumulate ? Reduce::sum : Reduce::last}; }

  Update::Write check() const {
    const Subscript subscript(input, indices);
    const Indexing indexing = subscript.indexing();
    const Tensor table = subscript.table();
    return check_and_prepare(update(), table, indexing,
                             values.expand_symint(indexing.result_shape(table.sym_sizes())));
  }
};

}  // namespace

StandInRecords index_put_stand_ins() {
  return {
      dispatcher_stand_in<at::_ops::_index_put_impl_, IndexPutCall>(),
      backward_pass_stand_in<at::_ops::index_put>(),
      backward_pass_stand_in<at::_ops::index_put_>(),
  };
}

}  // namespace torch_ops
