// The operators that raise on a bad index or offset. Each returns a copy for the next operator to
// read, which keeps compilers from dropping or reordering it. On a GPU, those that *assert* stop
// in their kernel instead. They are operators of their own, since only they suit a CUDA graph.
#include <ATen/ops/constant_pad_nd.h>

#include "ops/dtypes.h"
#include "ops/index/indexing.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

// As in "[1, 2] = 7", for an element of a dense tensor.
std::string describe_element(const Tensor& tensor, int64_t flat_position) {
  at::DimVector position(tensor.dim());
  for (int64_t axis = tensor.dim() - 1, rest = flat_position; axis >= 0; --axis) {
    position[axis] = rest % tensor.size(axis);
    rest /= tensor.size(axis);
  }
  return c10::str(position.empty() ? "" : c10::str(c10::IntArrayRef(position)), " = ",
                  tensor.view(-1)[flat_position].item<int64_t>());
}

[[noreturn]] void raise_bad_index(std::string_view op, std::string_view name, const Tensor& indices,
                                  int64_t flat_position, const IndexRule& rule) {
  const auto value = indices.view(-1)[flat_position].item<int64_t>();
  const int64_t size = rule.axes.sizes[flat_position % rule.axes.rank];
  const bool would_wrap = value < 0 && value >= -size &&
                          (op.starts_with("gather") || op.starts_with("scatter") || op == "group");
  C10_THROW_ERROR(IndexError,
                  c10::str(op, ": ", name, describe_element(indices, flat_position),
                           " is out of range [", rule.wrap_negative ? -size : 0, ", ", size, ")",
                           would_wrap ? "; pass wrap_negative=True to count from the end" : ""));
}

// With `keeps_repeats`, indices that were expanded stay so.
template <bool kAsserts>
Results checked_indices(Arguments& arguments) {
  const Tensor& given = arguments.data();
  const Sizes axis_sizes = arguments.sizes("axis_sizes");
  const bool wrap_negative = arguments.flag("wrap_negative");
  const std::string_view op = arguments["caller"].toStringView();
  const std::string_view name = arguments["name"].toStringView();
  const auto coordinates = std::ssize(axis_sizes);
  check_axis_sizes(op, axis_sizes);
  CHECK_ARGUMENT(op, coordinates == 1 || (given.dim() > 0 && given.sym_size(-1) == coordinates),
                 "indices of shape ", given.sym_sizes(), " do not hold tuples of ", coordinates);

  const int64_t lookup_dims = given.dim() - (coordinates == 1 ? 0 : 1);
  const Tensor distinct =
      without_repeats(given, {0, arguments.flag("keeps_repeats") ? lookup_dims : 0});
  const Tensor copy = allocate(given, distinct.sym_sizes(), index_dtype(given.scalar_type()));
  if (needs_kernel(copy)) {
    const IndexRule rule = valid_range(given, axis_sizes, wrap_negative);
    const Tensor indices = densify(distinct.to(copy.scalar_type()));
    const int64_t bad =
        kernels_for(indices).check_indices(rule, indices.numel(), indices.const_data_ptr(),
                                           copy.mutable_data_ptr(), kAsserts ? op : "");
    if (bad >= 0) raise_bad_index(op, name, indices, bad, rule);
  }
  return {distinct.is_same(given) ? copy : copy.expand_symint(given.sym_sizes())};
}

[[noreturn]] void raise_bad_offset(std::string_view op, const Tensor& offsets,
                                   int64_t flat_position, const OffsetRule& rule) {
  const auto at = [&](int64_t position) { return offsets.view(-1)[position].item<int64_t>(); };
  std::string demand = c10::str("end at the number of indices, which is ", rule.lookups);
  if (flat_position % rule.length == 0) {
    if (at(flat_position) != 0) demand = "start at 0";
  } else if (at(flat_position) < at(flat_position - 1)) {
    demand = c10::str("not decrease from ", at(flat_position - 1));
  }
  C10_THROW_ERROR(IndexError, c10::str(op, ": offsets must ", demand, ", but offsets",
                                       describe_element(offsets, flat_position)));
}

template <bool kAsserts>
Results checked_offsets(Arguments& arguments) {
  const Tensor& given = arguments.data();
  const SymInt count = arguments["count"].toSymInt();
  const std::string_view op = arguments["caller"].toStringView();
  CHECK_ARGUMENT(op, given.dim() > 0, "offsets must have rank 1 or more, but is a scalar");

  const Tensor copy = allocate(given, given.sym_sizes(), at::kLong);
  if (!needs_kernel(copy)) return {copy};
  const OffsetRule rule{.length = copy.size(-1), .lookups = count.expect_int()};
  const int64_t bad = kernels_for(copy).check_offsets(rule, copy.numel() / rule.length,
                                                      copy.copy_(given).const_data_ptr<int64_t>(),
                                                      kAsserts ? op : "");
  if (bad >= 0) raise_bad_offset(op, copy, bad, rule);
  return {copy};
}

void check_pointers(std::string_view op, const Tensor& pointers, const OffsetRule& rule,
                    bool asserts) {
  const int64_t bad = kernels_for(pointers).check_offsets(
      rule, pointers.numel() / rule.length, pointers.const_data_ptr<int64_t>(), asserts ? op : "");
  if (bad < 0) return;
  const auto at = [&](int64_t place) { return pointers.view(-1)[place].item<int64_t>(); };
  const bool is_first = bad % rule.length == 0;
  const int64_t before = is_first ? 0 : at(bad - 1);
  const std::string demand = at(bad) >= before
                                 ? c10::str("not exceed the number of rows, ", rule.lookups)
                             : is_first ? "not be negative"
                                        : c10::str("not decrease from ", before);
  C10_THROW_ERROR(IndexError, c10::str(op, ": indptr must ", demand, ", but indptr",
                                       describe_element(pointers, bad)));
}

// The segment that each row is in. That of a row in none is out of range.
Results checked_segments(Arguments& arguments) {
  const Tensor& given = arguments.data();
  const SymInt rows = arguments["rows"].toSymInt();
  const std::string_view op = arguments["caller"].toStringView();
  const bool asserts = arguments.flag("asserts");
  CHECK_ARGUMENT(op, given.dim() > 0, "indptr must have rank 1 or more, but is a scalar");
  CHECK_ARGUMENT(op, rows.sym_ge(0), "rows must not be negative, but got ", rows);
  Sizes shape(given.sym_sizes());
  shape.back() = rows;

  const Tensor numbers = allocate(given, shape, at::kLong);
  if (!needs_kernel(given)) return {needs_kernel(numbers) ? numbers.fill_(-1) : numbers};
  const Tensor pointers = densify(given.to(at::kLong));
  const OffsetRule rule{
      .length = pointers.size(-1), .lookups = rows.expect_int(), .may_omit_ends = true};
  check_pointers(op, pointers, rule, asserts);
  if (needs_kernel(numbers)) {
    kernels_for(numbers).number_bags(rule, pointers.numel() / rule.length,
                                     pointers.const_data_ptr<int64_t>(),
                                     numbers.mutable_data_ptr<int64_t>());
  }
  return {numbers};
}

}  // namespace

Records index_check_records() {
  const std::string indices =
      "_indices(Tensor indices, SymInt[] axis_sizes, bool wrap_negative, str caller, "
      "bool keeps_repeats=False, str name=\"indices\") -> Tensor";
  const std::string offsets = "_offsets(Tensor offsets, SymInt count, str caller) -> Tensor";
  const auto record = [](std::string schema, Implementation run, Split split, bool waits) {
    return Record{.schema = std::move(schema),
                  .run = run,
                  .dtypes = kIndexDtypes,
                  .split = split,
                  .derivative = NotDifferentiable{},
                  .waits_for_device = waits};
  };
  return {
      record("_checked" + indices, checked_indices<false>, Split::lookups, /*waits=*/true),
      record("_checked" + offsets, checked_offsets<false>, Split::lists, /*waits=*/true),
      record("_checked_segments(Tensor indptr, SymInt rows, str caller, bool asserts) -> Tensor",
             checked_segments, Split::lists, /*waits=*/true),
      record("_asserted" + indices, checked_indices<true>, Split::lookups, /*waits=*/false),
      record("_asserted" + offsets, checked_offsets<true>, Split::lists, /*waits=*/false),
  };
}

}  // namespace torch_ops
