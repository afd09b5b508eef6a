"""Reductions by an index in any order."""

from typing import Any

from torch import Tensor

from torch_ops._types import Integer, OptionalInteger
from torch_ops.torch_scatter._checks import scatter_bins
from torch_ops.torch_scatter._public import public
from torch_ops.torch_scatter._reductions import extremes, reduce_name, statistic
from torch_ops.torch_scatter._updates import update, update_extremes
from torch_ops.torch_scatter.utils import broadcast as broadcast


def reduce_by_index(
    op: str,
    src: Tensor,
    index: Tensor,
    dim: Any,
    out: Tensor | None,
    dim_size: Any,
    reduce: str,
    rounding: str = "floor",
) -> Tensor:
    bins = scatter_bins(op, src, index, dim, out, dim_size)
    if out is None:
        return statistic(bins, src, reduce, rounding)
    part = out
    if reduce == "sum":  # as in scatter_add_, `out` may be the larger
        for axis in range(src.dim()):
            if axis != bins.dim and part.size(axis) > src.size(axis):
                part = part.narrow(axis, 0, src.size(axis))
    update(op, bins, src, part, reduce, rounding)
    return out


def select_by_index(
    op: str, src: Tensor, index: Tensor, dim: Any, out: Tensor | None, dim_size: Any, reduce: str
) -> tuple[Tensor, Tensor]:
    bins = scatter_bins(op, src, index, dim, out, dim_size)
    if out is None:
        return extremes(bins, src, reduce)
    return out, update_extremes(op, bins, src, out, reduce)


@public
def scatter(
    src: Tensor,
    index: Tensor,
    dim: Integer = -1,
    out: Tensor | None = None,
    dim_size: OptionalInteger = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces the elements of ``src`` that have the same index. An empty bin is 0, or 1 for "mul".

    Args:
        index: A vector lies along ``dim``. Any other has the first axes of ``src``. Either is
            expanded to the shape of ``src``.
        out: Is updated and returned. Its contents take part.
        dim_size: The result's size on ``dim``, unless there is an ``out``. It defaults to the
            largest index plus 1.
        reduce: ``"sum"``, ``"add"``, ``"mul"``, ``"mean"``, ``"min"`` or ``"max"``.
    """
    name = reduce_name("torch_scatter.scatter", reduce, ["sum", "add", "mul", "mean", "min", "max"])
    return reduce_by_index("torch_scatter.scatter", src, index, dim, out, dim_size, name)


@public
def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: Integer = -1,
    out: Tensor | None = None,
    dim_size: OptionalInteger = None,
) -> Tensor:
    """:func:`scatter` that adds."""
    return reduce_by_index("torch_scatter.scatter_sum", src, index, dim, out, dim_size, "sum")


@public
def scatter_add(
    src: Tensor,
    index: Tensor,
    dim: Integer = -1,
    out: Tensor | None = None,
    dim_size: OptionalInteger = None,
) -> Tensor:
    """Another name for :func:`scatter_sum`."""
    return reduce_by_index("torch_scatter.scatter_add", src, index, dim, out, dim_size, "sum")


@public
def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: Integer = -1,
    out: Tensor | None = None,
    dim_size: OptionalInteger = None,
) -> Tensor:
    """:func:`scatter` that multiplies."""
    return reduce_by_index("torch_scatter.scatter_mul", src, index, dim, out, dim_size, "mul")


@public
def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: Integer = -1,
    out: Tensor | None = None,
    dim_size: OptionalInteger = None,
) -> Tensor:
    """:func:`scatter` that averages. Integers are rounded down, and ``out`` is not counted."""
    return reduce_by_index("torch_scatter.scatter_mean", src, index, dim, out, dim_size, "mean")


@public
def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: Integer = -1,
    out: Tensor | None = None,
    dim_size: OptionalInteger = None,
) -> tuple[Tensor, Tensor]:
    """The minima, and where each first is along ``dim``, or ``src.size(dim)`` for nowhere."""
    return select_by_index("torch_scatter.scatter_min", src, index, dim, out, dim_size, "min")


@public
def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: Integer = -1,
    out: Tensor | None = None,
    dim_size: OptionalInteger = None,
) -> tuple[Tensor, Tensor]:
    """The maxima, and where each first is along ``dim``, or ``src.size(dim)`` for nowhere."""
    return select_by_index("torch_scatter.scatter_max", src, index, dim, out, dim_size, "max")
