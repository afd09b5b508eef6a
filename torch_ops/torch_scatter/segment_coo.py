"""Reductions and gathers along the last axis of an index. It need not be sorted."""

from typing import Any

from torch import Tensor

from torch_ops._types import OptionalInteger
from torch_ops.torch_scatter._bins import spread
from torch_ops.torch_scatter._checks import gather_bins, segment_dim
from torch_ops.torch_scatter._public import public
from torch_ops.torch_scatter._reductions import reduce_name
from torch_ops.torch_scatter._updates import overwrite
from torch_ops.torch_scatter.scatter import reduce_by_index, select_by_index


def _reduce(
    op: str, src: Tensor, index: Tensor, out: Tensor | None, dim_size: Any, reduce: str
) -> Tensor:
    dim = segment_dim(op, src, "index", index, out)
    return reduce_by_index(op, src, index, dim, out, dim_size, reduce, "trunc")


def _select(
    op: str, src: Tensor, index: Tensor, out: Tensor | None, dim_size: Any, reduce: str
) -> tuple[Tensor, Tensor]:
    dim = segment_dim(op, src, "index", index, out)
    return select_by_index(op, src, index, dim, out, dim_size, reduce)


@public
def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: OptionalInteger = None,
    reduce: str = "sum",
) -> Tensor:
    """:func:`scatter` along the axis ``index.dim() - 1``, for any ``reduce`` but ``"mul"``."""
    name = reduce_name("torch_scatter.segment_coo", reduce, ["sum", "add", "mean", "min", "max"])
    return _reduce("torch_scatter.segment_coo", src, index, out, dim_size, name)


@public
def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: OptionalInteger = None
) -> Tensor:
    """:func:`segment_coo` that adds."""
    return _reduce("torch_scatter.segment_sum_coo", src, index, out, dim_size, "sum")


@public
def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: OptionalInteger = None
) -> Tensor:
    """Another name for :func:`segment_sum_coo`."""
    return _reduce("torch_scatter.segment_add_coo", src, index, out, dim_size, "sum")


@public
def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: OptionalInteger = None
) -> Tensor:
    """:func:`segment_coo` that averages. Integers are rounded towards zero."""
    return _reduce("torch_scatter.segment_mean_coo", src, index, out, dim_size, "mean")


@public
def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: OptionalInteger = None
) -> tuple[Tensor, Tensor]:
    """The segments' minima and their args, as in :func:`scatter_min`."""
    return _select("torch_scatter.segment_min_coo", src, index, out, dim_size, "min")


@public
def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: OptionalInteger = None
) -> tuple[Tensor, Tensor]:
    """The segments' maxima and their args, as in :func:`scatter_max`."""
    return _select("torch_scatter.segment_max_coo", src, index, out, dim_size, "max")


@public
def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Reads ``src`` at ``index``, along the axis ``index.dim() - 1``. It overwrites ``out``."""
    op = "torch_scatter.gather_coo"
    return overwrite(op, spread(gather_bins(op, src, index, out), src), out)
