"""The standard deviation of each bin."""

from torch import Tensor

from torch_ops._types import Integer, OptionalInteger
from torch_ops.torch_scatter._bins import reduced, spread, widened
from torch_ops.torch_scatter._checks import scatter_bins
from torch_ops.torch_scatter._public import public
from torch_ops.torch_scatter._reductions import divisors, ones_at_zeros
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
    squares = deviations * deviations
    if out is None:
        sums = reduced(bins, squares, "sum")
    else:
        sums = widened(update(op, bins, squares.to(floats.dtype), out, "sum"))
    variances = sums / ((counts - 1).clamp_min_(1).add_(1e-6) if unbiased else counts + 1e-6)
    ones = ones_at_zeros(variances)  # so that a bin of one value has a gradient of 0, and not NaN
    return (variances.add_(ones).sqrt_() - ones).to(floats.dtype)
