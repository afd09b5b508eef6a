"""The scatters."""

from typing import Any

import torch
import torch.fx
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torch_ops._arguments import check_tensor, integer, integers, optional_integer
from torch_ops._library import eager_ops, ops
from torch_ops._scripting import (
    ReturnIndices,
    Selected,
    as_traced,
    has_traced_sizes,
    keyword_only_from,
    may_return_indices,
    scripted,
    selected,
)
from torch_ops._types import Integer, OutOfRange, Reduce, Size

# Their arguments may be proxies.
torch.fx.wrap("integer")
torch.fx.wrap("integers")
torch.fx.wrap("optional_integer")


def _scatter(
    op: str,
    updates: Tensor,
    indices: Tensor,
    size: Any,
    axis: int | None,
    batch_dims: int,
    reduce: str,
    out_of_range: str,
    wrap_negative: bool,
    return_indices: bool,
) -> list[Tensor]:
    if not torch.jit.is_scripting():
        is_usual = (
            type(updates) is type(indices) is Tensor and type(size) is type(batch_dims) is int
        )
        # Keywords slow a small call down.
        if (
            is_usual
            and reduce == "sum"
            and out_of_range == "error"
            and not (wrap_negative or return_indices or is_dynamo_compiling())
        ):
            if op == "scatter" and (axis is None or type(axis) is int):
                return [eager_ops.scatter(updates, indices, size, axis, batch_dims)]
            if op == "scatter_elements" and type(axis) is int:
                return [eager_ops.scatter_elements(updates, indices, size, axis)]
        order = "the order is (updates, indices, size), unlike torch.scatter's"
        check_tensor(op, "updates", updates)
        check_tensor(op, "indices", indices, order if isinstance(size, Tensor) else "")
        axis = optional_integer(op, "axis", axis)
        batch_dims = integer(op, "batch_dims", batch_dims)
        if has_traced_sizes(size):
            rest = (axis, batch_dims, reduce, out_of_range, wrap_negative, return_indices)
            return scripted(_scatter)(op, updates, indices, as_traced(size), *rest)
    if op == "scatter_nd":
        sizes = integers(op, "size", size)
        values = ops.scatter_nd(
            updates,
            indices,
            sizes,
            batch_dims,
            reduce=reduce,
            out_of_range=out_of_range,
            wrap_negative=wrap_negative,
        )
        return [values]
    count = integer(op, "size", size)
    if op == "scatter" and return_indices:
        values, winners = ops.scatter_with_indices(
            updates,
            indices,
            count,
            axis,
            batch_dims,
            reduce=reduce,
            out_of_range=out_of_range,
            wrap_negative=wrap_negative,
        )
        return [values, winners]
    if op == "scatter":
        values = ops.scatter(
            updates,
            indices,
            count,
            axis,
            batch_dims,
            reduce=reduce,
            out_of_range=out_of_range,
            wrap_negative=wrap_negative,
        )
        return [values]
    along = integer(op, "axis", axis)
    if return_indices:
        values, winners = ops.scatter_elements_with_indices(
            updates,
            indices,
            count,
            along,
            reduce=reduce,
            out_of_range=out_of_range,
            wrap_negative=wrap_negative,
        )
        return [values, winners]
    values = ops.scatter_elements(
        updates,
        indices,
        count,
        along,
        reduce=reduce,
        out_of_range=out_of_range,
        wrap_negative=wrap_negative,
    )
    return [values]


@may_return_indices(keyword_only_from="reduce")
def scatter(
    updates: Tensor,
    indices: Tensor,
    size: Integer,
    axis: int | None = None,
    batch_dims: int | None = 0,
    reduce: Reduce = "sum",
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
    return_indices: ReturnIndices = False,
) -> Selected:
    """Sends slices of ``updates`` to the places that ``indices`` name. It mirrors :func:`gather`.

    ``updates`` has the shape that the gather would return, and the result that of its ``params``.
    Where nothing arrives, the result is 0, or -inf for ``"logsumexp"``.

    Args:
        size: That of the result on ``axis``.
        axis: Of the result. Defaults to ``batch_dims``.
        reduce: ``"sum"``, ``"mean"``, ``"max"``, ``"min"``, ``"logsumexp"`` or ``"last"``. The
            first of tied values wins and takes the gradient, and a NaN beats any other.
        out_of_range: Under ``"zero"`` a bad index is skipped.
        return_indices: Also return the update that won each max or min, or -1. Updates are counted
            in row-major order over the axes of ``indices`` after the batch.
    """
    shared = 0 if batch_dims is None else batch_dims
    return selected(
        _scatter(
            "scatter",
            updates,
            indices,
            size,
            axis,
            shared,
            reduce,
            out_of_range,
            wrap_negative,
            return_indices,
        )
    )


@keyword_only_from("reduce")
def scatter_nd(
    updates: Tensor,
    indices: Tensor,
    size: Size,
    batch_dims: int = 0,
    reduce: Reduce = "sum",
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
) -> Tensor:
    """The :func:`scatter` that mirrors :func:`gather_nd`. ``size`` has a value per coordinate."""
    return _scatter(
        "scatter_nd",
        updates,
        indices,
        size,
        None,
        batch_dims,
        reduce,
        out_of_range,
        wrap_negative,
        False,
    )[0]


@may_return_indices(keyword_only_from="reduce")
def scatter_elements(
    updates: Tensor,
    indices: Tensor,
    size: Integer,
    axis: int = 0,
    reduce: Reduce = "sum",
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
    return_indices: ReturnIndices = False,
) -> Selected:
    """The :func:`scatter` that mirrors :func:`gather_elements`, with an index for each update.

    The indices that it can return are positions along ``axis``.
    """
    return selected(
        _scatter(
            "scatter_elements",
            updates,
            indices,
            size,
            axis,
            0,
            reduce,
            out_of_range,
            wrap_negative,
            return_indices,
        )
    )
