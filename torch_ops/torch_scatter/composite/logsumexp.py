"""The logarithm of each bin's sum of exponentials."""

from torch import Tensor

from torch_ops._types import Integer, OptionalInteger
from torch_ops.torch_scatter._checks import check_floating, scatter_bins
from torch_ops.torch_scatter._public import public
from torch_ops.torch_scatter._reductions import log_sum_exp
from torch_ops.torch_scatter._updates import update


@public
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: Integer = -1,
    out: Tensor | None = None,
    dim_size: OptionalInteger = None,
    eps: float = 1e-12,
) -> Tensor:
    """It never overflows, and an empty bin is 0. The contents of ``out`` take part.

    ``eps`` is added to each sum, whose largest term is 1. The default is too small to count.
    """
    op = "torch_scatter.scatter_logsumexp"
    bins = scatter_bins(op, src, index, dim, out, dim_size)
    check_floating(op, src)
    if out is not None:
        return update(op, bins, src, out, "logsumexp", eps=eps)
    return log_sum_exp(bins, src, eps).to(src.dtype)
