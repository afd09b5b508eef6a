// segment_reduce and its backward pass. A segment is a bag whose indices count up.
#include <ATen/ops/_segment_reduce_backward.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/segment_reduce.h>

#include <cfloat>

#include "accelerate/index/common.h"
#include "ops/index/moves.h"
#include "ops/layout.h"

namespace torch_ops {
namespace {

// The segments lie along the last axis of the lengths or the offsets. Those before it are a batch.
class Segments {
 public:
  Segments(const Tensor& data, const OptionalTensor& lengths, const OptionalTensor& offsets)
      : data_(data),
        has_offsets_(is_given(offsets)),
        has_both_(has_offsets_ && is_given(lengths)),
        given_((has_offsets_ ? offsets : lengths).value_or(Tensor())) {}

  Objection difference(int64_t given_axis) const {
    if (!given_.defined() || has_both_) return objections::kArguments;
    if (given_.device() != data_.device()) return objections::kNotPlain;
    if (!is_stock_index(given_) || !kFloats.holds(data_.scalar_type())) return objections::kDtype;
    const bool fits = has_axis(data_, given_axis) &&
                      c10::maybe_wrap_dim(given_axis, data_.dim()) == axis() &&
                      given_.sizes().slice(0, axis()) == data_.sizes().slice(0, axis()) &&
                      !is_empty(data_) && count() > 0;
    return fits ? nullptr : objections::kArguments;
  }

  // Stock's loop takes one element at a time, which is quick enough if a row has no more, or if
  // most segments are empty.
  Objection slowness(int64_t given_axis) const {
    if (difference(given_axis) != nullptr) return nullptr;
    const bool has_wide_rows = c10::multiply_integers(data_.sizes().slice(axis() + 1)) > 1;
    if (!has_wide_rows || rows() < count()) return objections::kSlower;
    // We number the rows.
    return unless_scratch_fits(c10::multiply_integers(data_.sizes().slice(0, axis() + 1)) *
                               int64_t{sizeof(int64_t)});
  }

  int64_t axis() const { return given_.dim() - 1; }
  int64_t count() const { return given_.size(-1) - (has_offsets_ ? 1 : 0); }
  int64_t rows() const { return data_.size(axis()); }

  at::DimVector result_shape() const {
    at::DimVector shape(data_.sizes());
    shape[axis()] = count();
    return shape;
  }

  // Offsets may leave out rows at either end. On a GPU, stock does not check them either.
  Tensor checked_offsets() const {
    Tensor offsets =
        has_offsets_ ? given_.to(at::kLong) : at::constant_pad_nd(given_.cumsum(-1), {1, 0});
    if (offsets.is_cuda()) return offsets;
    const Tensor ends = offsets.select(-1, -1);
    const bool are_valid = offsets.min().item<int64_t>() >= 0 &&
                           offsets.diff().min().item<int64_t>() >= 0 &&
                           (has_offsets_ ? ends.le(rows()) : ends.eq(rows())).all().item<bool>();
    CHECK_ARGUMENT("segment_reduce", are_valid, "the segments do not fit the data");
    return offsets;
  }

  // The segment that each row is in. That of a row in none is out of range.
  Tensor numbers(const Tensor& offsets) const {
    const Tensor ones = offsets.new_ones({}).expand_as(offsets);
    const Tensor starts =
        scatter(ones, offsets, rows(), {.batch_dims = axis(), .out_of_range = OutOfRange::zero});
    starts.select(-1, 0).sub_(1);
    return starts.cumsum_(-1);
  }

  // In a shape that broadcasts against the result.
  Tensor lengths(const Tensor& offsets) const {
    at::DimVector shape = result_shape();
    std::fill(shape.begin() + axis() + 1, shape.end(), 1);
    return offsets.diff().view(shape);
  }

 private:
  const Tensor& data_;
  bool has_offsets_, has_both_;
  Tensor given_;
};

struct SegmentReduceCall {
  const Tensor& input;
  std::string_view reduce;
  const OptionalTensor &lengths, &indices, &offsets;
  int64_t axis;
  bool unsafe;
  const std::optional<at::Scalar>& initial;

  std::string description() const { return c10::str("segment_reduce(", reduce, ")"); }
  bool is_tiny() const { return has_fewer_elements(input, 1 << 17); }
  Objection slowness(bool) const { return Segments(input, lengths, offsets).slowness(axis); }

  Objection difference(bool) const {
    const std::optional<Reduce> known = find_reduce(reduce);
    if (!known || indices || (initial && !initial->isFloatingPoint() && !initial->isIntegral(true)))
      return objections::kArguments;
    if (const Objection objection = Segments(input, lengths, offsets).difference(axis))
      return objection;
    return is_extreme(*known) || sums_as_stock_does(input) ? nullptr : objections::kDtype;
  }

  // To raise stock's error for bad lengths, we would have to wait for a GPU.
  Objection refusal() const {
    const double start = initial ? std::abs(initial->toDouble()) : 0;
    const bool may_overflow =
        std::isfinite(start) && start > (input.element_size() == 2 ? 65504 : FLT_MAX);
    if (may_overflow) return objections::kArguments;
    return input.is_cuda() && is_given(lengths) && !unsafe ? objections::kArguments : nullptr;
  }

  Tensor run() const {
    const Segments segments(input, lengths, offsets);
    const Tensor bounds = segments.checked_offsets();
    const Tensor rows = at::arange(segments.rows(), bounds.options())
                            .expand(input.sizes().slice(0, segments.axis() + 1));
    const Indexing bags("segment_reduce", rows,
                        {.axis = segments.axis(),
                         .batch_dims = segments.axis(),
                         .has_bags = true,
                         .offsets = bounds});
    Tensor result = allocate(input, bags.result_shape(input.sym_sizes()), input.scalar_type());
    const Tensor start = initial ? input.new_full({}, *initial) : Tensor();
    const Reduce known = find_reduce(reduce).value_or(Reduce::sum);
    reduce_bags_into({result}, bags.for_kernels(input.sym_sizes()), input,
                     is_extreme(known) ? statistic_of(known) : Statistic::sum);

    if (is_extreme(known)) {
      constexpr double kNone = std::numeric_limits<double>::infinity();
      result.masked_fill_(segments.lengths(bounds).eq(0), known == Reduce::max ? -kNone : kNone);
      if (!initial) return result;
      return known == Reduce::max ? result.clamp_min_(start) : result.clamp_max_(start);
    }
    if (initial) result.add_(start);
    // The mean of nothing is NaN, or else `initial`.
    return known == Reduce::sum ? result
                                : result.div_(segments.lengths(bounds).clamp_min_(initial ? 1 : 0));
  }
};

// Of tied maxima, stock shares only the positive gradients. That is left to it.
struct SegmentGradientCall {
  const Tensor &input, &output, &data;
  std::string_view reduce;
  const OptionalTensor &lengths, &offsets;
  int64_t axis;
  const std::optional<at::Scalar>& initial;

  std::string description() const { return c10::str("segment_reduce_backward(", reduce, ")"); }
  bool is_tiny() const { return has_fewer_elements(data, 1 << 17); }
  Objection slowness(bool) const { return Segments(data, lengths, offsets).slowness(axis); }

  Objection difference(bool) const {
    if (reduce != "sum" && reduce != "mean") return objections::kArguments;
    const Segments segments(data, lengths, offsets);
    if (const Objection objection = segments.difference(axis)) return objection;
    if (input.dtype() != data.dtype()) return objections::kDtype;
    return input.device() == data.device() && input.sizes() == segments.result_shape()
               ? nullptr
               : objections::kArguments;
  }

  Tensor run() const {
    const Segments segments(data, lengths, offsets);
    const Tensor bounds = segments.checked_offsets();
    const Tensor shares =
        reduce == "mean" ? divided(input, segments.lengths(bounds)).to(input.dtype()) : input;
    return gather(shares, segments.numbers(bounds),
                  {.batch_dims = segments.axis(), .out_of_range = OutOfRange::zero});
  }
};

}  // namespace

StandInRecords segment_stand_ins() {
  return {
      dispatcher_stand_in<at::_ops::segment_reduce, SegmentReduceCall,
                          Takes::kernel_and_backward_pass>(),
      dispatcher_stand_in<at::_ops::_segment_reduce_backward, SegmentGradientCall>(),
  };
}

}  // namespace torch_ops
