// The options that the public gathers and scatters share.
#pragma once

#include "api/spelling.h"
#include "ops/dtypes.h"
#include "ops/index/indexing.h"

namespace torch_ops {

inline constexpr char kRuleSchema[] = "str out_of_range=\"error\", bool wrap_negative=False";

inline void check_size(std::string_view op, const SymInt& size) {
  CHECK_ARGUMENT(op, size.sym_ge(0), "size must not be negative, but got ", size);
}

// What happens to an index that is out of range.
class RangeRule {
 public:
  explicit RangeRule(Arguments& arguments)
      : op_(arguments.op()),
        out_of_range_(static_cast<OutOfRange>(arguments.option("out_of_range", kOutOfRangeNames))),
        wrap_negative_(arguments.flag("wrap_negative")) {}

  RangeRule(std::string_view op, OutOfRange out_of_range) : op_(op), out_of_range_(out_of_range) {}

  bool checks() const { return out_of_range_ == OutOfRange::error || asserts(); }
  bool asserts() const { return out_of_range_ == OutOfRange::assertion; }
  bool skips() const { return out_of_range_ == OutOfRange::zero; }

  Indexing indexing(const Tensor& indices, IndexingOptions options) const {
    options.clamp = out_of_range_ == OutOfRange::clamp;
    options.wrap_negative = wrap_negative_;
    return {op_, indices, std::move(options)};
  }

  // After the checks that the rule asks for. Bad offsets are refused under every rule.
  Indexing checked(const Indexing& indexing, const Tensor& data,
                   c10::SymIntArrayRef axis_sizes) const {
    return (checks() ? indexing.checked(data, axis_sizes, asserts()) : indexing)
        .with_checked_offsets(data, /*asserts=*/out_of_range_ != OutOfRange::error);
  }

  // The same for updates that go by `name`. Bad shapes are refused before bad indices.
  Indexing checked_for_scatter(const Indexing& indexing, std::string_view name,
                               const Tensor& updates, c10::SymIntArrayRef sizes) const {
    for (const SymInt& size : sizes) check_size(op_, size);
    indexing.params_shape(name, updates, sizes);
    return checked(indexing, updates, sizes);
  }

 private:
  std::string_view op_;
  OutOfRange out_of_range_;
  bool wrap_negative_ = false;
};

inline Named reduce_argument(Reduce reduce) {
  return {"reduce", spelled(reduce)};
}

inline bool is_extreme(Reduce reduce) {
  return reduce == Reduce::max || reduce == Reduce::min;
}

inline Statistic statistic_of(Reduce reduce) {
  if (reduce == Reduce::sum) return Statistic::sum;
  if (reduce == Reduce::mean) return Statistic::mean;
  return reduce == Reduce::max ? Statistic::max : Statistic::min;
}

// Refuses one that is not among `choices`, or that does not take the dtype: by default, the data's.
inline Reduce read_reduce(Arguments& arguments, std::initializer_list<Reduce> choices,
                          std::optional<at::ScalarType> given = {}) {
  constexpr Dtypes kDtypes[] = {kSumDtypes,         kFloats, kOrderedDtypes, kOrderedDtypes,
                                kUnquantizedDtypes, kFloats};
  c10::SmallVector<std::string_view, std::size(kReduceNames)> names;
  for (const Reduce choice : choices) names.push_back(spelled(choice));
  const size_t chosen = arguments.option("reduce", names);
  const Reduce reduce = std::data(choices)[chosen];
  const Dtypes& dtypes = kDtypes[static_cast<int>(reduce)];
  const at::ScalarType dtype = given.value_or(arguments.data().scalar_type());
  TORCH_CHECK_TYPE(dtypes.holds(dtype), arguments.op(), ": with reduce=\"", names[chosen], "\" ",
                   dtypes.rule, ", but is ", name_of(dtype));
  return reduce;
}

// For an operator that returns its winners.
inline Reduce read_selection(Arguments& arguments, at::ScalarType dtype) {
  const auto reduce = static_cast<Reduce>(arguments.option("reduce", kReduceNames));
  CHECK_ARGUMENT(arguments.op(), is_extreme(reduce),
                 "return_indices needs reduce=\"max\" or \"min\", but got \"", spelled(reduce),
                 "\"");
  return read_reduce(arguments, {reduce}, dtype);
}

// `axis` and `batch_dims`, as gather takes them. `name` is the tensor that has the indexed axis,
// and rank(batch_dims) is its rank.
template <class Rank>
IndexingOptions read_axes(Arguments& arguments, std::string_view name, const Rank& rank_for) {
  const std::string_view op = arguments.op();
  const Tensor& indices = arguments.tensor("indices");
  const auto optional_axis = arguments["axis"].toOptional<int64_t>();
  int64_t batch_dims = arguments.integer("batch_dims");
  const int64_t axis = optional_axis.value_or(batch_dims);
  CHECK_ARGUMENT(op, batch_dims >= -indices.dim() && batch_dims <= indices.dim(), "batch_dims ",
                 batch_dims, " is out of range for indices of shape ", indices.sym_sizes());
  if (batch_dims < 0) batch_dims += indices.dim();
  const int64_t rank = rank_for(batch_dims);
  CHECK_ARGUMENT(op, axis >= -rank && axis < rank, "axis ", axis,
                 optional_axis ? "" : " (which defaults to batch_dims)", " is out of range for ",
                 name, " of shape ", arguments.data().sym_sizes());
  return {.axis = axis < 0 ? axis + rank : axis, .batch_dims = batch_dims};
}

inline IndexingOptions read_gather_axes(Arguments& arguments) {
  const int64_t rank = arguments.data().dim();
  CHECK_ARGUMENT(arguments.op(), rank >= 1, "params must have rank 1 or more, but is a scalar");
  return read_axes(arguments, "params", [=](int64_t) { return rank; });
}

// For indices that have every axis of the data, whose name is `name`. A scalar has an axis 0.
inline IndexingOptions read_element_axis(Arguments& arguments, std::string_view name) {
  const int64_t rank = greatest(arguments.data().dim(), 1);
  int64_t axis = arguments.integer("axis");
  CHECK_ARGUMENT(arguments.op(), axis >= -rank && axis < rank, "axis ", axis,
                 " is out of range for ", name, " of shape ", arguments.data().sym_sizes());
  if (axis < 0) axis += rank;
  return {.axis = axis, .batch_dims = axis, .inner_dims = rank - 1 - axis};
}

}  // namespace torch_ops
