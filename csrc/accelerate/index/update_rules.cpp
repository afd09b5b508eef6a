#include "accelerate/index/update_rules.h"

#include <ATen/EmptyTensor.h>

#include "ops/index/moves.h"

namespace torch_ops {
namespace {

// From a tensor's first byte to beyond its last.
std::pair<const std::byte*, const std::byte*> extent_of(const Tensor& tensor) {
  const auto* const first = static_cast<const std::byte*>(tensor.const_data_ptr());
  return {first, first + at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                          tensor.element_size())};
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto [a_begin, a_end] = extent_of(a);
  const auto [b_begin, b_end] = extent_of(b);
  return std::less()(a_begin, b_end) && std::less()(b_begin, a_end);
}

// The elements that we would copy, where stock reads any strides in place.
int64_t copied_elements(const Update& update, const Tensor& destination, const Tensor& source,
                        int64_t count) {
  if (source.is_contiguous() && source.numel() >= count) return 0;
  if (update.reduce != Reduce::sum && update.reduce != Reduce::mean) return count;
  if (source.numel() >= count && has_rows_with_gaps(source)) return 0;
  // A second table takes what repeats only once.
  return count < destination.numel() ? count : without_repeats(source, {0, source.dim()}).numel();
}

}  // namespace

Objection update_difference(const Update& update, const Tensor& destination, const Tensor& source,
                            int64_t count) {
  if (is_empty(destination) || is_empty(source)) return objections::kArguments;
  if (source.device() != destination.device()) return objections::kNotPlain;
  const bool is_float = kFloats.holds(source.scalar_type());
  const bool has_dtype =
      update.reduce == Reduce::last || (is_extreme(update.reduce) && is_float) ||
      (sums_as_stock_does(source) && (is_float || update.reduce != Reduce::mean));
  if (!has_dtype || source.dtype() != destination.dtype()) return objections::kDtype;
  const at::Scalar& alpha = update.alpha;
  const bool is_usual =
      alpha.isIntegral(/*includeBool=*/false) || (is_float && alpha.isFloatingPoint());
  if (!is_usual || !(std::abs(alpha.toDouble()) <= INT32_MAX)) return objections::kArguments;
  if (copied_elements(update, destination, source, count) * source.element_size() >
      kMostCopiedBytes)
    return objections::kStrides;
  return update.is_direct(destination) || repays_a_table(destination.numel(), count)
             ? nullptr
             : objections::kSlower;
}

// On a GPU we write back the rows that no index names, which would undo another stream's changes to
// them. So we take only the sums of a backward pass, whose destinations are its own.
Objection gpu_sum_slowness(int64_t count) {
  if (!is_in_marked_node()) return objections::kSlower;
  return unless_at_least(static_cast<double>(count), 1 << 21);
}

Objection scratch_objection(const Update& update, const Tensor& destination, const Tensor& source,
                            int64_t count, int64_t slice) {
  constexpr int64_t kBytesPerBin = 24;  // to count and to number the bins
  const bool is_direct = update.is_direct(destination);
  if (is_direct && update.alpha.equal(1) &&
      without_repeats(source, {0, source.dim()}).numel() >= count)
    return nullptr;
  const int64_t elements = is_direct ? least(count, destination.numel()) : destination.numel();
  return unless_scratch_fits(elements * destination.element_size() +
                             elements / slice * kBytesPerBin);
}

Objection in_place_difference(const Tensor& destination, c10::ArrayRef<Tensor> others) {
  if (!destination.is_contiguous()) return objections::kStrides;
  const auto overlaps = [&](const Tensor& other) { return may_overlap(destination, other); };
  return std::ranges::any_of(others, overlaps) ? objections::kArguments : nullptr;
}

Update::Write check_and_prepare(const Update& update, const Tensor& destination,
                                const Indexing& indexing, const Tensor& source) {
  check_shape(indexing.op, "source", source, indexing.result_shape(destination.sym_sizes()));
  return update.prepare(
      destination, asserted(indexing.without_expanded_axes(), destination.sym_sizes()), source);
}

}  // namespace torch_ops
