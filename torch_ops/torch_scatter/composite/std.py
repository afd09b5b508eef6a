"""The standard deviation of each bin."""

import torch
from torch import Tensor

from torch_ops._types import Integer, OptionalInteger
from torch_ops.torch_scatter._bins import reduced, spread, widened
from torch_ops.torch_scatter._checks import scatter_bins
from torch_ops.torch_scatter._public import public
from torch_ops.torch_scatter._reductions import divisors
from torch_ops.torch_scatter._updates import update


def _roots(sums: Tensor) -> Tensor:
    """It overwrites ``sums``. At 0, as for a bin of one value, its derivatives are 0."""
    power = -511 if sums.dtype == torch.float64 else -12 if sums.dtype == torch.float16 else -63
    least = 2.0**power  # whose square the dtype can just hold
    return torch.threshold(sums.add_(least * least).sqrt_(), least, 0.0)


@public
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: Integer = -1,
    out: Tensor | None = None,
    dim_size: OptionalInteger = None,
    unbiased: bool = True,
) -> Tensor:
    """The root of each bin's squared deviations, over 1e-6 more than its degrees of freedom.

    The squares are added to ``out``, and the result is a new tensor. Integers give floats.
    """
    op = "torch_scatter.scatter_std"
    bins = scatter_bins(op, src, index, dim, out, dim_size)
    floats = src if src.is_floating_point() else src * 1.0
    values = widened(floats)
    counts = divisors(bins, values.dtype)
    deviations = spread(bins, reduced(bins, values, "sum").div_(-counts)).add_(values)
    squares = deviations * deviations if deviations.requires_grad else deviations.pow_(2)
    freedoms = (counts.sub_(1).clamp_min_(1) if unbiased else counts).add_(1e-6)
    if out is None:
        return _roots(reduced(bins, squares, "sum").div_(freedoms)).to(floats.dtype)
    # The root comes first, since a variance may be too small for `out`'s dtype.
    sums = update(op, bins, squares.to(floats.dtype), out, "sum").clone()
    return _roots(sums).mul_(freedoms.rsqrt_().to(sums.dtype))
