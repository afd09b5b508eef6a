// Stock's formulas make up to six tensors of the source's size, and ours make only its gradient.
#include "accelerate/index/reduction_gradients.h"

#include "accelerate/index/common.h"
#include "ops/index/moves.h"
#include "ops/index/ties.h"

namespace torch_ops {
namespace {

bool selects(const ReductionBackward& backward) {
  return backward.reduce == "amax" || backward.reduce == "amin";
}

Objection gradient_objection(const ReductionBackward& backward, const Trial* trial) {
  const Tensor& grad = backward.grad;
  const Routing routing = routing_for(grad, trial);
  if (routing == Routing::stock) return objections::kSwitchedOff;
  if (!goes_straight_to_kernel(grad)) return objections::kNotPlain;
  if (c10::GradMode::is_enabled() || tangent_of(grad).defined()) return objections::kDerivative;
  if (!selects(backward) || !grad.is_cpu()) return nullptr;
  if (routing == Routing::usual && grad.numel() < 8 * grad.size(0)) return objections::kSlower;
  // Stock multiplies the losers' gradients by 0, which turns an infinity into NaN.
  return std::isfinite(grad.sum(at::kFloat).item<float>()) ? nullptr : objections::kArguments;
}

// Each term of a mean gets a share of its bin's gradient, and so does each winner. The
// destination's own value counts as a winner even if it took no part.
ReductionBackward::Gradients share_out(const ReductionBackward& backward,
                                       const ReductionBackward::Saved& saved) {
  const at::AutoDispatchBelowADInplaceOrView below;
  const Tensor& grad = backward.grad;
  Tensor rows = saved.index;
  while (rows.dim() > 1) rows = rows.select(1, 0);
  const auto counts = [&] {
    const Indexing indexing(backward.op, rows, {});
    return count_in_bins(indexing.for_kernels(grad.sym_sizes()), grad.sym_sizes());
  };

  ReductionBackward::Gradients gradients;
  if (!selects(backward)) {
    const Tensor shares =
        backward.reduce == "sum"
            ? grad
            : grad.div(counts().add_(backward.includes_self ? 1 : 0).clamp_min_(1));
    if (backward.wants_source)
      gradients.source = gather(shares, rows, {.out_of_range = OutOfRange::zero});
    if (backward.wants_self) gradients.self = shares;
  } else {
    const TiedUpdates ties(saved.source, rows, saved.result);
    const Tensor self_ties = saved.self.eq(saved.result);
    const Tensor shares = grad.div(ties.counts().add_(self_ties));
    if (backward.wants_source) gradients.source = ties.spread(shares);
    if (backward.wants_self) gradients.self = self_ties.mul(shares);
  }
  if (backward.wants_self && !backward.includes_self)
    gradients.self = gradients.self.masked_fill(counts().ne(0), 0);
  return gradients;
}

// A hook on saved tensors may give back anything.
bool is_as_saved(const ReductionBackward::Saved& saved, const Tensor& grad) {
  const auto& [self, index, source, result] = saved;
  for (const Tensor& tensor : {self, index, source, result}) {
    if (!is_plain(tensor) || tensor.device() != grad.device() || tensor.dim() == 0) return false;
  }
  return is_stock_index(index) && source.dtype() == grad.dtype() &&
         result.dtype() == grad.dtype() && result.sizes() == grad.sizes() &&
         source.size(0) == index.size(0) && source.sizes().slice(1) == grad.sizes().slice(1);
}

ReductionBackward::Gradients route_gradients(const ReductionBackward& backward, Trial* trial) {
  Objection objection = gradient_objection(backward, trial);
  const auto saved = objection == nullptr ? backward.unpack() : ReductionBackward::Saved();
  if (objection == nullptr && !is_as_saved(saved, backward.grad)) objection = objections::kNotPlain;
  auto gradients = objection == nullptr ? share_out(backward, saved) : backward.run_stock();
  if (trial != nullptr) trial->objection = objection;
  return gradients;
}

}  // namespace

ReductionBackward::Gradients gradients_of_reduction(const ReductionBackward& backward) {
  return Trial::logged(
      backward.grad, [&] { return c10::str(backward.op, "_backward(", backward.reduce, ")"); },
      [&](Trial* trial) { return route_gradients(backward, trial); });
}

}  // namespace torch_ops
