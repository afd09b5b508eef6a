"""The operators on the edges of a graph."""

from typing import Any

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import check_tensor, integer
from torch_ops._library import ops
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
from torch_ops._types import BagReduce, Integer, OutOfRange

torch.fx.wrap("integer")  # its arguments may be proxies


def _gather_scatter(
    params: Tensor,
    sources: Tensor,
    targets: Tensor,
    size: Any,
    axis: int,
    weights: Tensor | None,
    reduce: str,
    return_indices: bool,
    out_of_range: str,
    wrap_negative: bool,
) -> list[Tensor]:
    op = "gather_scatter"
    if not torch.jit.is_scripting():
        check_tensor(op, "params", params)
        check_tensor(op, "sources", sources)
        check_tensor(op, "targets", targets)
        if weights is not None:
            check_tensor(op, "weights", weights)
        axis = integer(op, "axis", axis)
        if has_traced_sizes(size):
            rest = (axis, weights, reduce, return_indices, out_of_range, wrap_negative)
            return scripted(_gather_scatter)(params, sources, targets, as_traced(size), *rest)
    count = integer(op, "size", size)
    if return_indices:
        values, winners = ops.gather_scatter_with_indices(
            params,
            sources,
            targets,
            count,
            axis,
            weights=weights,
            reduce=reduce,
            out_of_range=out_of_range,
            wrap_negative=wrap_negative,
        )
        return [values, winners]
    return [
        ops.gather_scatter(
            params,
            sources,
            targets,
            count,
            axis,
            weights=weights,
            reduce=reduce,
            out_of_range=out_of_range,
            wrap_negative=wrap_negative,
        )
    ]


@may_return_indices(keyword_only_from="weights")
def gather_scatter(
    params: Tensor,
    sources: Tensor,
    targets: Tensor,
    size: Integer,
    axis: int = 0,
    weights: Tensor | None = None,
    reduce: BagReduce = "sum",
    return_indices: ReturnIndices = False,
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
) -> Selected:
    """``scatter(gather(params, sources) * weights, targets, size)``, in one pass.

    The gathered rows are never held, in any derivative either. The edges may be in any order.

    Args:
        size: That of the result on ``axis``.
        weights: Shaped as ``sources``, and then as any leading axes of a slice, each of full size
            or 1. For ``params`` of ``[N, H, C]``, ``[E]`` and ``[E, H]`` are the usual ones.
        reduce: ``"sum"``, ``"mean"``, ``"max"``, ``"min"`` or ``"logsumexp"``.
        return_indices: Also return the edge that won each max or min, or -1.
        out_of_range: Under ``"zero"`` an edge with a bad source or target is skipped.
    """
    return selected(
        _gather_scatter(
            params,
            sources,
            targets,
            size,
            axis,
            weights,
            reduce,
            return_indices,
            out_of_range,
            wrap_negative,
        )
    )


@keyword_only_from("out_of_range")
def gather_dot(
    a: Tensor,
    a_indices: Tensor,
    b: Tensor,
    b_indices: Tensor,
    axis: int = 0,
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
) -> Tensor:
    """``(gather(a, a_indices) * gather(b, b_indices)).sum(-1)``, without holding either gather.

    ``a`` and ``b`` have the same size on every axis but ``axis``, which may not be the last.
    Under ``out_of_range="zero"``, a pair with a bad index gives 0.
    """
    op = "gather_dot"
    if not torch.jit.is_scripting():
        check_tensor(op, "a", a)
        check_tensor(op, "a_indices", a_indices)
        check_tensor(op, "b", b)
        check_tensor(op, "b_indices", b_indices)
    along = integer(op, "axis", axis)
    return ops.gather_dot(
        a, a_indices, b, b_indices, along, out_of_range=out_of_range, wrap_negative=wrap_negative
    )


def _scatter_softmax(
    values: Tensor,
    indices: Tensor,
    size: Any,
    axis: int,
    log: bool,
    out_of_range: str,
    wrap_negative: bool,
) -> Tensor:
    op = "scatter_softmax"
    if not torch.jit.is_scripting():
        check_tensor(op, "values", values)
        check_tensor(op, "indices", indices)
        axis = integer(op, "axis", axis)
        if has_traced_sizes(size):
            rest = (axis, log, out_of_range, wrap_negative)
            return scripted(_scatter_softmax)(values, indices, as_traced(size), *rest)
    count = integer(op, "size", size)
    return ops.scatter_softmax(
        values,
        indices,
        count,
        axis,
        log=log,
        out_of_range=out_of_range,
        wrap_negative=wrap_negative,
    )


@keyword_only_from("log")
def scatter_softmax(
    values: Tensor,
    indices: Tensor,
    size: Integer,
    axis: int = 0,
    log: bool = False,
    out_of_range: OutOfRange = "error",
    wrap_negative: bool = False,
) -> Tensor:
    """The softmax of ``values`` within each group of equal indices, or with ``log`` its logarithm.

    ``indices`` is a vector along ``axis``, and names ``size`` groups. A value of -inf gets 0, even
    if its whole group is -inf. So does one whose index is skipped under ``out_of_range="zero"``.
    """
    return _scatter_softmax(values, indices, size, axis, log, out_of_range, wrap_negative)


def _group(
    indices: Tensor, size: Any, out_of_range: str, wrap_negative: bool
) -> tuple[Tensor, Tensor]:
    if not torch.jit.is_scripting():
        check_tensor("group", "indices", indices)
        if has_traced_sizes(size):
            return scripted(_group)(indices, as_traced(size), out_of_range, wrap_negative)
    count = integer("group", "size", size)
    order, offsets = ops.group(
        indices, count, out_of_range=out_of_range, wrap_negative=wrap_negative
    )
    return order, offsets


@keyword_only_from("out_of_range")
def group(
    indices: Tensor, size: Integer, out_of_range: OutOfRange = "error", wrap_negative: bool = False
) -> tuple[Tensor, Tensor]:
    """A stable ``argsort`` of a vector of indices, and where each of the ``size`` groups starts.

    Group ``i`` is ``order[offsets[i]:offsets[i + 1]]``. Sort a graph's targets once with this, and
    then pass ``sources[order]`` and the offsets to :func:`gather_reduce`.
    """
    return _group(indices, size, out_of_range, wrap_negative)
