"""The standard deviation of each bin."""

import torch
from torch import Tensor

from torch_ops._types import Integer, OptionalInteger
from torch_ops.torch_scatter._bins import reduced, spread, widened
from torch_ops.torch_scatter._checks import scatter_bins
from torch_ops.torch_scatter._public import public
from torch_ops.torch_scatter._reductions import divisors
from torch_ops.torch_scatter._updates import update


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
    if out is None:
        sums = reduced(bins, squares, "sum")
    else:
        sums = update(op, bins, squares.to(floats.dtype), out, "sum").to(values.dtype, copy=True)
    freedoms = counts.sub_(1).clamp_min_(1) if unbiased else counts
    # At 0, as for a bin of one value, the root's derivatives would be infinite.
    least = 2.0**-511 if sums.dtype == torch.float64 else 2.0**-63
    roots = sums.div_(freedoms.add_(1e-6)).add_(least * least).sqrt_()
    return torch.threshold(roots.to(floats.dtype), least, 0.0)
