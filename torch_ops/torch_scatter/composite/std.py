"""The standard deviation of each bin."""

from torch import Tensor

from torch_ops._types import Integer, OptionalInteger
from torch_ops.torch_scatter._bins import counted, reduced, spread, widened
from torch_ops.torch_scatter._checks import scatter_bins
from torch_ops.torch_scatter._public import public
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
    squares = (values - spread(bins, reduced(bins, values, "mean"))).square()
    if out is None:
        sums = reduced(bins, squares, "sum")
    else:
        sums = widened(update(op, bins, squares.to(floats.dtype), out, "sum", ""))
    degrees = (counted(bins) - (1 if unbiased else 0)).clamp(min=1).to(sums.dtype)
    # The root's derivative at 0 is infinite, and would give a bin of one value a gradient of NaN.
    is_zero = sums == 0
    variances = sums.masked_fill(is_zero, 1) / (degrees + 1e-6)
    return variances.sqrt().masked_fill(is_zero, 0).to(floats.dtype)
