// The softmax within each group of equal indices. It sorts the indices once, and then reduces the
// groups as bags: first to their maxima, and then to the sums of their exponentials.
#include <ATen/OpMathType.h>
#include <ATen/ops/exp.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/sub.h>

#include "ops/index/exponentials.h"
#include "ops/index/moves.h"
#include "ops/index/options.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

// A private operator's arguments. Its data are shaped as the values.
struct Softmax {
  Indexing indexing;
  Sizes axis_sizes, table_shape;  // a table has a slice for each group
  bool takes_log;
  bool skips;  // whether some index may point nowhere

  explicit Softmax(Arguments& arguments)
      : indexing(arguments),
        axis_sizes(arguments.sizes("axis_sizes")),
        table_shape(indexing.params_shape("values", arguments.data(), axis_sizes)),
        takes_log(arguments.flag("log")),
        skips(arguments.flag("skips")) {
    CHECK_ARGUMENT(
        indexing.op,
        !indexing.tuples && indexing.inner_dims == 0 && indexing.picked_axes().size() == 1,
        "indices must be a vector, but has shape ", indexing.indices.sym_sizes());
  }

  // What a value of -inf gets.
  double nothing() const { return takes_log ? -kInfinity : 0; }
};

// For real data, in the precision of sums.
Tensor softmax_of(const Softmax& softmax, const Tensor& values) {
  static const auto group = find_operator("_group");
  const Indexing& given = softmax.indexing;
  const Indexing bins = given.for_kernels(softmax.table_shape);
  // The CPU scatters single elements in less time than it would take to group them.
  std::optional<Indexing> bags;
  if (!values.is_cpu() || bins.geometry(values).slice.count() > 1) {
    const Results groups = call(group, given.indices,
                                {{"size", softmax.axis_sizes[0]},
                                 {"clamp", given.clamp},
                                 {"wrap_negative", given.wrap_negative}});
    bags = Indexing(given.op, groups[0],
                    {.axis = given.axis,
                     .batch_dims = given.batch_dims,
                     .has_bags = true,
                     .offsets = groups[1]});
  }
  const auto reduced = [&](const Tensor& terms, Statistic statistic) {
    const Results totals{allocate(terms, softmax.table_shape, terms.scalar_type())};
    if (bags) {
      reduce_bags_into(totals, *bags, terms, statistic);
    } else if (statistic == Statistic::sum) {
      sum_into(totals[0], bins, terms);
    } else {
      reduce_bins_into(totals, bins, terms, statistic);
    }
    return totals[0];
  };
  const auto spread = [&](const Tensor& table) {
    Tensor slices = allocate(table, values.sym_sizes(), table.scalar_type());
    gather_into(slices, bins, table, /*checks=*/false);
    return slices;
  };

  // A maximum of +inf spoils its group. One of -inf must not.
  Tensor result = spread(reduced(values, Statistic::max).nan_to_num_(NAN, NAN, 0));
  at::sub_out(result, values, result);
  if (softmax.skips) {
    const Tensor yes = at::ones({}, values.options().dtype(at::kBool));
    result.masked_fill_(spread(yes.expand_symint(softmax.table_shape)).logical_not_(), -kInfinity);
  }
  Tensor terms =
      softmax.takes_log ? allocate(result, result.sym_sizes(), result.scalar_type()) : result;
  // A group's largest term is 1, unless they are all 0.
  const Tensor sums = reduced(at::exp_out(terms, result), Statistic::sum).clamp_min_(1);
  return softmax.takes_log ? result.sub_(spread(sums.log_()))
                           : result.mul_(spread(sums.reciprocal_()));
}

Results run_private_softmax(Arguments& arguments) {
  const Softmax softmax(arguments);
  const Tensor& values = arguments.data();
  const at::ScalarType dtype = values.scalar_type();
  if (needs_kernel(values) && softmax.axis_sizes[0] != 0)
    return {softmax_of(softmax, values.to(at::toOpMathType(dtype))).to(dtype)};
  const Tensor result = allocate(values, values.sym_sizes(), dtype);
  return {needs_kernel(result) ? result.fill_(softmax.nothing()) : result};
}

// With the probabilities p, the Jacobian of the logarithms takes v to v - sum(p * v) in each group.
// That of the probabilities is p times that, and is its own transpose.
Tensor times_jacobian(const Softmax& softmax, const Tensor& result, const Tensor& vector,
                      bool is_transposed) {
  static const auto gather = find_operator("_gather");
  static const auto scatter = find_operator("_gather_adjoint");
  const auto group_sums = [&](const Tensor& terms) {
    auto named = softmax.indexing.arguments();
    named.push_back({"axis_sizes", c10::SymIntArrayRef(softmax.axis_sizes)});
    return call(gather, call(scatter, terms, named)[0], softmax.indexing.arguments())[0];
  };
  const Tensor y = result.to(at::toOpMathType(result.scalar_type()));
  const Tensor is_absent = y.eq(softmax.nothing()),
               v = vector.to(y.scalar_type()).masked_fill(is_absent, 0);
  if (softmax.takes_log && !is_transposed)
    return v.sub(group_sums(v.mul(y.exp()))).masked_fill(is_absent, 0).to(result.scalar_type());
  const Tensor terms = softmax.takes_log ? v : v.mul(y);
  return terms.sub(group_sums(terms).mul(softmax.takes_log ? y.exp() : y)).to(result.scalar_type());
}

Results run_softmax_adjoint(Arguments& arguments) {
  const Tensor &grad = arguments.data(), &result = arguments.tensor("result");
  check_shape(arguments.op(), "result", result, grad.sym_sizes());
  kFloats.check(arguments.op(), result);
  return {times_jacobian(Softmax(arguments), result, grad, /*is_transposed=*/true).contiguous()};
}

Tensor softmax_tangent(Arguments& arguments, const Tensor& tangent) {
  const Tensor result = arguments.forward(arguments.handle(), arguments.data())[0];
  return times_jacobian(Softmax(arguments), result, tangent, /*is_transposed=*/false);
}

Results run_scatter_softmax(Arguments& arguments) {
  static const auto softmax = find_operator("_scatter_softmax");
  const Tensor &values = arguments.data(), &indices = arguments.tensor("indices");
  const SymInt size = arguments["size"].toSymInt();
  const RangeRule rule(arguments);
  CHECK_ARGUMENT(arguments.op(), indices.dim() == 1, "indices must be a vector, but has shape ",
                 indices.sym_sizes());
  const Indexing indexing =
      rule.indexing(indices, {.axis = read_element_axis(arguments, "values").axis});
  auto named = rule.checked_for_scatter(indexing, "values", values, size).arguments();
  named.append({{"axis_sizes", c10::SymIntArrayRef(size)},
                {"log", arguments["log"]},
                {"skips", rule.skips()}});
  return call(softmax, values, named);
}

}  // namespace

Records softmax_records() {
  const std::string rest = c10::str(
      kIndexingSchema, ", int inner_dims, SymInt[] axis_sizes, bool log, bool skips) -> Tensor");
  return {
      {.schema = c10::str("scatter_softmax(Tensor values, Tensor indices, SymInt size, int axis=0, "
                          "*, bool log=False, ",
                          kRuleSchema, ") -> Tensor"),
       .run = run_scatter_softmax,
       .dtypes = kFloats,
       .split = Split::scatter,
       .derivative = Composite{}},
      {.schema = "_scatter_softmax(Tensor values, " + rest,
       .run = run_private_softmax,
       .dtypes = kFloats,
       .split = Split::groups,
       .derivative =
           Differentiable{{{"values", "_scatter_softmax_adjoint", nullptr, softmax_tangent}}},
       .constant_tensors = {"indices"}},
      {.schema = "_scatter_softmax_adjoint(Tensor grad, Tensor result, " + rest,
       .run = run_softmax_adjoint,
       .dtypes = kFloats,
       .split = Split::groups,
       .derivative = Composite{}},
  };
}

}  // namespace torch_ops
