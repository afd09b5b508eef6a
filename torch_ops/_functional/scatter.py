"""The scatters."""

from typing import Any

import torch
import torch.fx
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torch_ops._arguments import check_tensor, integer, integers, optional_integer
from torch_ops._library import eager_ops, ops
from torch_ops._scripting import as_traced, has_traced_sizes, keyword_only_from, scripted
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
) -> Tensor:
    if not torch.jit.is_scripting():
        is_usual = (
            type(updates) is type(indices) is Tensor and type(size) is type(batch_dims) is int
        )
        # Keywords slow a small call down.
        if (
            is_usual
            and reduce == "sum"
            and out_of_range == "error"
            and not (wrap_negative or is_dynamo_compiling())
        ):
            if op == "scatter" and (axis is None or type(axis) is int):
                return eager_ops.scatter(updates, indices, size, axis, batch_dims)
            if op == "scatter_elements" and type(axis) is int:
                return eager_ops.scatter_elements(updates, indices, size, axis)
        order = "the order is (updates, indices, size), unlike torch.scatter's"
        check_tensor(op, "updates", updates)
        check_tensor(op, "indices", indices, order if isinstance(size, Tensor) else "")
        axis = optional_integer(op, "axis", axis)
        batch_dims = integer(op, "batch_dims", batch_dims)
        if has_traced_sizes(size):
            rest = (axis, batch_dims, reduce, out_of_range, wrap_negative)
            return scripted(_scatter)(op, updates, indices, as_traced(size), *rest)
    if op == "scatter_nd":
        return ops.scatter_nd(
            updates,
            indices,
            integers(op, "size", size),
            batch_dims,
            reduce=reduce,
            out_of_range=out_of_range,
            wrap_negative=wrap_negative,
        )
    if op == "scatter_elements":
        return ops.scatter_elements(
            updates,
            indices,
            integer(op, "size", size),
            integer(op, "axis", axis),
            reduce=reduce,
            out_of_range=out_of_range,
            wrap_negative=wrap_negative,
        )
    return ops.scatter(
        updates,
        indices,
        integer(op, "size", size),
        axis,
        batch_dims,
        reduce=reduce,
        out_of_range=out_of_range,
        wrap_negative=wrap_negative,
    )


@keyword_only_from("reduce")
def scatter(
    updates: Tensor,
    indices: Tensor,
    size: Integer,
    axis: int | None = None,
    batch_dims: int | None = 0,
    reduce: Reduce = "sum",
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
) -> Tensor:
    """Sends slices of ``updates`` to the places that ``indices`` name. It mirrors :func:`gather`.

    ``updates`` has the shape that the gather would return, and the result that of its ``params``.
    Where nothing arrives, the result is 0.

    Args:
        size: That of the result on ``axis``.
        axis: Of the result. Defaults to ``batch_dims``.
        reduce: ``"sum"``, ``"mean"``, ``"max"``, ``"min"`` or ``"last"``. The first of tied values
            wins and takes the gradient, and a NaN beats any other.
        out_of_range: Under ``"zero"`` a bad index is skipped.
    """
    shared = 0 if batch_dims is None else batch_dims
    return _scatter(
        "scatter", updates, indices, size, axis, shared, reduce, out_of_range, wrap_negative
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
        "scatter_nd", updates, indices, size, None, batch_dims, reduce, out_of_range, wrap_negative
    )


@keyword_only_from("reduce")
def scatter_elements(
    updates: Tensor,
    indices: Tensor,
    size: Integer,
    axis: int = 0,
    reduce: Reduce = "sum",
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
) -> Tensor:
    """The :func:`scatter` that mirrors :func:`gather_elements`, with an index for each update."""
    return _scatter(
        "scatter_elements", updates, indices, size, axis, 0, reduce, out_of_range, wrap_negative
    )
