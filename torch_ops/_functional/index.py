"""The gathers."""

import torch
import torch.fx
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torch_ops._arguments import check_tensor, integer, optional_integer
from torch_ops._library import eager_ops, ops
from torch_ops._scripting import (
    ReturnIndices,
    Selected,
    keyword_only_from,
    may_return_indices,
    selected,
)
from torch_ops._types import BagReduce, OutOfRange

# Their arguments may be proxies.
torch.fx.wrap("integer")
torch.fx.wrap("optional_integer")


def _check_tensors(op: str, params: object, indices: object, axis: object = None) -> None:
    order = "the order is (params, indices, axis), unlike torch.gather's"
    check_tensor(op, "params", params)
    check_tensor(op, "indices", indices, order if isinstance(axis, Tensor) else "")


@keyword_only_from("out_of_range")
def gather(
    params: Tensor,
    indices: Tensor,
    axis: int | None = None,
    batch_dims: int | None = 0,
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
    sparse_grad: bool = False,
) -> Tensor:
    """Takes slices of ``params`` along ``axis``, as TensorFlow's ``gather`` does.

    The result's shape is ``params[:axis] + indices[batch_dims:] + params[axis + 1:]``.

    Args:
        params: Any dtype and any strides.
        indices: Of any integer dtype but uint64.
        axis: Defaults to ``batch_dims``.
        batch_dims: How many leading axes ``params`` and ``indices`` share. None means 0.
        out_of_range: ``"error"`` raises IndexError, ``"zero"`` gives zeros, and ``"clamp"`` takes
            the nearest valid index. On CUDA only ``"error"`` waits for the stream, and
            ``"assert"`` stops in a kernel instead, as PyTorch's own gathers do.
        wrap_negative: Count negative indices from the end, as ONNX does.
        sparse_grad: Give ``params`` a sparse gradient. Needs axis 0.
    """
    shared = 0 if batch_dims is None else batch_dims
    if not torch.jit.is_scripting():
        is_usual = type(params) is type(indices) is Tensor and type(shared) is int
        if is_usual and (axis is None or type(axis) is int) and out_of_range == "error":
            if not (wrap_negative or sparse_grad or is_dynamo_compiling()):
                return eager_ops.gather(params, indices, axis, shared)  # keywords are slow
        _check_tensors("gather", params, indices, axis)
        axis = optional_integer("gather", "axis", axis)
        shared = integer("gather", "batch_dims", shared)
    return ops.gather(
        params,
        indices,
        axis,
        shared,
        out_of_range=out_of_range,
        wrap_negative=wrap_negative,
        sparse_grad=sparse_grad,
    )


@keyword_only_from("out_of_range")
def gather_nd(
    params: Tensor,
    indices: Tensor,
    batch_dims: int = 0,
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
) -> Tensor:
    """Takes the slices of ``params`` whose coordinates lie along the last axis of ``indices``.

    With ``m`` coordinates, the result's shape is ``indices[:-1] + params[batch_dims + m:]``.
    The other arguments are those of :func:`gather`.
    """
    if not torch.jit.is_scripting():
        _check_tensors("gather_nd", params, indices)
    shared = integer("gather_nd", "batch_dims", batch_dims)
    return ops.gather_nd(
        params, indices, shared, out_of_range=out_of_range, wrap_negative=wrap_negative
    )


@keyword_only_from("out_of_range")
def gather_elements(
    params: Tensor,
    indices: Tensor,
    axis: int = 0,
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
) -> Tensor:
    """Takes an element of ``params`` for each index, as ``torch.gather(params, axis, indices)``.

    The two have one rank, and off the axis ``indices`` is no larger than ``params``. The result has
    the shape of ``indices``. The other arguments are those of :func:`gather`.
    """
    if not torch.jit.is_scripting():
        is_usual = type(params) is type(indices) is Tensor and type(axis) is int
        if is_usual and out_of_range == "error" and not (wrap_negative or is_dynamo_compiling()):
            return eager_ops.gather_elements(params, indices, axis)
        _check_tensors("gather_elements", params, indices, axis)
    along = integer("gather_elements", "axis", axis)
    return ops.gather_elements(
        params, indices, along, out_of_range=out_of_range, wrap_negative=wrap_negative
    )


@may_return_indices(keyword_only_from="reduce")
def gather_reduce(
    params: Tensor,
    indices: Tensor,
    axis: int | None = None,
    batch_dims: int | None = 0,
    reduce: BagReduce = "sum",
    offsets: Tensor | None = None,
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
    weights: Tensor | None = None,
    return_indices: ReturnIndices = False,
    sparse_grad: bool = False,
) -> Selected:
    """:func:`gather`, and then a reduction over the last axis of ``indices``.

    What is gathered is never held, in the backward pass either. An empty bag gives 0, or -inf for
    ``"logsumexp"``.

    Args:
        reduce: ``"sum"``, ``"mean"``, ``"max"``, ``"min"`` or ``"logsumexp"``. The first of tied
            values wins and takes the gradient, and a NaN beats any other.
        offsets: For bags of different lengths. ``indices`` is then a vector, and bag ``i`` is
            ``indices[offsets[i]:offsets[i + 1]]``. They rise from 0 to the number of indices.
        out_of_range: Under ``"zero"`` a bad index is skipped, so -1 can pad a list of neighbours.
        weights: They multiply what is gathered, as in :func:`gather_scatter`.
        return_indices: Also return where each max or min is on the last axis of ``indices``, or -1.
        sparse_grad: Give ``params`` a sparse gradient. Needs axis 0.
    """
    op = "gather_reduce"
    if not torch.jit.is_scripting():
        _check_tensors(op, params, indices)
        if offsets is not None:
            check_tensor(op, "offsets", offsets)
        if weights is not None:
            check_tensor(op, "weights", weights)
    along = optional_integer(op, "axis", axis)
    shared = integer(op, "batch_dims", 0 if batch_dims is None else batch_dims)
    if return_indices:
        values, winners = ops.gather_reduce_with_indices(
            params,
            indices,
            along,
            shared,
            reduce=reduce,
            offsets=offsets,
            out_of_range=out_of_range,
            wrap_negative=wrap_negative,
            weights=weights,
            sparse_grad=sparse_grad,
        )
        return selected([values, winners])
    values = ops.gather_reduce(
        params,
        indices,
        along,
        shared,
        reduce=reduce,
        offsets=offsets,
        out_of_range=out_of_range,
        wrap_negative=wrap_negative,
        weights=weights,
        sparse_grad=sparse_grad,
    )
    return selected([values])
