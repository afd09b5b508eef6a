"""The softmax within each bin."""

import math

from torch import Tensor

from torch_ops._library import ops
from torch_ops._types import Integer, OptionalInteger
from torch_ops.torch_scatter._bins import Bins, reduced, spread, widened
from torch_ops.torch_scatter._checks import check_floating, scatter_bins
from torch_ops.torch_scatter._public import public
from torch_ops.torch_scatter._reductions import eps_counts, exponential_sums, never_zero


def _softmax(bins: Bins, src: Tensor, log: bool, eps: float = 0.0) -> Tensor:
    if bins.is_vector and not eps_counts(eps):
        index = bins.numbers.flatten()
        saved = ops.scatter_softmax(src, index, bins.size, bins.dim, log=log, out_of_range="assert")
        return saved.clone() if saved.requires_grad else saved  # which callers may change in place
    # As in that operator, a maximum of +inf spoils its bin, and one of -inf does not.
    values = widened(src)
    maxima = reduced(bins, values.detach(), "max")
    shifted = values - spread(bins, maxima.nan_to_num(math.nan, math.nan, 0.0))
    terms = shifted.exp()
    sums = never_zero(exponential_sums(bins, terms, eps))
    if not log:
        return (terms / spread(bins, sums)).to(src.dtype)
    logs = shifted - spread(bins, sums.log())
    return logs.masked_fill(shifted == -math.inf, -math.inf).to(src.dtype)


@public
def scatter_softmax(
    src: Tensor, index: Tensor, dim: Integer = -1, dim_size: OptionalInteger = None
) -> Tensor:
    """It never overflows. A value of -inf gets 0, even if its whole bin is -inf."""
    op = "torch_scatter.scatter_softmax"
    bins = scatter_bins(op, src, index, dim, None, dim_size)
    check_floating(op, src)
    return _softmax(bins, src, log=False)


@public
def scatter_log_softmax(
    src: Tensor,
    index: Tensor,
    dim: Integer = -1,
    eps: float = 1e-12,
    dim_size: OptionalInteger = None,
) -> Tensor:
    """The logarithm of :func:`scatter_softmax`. ``eps`` is as in :func:`scatter_logsumexp`."""
    op = "torch_scatter.scatter_log_softmax"
    bins = scatter_bins(op, src, index, dim, None, dim_size)
    check_floating(op, src)
    return _softmax(bins, src, log=True, eps=eps)
