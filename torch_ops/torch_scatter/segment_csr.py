"""Reductions and gathers by pointers: segment i is the rows from indptr[i] up to indptr[i + 1]."""

import torch
from torch import Tensor

from torch_ops.torch_scatter._bins import spread
from torch_ops.torch_scatter._checks import (
    check_out,
    check_segment_count,
    is_known_in_range,
    pointer_bins,
)
from torch_ops.torch_scatter._public import public
from torch_ops.torch_scatter._reductions import extremes, reduce_name, statistic
from torch_ops.torch_scatter._updates import overwrite


def _reduce(op: str, src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str) -> Tensor:
    bins = pointer_bins(op, src, indptr, out, gathers=False)
    return overwrite(op, statistic(bins, src, reduce, "trunc"), out)


def _select(
    op: str, src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str
) -> tuple[Tensor, Tensor]:
    values, args = extremes(pointer_bins(op, src, indptr, out, gathers=False), src, reduce)
    return overwrite(op, values, out), args


@public
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduces the segments of ``src`` along the axis ``indptr.dim() - 1``. An empty one is 0.

    Args:
        indptr: It must not decrease, and may leave out rows at either end.
        out: Is overwritten and returned.
        reduce: ``"sum"``, ``"add"``, ``"mean"``, ``"min"`` or ``"max"``.
    """
    name = reduce_name("torch_scatter.segment_csr", reduce, ["sum", "add", "mean", "min", "max"])
    return _reduce("torch_scatter.segment_csr", src, indptr, out, name)


@public
def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """:func:`segment_csr` that adds."""
    return _reduce("torch_scatter.segment_sum_csr", src, indptr, out, "sum")


@public
def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Another name for :func:`segment_sum_csr`."""
    return _reduce("torch_scatter.segment_add_csr", src, indptr, out, "sum")


@public
def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """:func:`segment_csr` that averages. Integers are rounded towards zero."""
    return _reduce("torch_scatter.segment_mean_csr", src, indptr, out, "mean")


@public
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The segments' minima and their args, as in :func:`scatter_min`."""
    return _select("torch_scatter.segment_min_csr", src, indptr, out, "min")


@public
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The segments' maxima and their args, as in :func:`scatter_max`."""
    return _select("torch_scatter.segment_max_csr", src, indptr, out, "max")


@public
def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeats each row of ``src`` through its segment. Any other row is 0, or stays in ``out``."""
    op = "torch_scatter.gather_csr"
    bins = pointer_bins(op, src, indptr, out, gathers=True)
    check_segment_count(op, src.size(bins.dim), bins.size)
    rows = spread(bins, src)
    if out is None or is_known_in_range(bins.numbers, bins.size):
        return overwrite(op, rows, out)
    check_out(op, out, list(rows.shape), rows.dtype)
    return out.copy_(torch.where((bins.numbers >= 0) & (bins.numbers < bins.size), rows, out))
