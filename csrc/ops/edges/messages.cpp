#include "ops/edges/messages.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/real.h>

#include "autograd/derivatives.h"
#include "ops/edges/graph.h"
#include "ops/index/exponentials.h"

namespace torch_ops {
namespace {

// Extends a map that is linear in two real tensors to complex ones. The second may be absent.
template <class Map>
Tensor on_complex(const Tensor& first, const Tensor& second, const Map& map) {
  const bool is_complex[] = {first.is_complex(), second.defined() && second.is_complex()};
  if (!is_complex[0] && !is_complex[1]) return map(first, second);
  const Tensor a = at::real(first), c = is_complex[1] ? at::real(second) : second;
  if (!is_complex[1]) return at::complex(map(a, c), map(at::imag(first), c));
  const Tensor d = at::imag(second);
  if (!is_complex[0]) return at::complex(map(a, c), map(a, d));
  const Tensor b = at::imag(first);
  return at::complex(map(a, c).sub(map(b, d)), map(a, d).add(map(b, c)));
}

}  // namespace

Messages::Messages(const RangeRule& rule, Tensor params, const Tensor& weights,
                   const Indexing& source, const std::optional<Indexing>& target,
                   const SymInt& size, bool sparse_grad)
    : params_(std::move(params)),
      source_(source),
      target_(target),
      skips_(rule.skips()),
      sparse_grad_(sparse_grad) {
  source.result_shape(params_.sym_sizes());
  axis_sizes_.push_back(params_.sym_size(source.axis));
  if (target) axis_sizes_.push_back(size);
  check_size(source.op, size);
  align(weights);
  if (sparse_grad) source.check_allows_sparse_grad();
  TORCH_CHECK_TYPE(!(sparse_grad && params_.is_complex()), source.op,
                   ": sparse_grad needs real params");
  check_ends(rule, weights);
  // As in a sparse gather, this tells the adjoint that it need not count the indices.
  if (sparse_grad && rule.checks() && params_.is_cuda()) source_.clamp = true;
}

Messages::Messages(const RangeRule& rule, Tensor params, const Indexing& source,
                   const Tensor& others, const Indexing& target)
    : params_(std::move(params)),
      source_(source),
      target_(target),
      axis_sizes_{params_.sym_size(source.axis), others.sym_size(source.axis)},
      shared_axes_{params_.dim() - 1},
      skips_(rule.skips()),
      sparse_grad_(false) {
  check_ends(rule, others);
}

// The indices are copied if params or the `other` factor wants a derivative.
void Messages::check_ends(const RangeRule& rule, const Tensor& other) {
  if (target_) {
    CHECK_ARGUMENT(source_.op, has_shape(target_->indices, source_.indices.sym_sizes()),
                   source_.name, " and ", target_->name, " must have the same shape, but have ",
                   source_.indices.sym_sizes(), " and ", target_->indices.sym_sizes());
  }
  const Tensor& data = wants_derivative(other) ? other : params_;
  source_ = rule.checked(source_, data, axis_sizes_[0]);
  if (target_) target_ = rule.checked(*target_, data, axis_sizes_[1]);
}

// The private operators take weights without their axes of size 1.
void Messages::align(const Tensor& weights) {
  const auto lookups = source_.indices.sym_sizes(),
             slice = params_.sym_sizes().slice(source_.axis + 1);
  const auto require = [&](const auto& condition) {
    CHECK_ARGUMENT(source_.op, condition, "weights must have the shape of ", source_.name,
                   ", which is ", lookups, ", and then any leading axes of the slice ", slice,
                   ", each of full size or 1, but have shape ", weights.sym_sizes());
  };
  const int64_t first = std::ssize(lookups), given = weights.defined() ? weights.dim() - first : 0;
  if (weights.defined()) {
    require(given >= 0 && given <= std::ssize(slice));
    for (int64_t dim = 0; dim < first; ++dim) require(weights.sym_size(dim).sym_eq(lookups[dim]));
  }
  weights_ = weights;
  for (int64_t dim = std::ssize(slice) - 1; dim >= 0; --dim) {
    if (dim < given && !TORCH_GUARD_OR_FALSE(weights.sym_size(first + dim).sym_eq(1))) {
      require(weights.sym_size(first + dim).sym_eq(slice[dim]));
      continue;
    }
    if (dim < given) weights_ = weights_.squeeze(first + dim);
    shared_axes_.push_back(source_.axis + 1 + dim);
  }
  for (int64_t axis = source_.batch_dims; axis < source_.axis; ++axis) shared_axes_.push_back(axis);
}

Results Messages::run(const OperatorHandle& op, const Tensor& data, Description given) const {
  given.append({{"sources", source_.indices},
                {"targets", target_ ? IValue(target_->indices) : IValue()},
                {"offsets", or_none(source_.offsets)},
                {"axis_sizes", c10::SymIntArrayRef(axis_sizes_)},
                {"axis", source_.axis},
                {"batch_dims", source_.batch_dims},
                {"shared_axes", at::IntArrayRef(shared_axes_)},
                {"clamp", source_.clamp},
                {"wrap_negative", source_.wrap_negative},
                {"sparse_grad", sparse_grad_}});
  return call(op, data, given);
}

// Of the edges that reach each target.
Tensor Messages::counts() const {
  static const auto gather = find_operator("_gather");
  static const auto gather_sum = find_operator("_gather_sum");
  static const auto scatter_sum = find_operator("_gather_adjoint");
  if (!skips_ && source_.offsets.defined()) return source_.offsets.diff();
  const auto of_counts = [](Indexing indexing, std::initializer_list<Named> more) {
    indexing.axis = indexing.batch_dims;
    auto named = indexing.arguments();
    named.append(more);
    return named;
  };
  const Tensor& sources = source_.indices;
  const auto integers = sources.options().dtype(at::kLong);
  Sizes shape(sources.sym_sizes().slice(0, source_.batch_dims));
  shape.push_back(axis_sizes_[0]);
  const Tensor ones = sources.new_ones({}, integers).expand_symint(shape);
  if (!target_)
    return call(gather_sum, ones, of_counts(source_, {reduce_argument(Reduce::sum)}))[0];
  const Tensor terms =
      skips_ ? call(gather, ones, of_counts(source_, {}))[0] : at::ones_like(sources, integers);
  return call(scatter_sum, terms,
              of_counts(*target_, {{"axis_sizes", c10::SymIntArrayRef(axis_sizes_[1])}}))[0];
}

// Rows of ones behind the softmax gate add up to the sum of exp(message - shift).
Tensor Messages::log_sum_exp() const {
  static const auto extreme = find_operator("_edge_extreme_with_choices");
  static const auto sum = find_operator("_edge_sum");
  const at::ScalarType dtype = c10::promoteTypes(
      params_.scalar_type(), (weights_.defined() ? weights_ : params_).scalar_type());
  const at::ScalarType wide = at::toOpMathType(dtype);
  // The maxima as choices, which have no derivative even after torch.export has dropped a detach().
  const Tensor shifts =
      shifts_from(run(extreme, params_.detach().to(wide),
                      {{"weights", weights_.defined() ? IValue(weights_.detach()) : IValue()},
                       reduce_argument(Reduce::max),
                       {"shares_ties", true}})[1]);
  const Tensor ones = params_.new_ones({}, params_.options().dtype(wide)).expand_as(params_);
  const Tensor sums = run(sum, ones,
                          {{"weights", IValue()},
                           {"gate", "softmax"},
                           {"gate_params", params_},
                           {"gate_weights", or_none(weights_)},
                           {"gate_results", shifts}})[0];
  return shifted_log(sums, shifts).to(dtype);
}

Results Messages::reduced(Reduce reduce, bool returns_indices, Ties ties) const {
  static const auto sum = find_operator("_edge_sum");
  static const auto extreme = find_operator("_edge_extreme");
  static const auto with_winners = find_operator("_edge_extreme_with_choices");
  if (reduce == Reduce::logsumexp) return {log_sum_exp()};
  if (is_extreme(reduce)) {
    return run(returns_indices ? with_winners : extreme, params_,
               {{"weights", or_none(weights_)},
                reduce_argument(reduce),
                {"shares_ties", ties == Ties::shared}});
  }
  const IValue divisors = reduce == Reduce::mean ? IValue(counts()) : IValue();
  return {on_complex(params_, weights_, [&](const Tensor& params, const Tensor& weights) {
    return run(sum, params, {{"weights", or_none(weights)}, {"counts", divisors}})[0];
  })};
}

Tensor Messages::dot(const Tensor& others) const {
  static const auto dot = find_operator("_edge_dot");
  return on_complex(params_, others, [&](const Tensor& ours, const Tensor& theirs) {
    return run(dot, ours, {{"grad", theirs}})[0];
  });
}

at::ScalarType promoted_dtype(Arguments& arguments, const Tensor& other) {
  const at::ScalarType dtype = arguments.data().scalar_type();
  if (!other.defined()) return dtype;
  kReducibleDtypes.check(arguments.op(), other);
  return c10::promoteTypes(dtype, other.scalar_type());
}

}  // namespace torch_ops
