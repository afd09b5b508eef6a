"""The indexing suite's cases as PyTorch functions. Stock PyTorch has two good ways to do most."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_ops
from benchmarks.cases import Case

Function = Callable[..., Tensor]
OPERATORS = (
    "gather_elements",
    "gather_nd",
    "gather_reduce",
    "gather_scatter",
    "gather_dot",
    "scatter",
    "scatter_elements",
    "scatter_nd",
)


def _expanded(indices: Tensor, shape: list[int]) -> Tensor:
    if list(indices.shape) == shape:
        return indices
    return indices[(..., *[None] * (len(shape) - indices.dim()))].expand(shape)


def _targets(case: Case, indices: Tensor) -> Tensor:
    """An index for each of a scatter's updates."""
    return _expanded(indices[(None,) * case.axis] if case.op == "scatter" else indices, case.shape)


def _flat_rows(params: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """A batch of tables as one, and the indices into that."""
    starts = torch.arange(len(params), device=params.device)[:, None] * params.shape[1]
    return params.flatten(0, 1), (indices.flatten(1) + starts).flatten()


def ours(case: Case) -> Function:
    shape = case.output_shape
    if case.op == "gather_nd":
        return torch_ops.gather_nd
    if case.op == "gather_scatter":
        return lambda x, sources, targets, weights, **rule: torch_ops.gather_scatter(
            x, sources, targets, len(x), weights=weights, **rule
        )
    if case.op == "gather_dot":
        return lambda x, sources, targets, _, **rule: torch_ops.gather_dot(
            x, sources, x, targets, **rule
        )
    if case.op == "scatter_nd":
        return partial(torch_ops.scatter_nd, size=shape[: case.indices_shape[1]])
    if case.op in ("scatter", "scatter_elements"):
        scatter = getattr(torch_ops, case.op)
        return lambda x, indices, **rule: scatter(
            x, indices, case.size, case.axis, reduce=case.reduce, **rule
        )
    if case.op == "gather_elements":
        return lambda x, indices, **rule: torch_ops.gather_elements(
            x, _expanded(indices, shape), case.axis, **rule
        )
    return lambda x, indices, offsets=None, weights=None, **rule: torch_ops.gather_reduce(
        x,
        indices,
        case.axis,
        case.batch_dims,
        reduce=case.reduce,
        offsets=offsets,
        weights=weights,
        **rule,
    )


def stock_ways(case: Case) -> list[Function]:
    """The usual one comes first."""
    shape = case.output_shape

    def gather(x: Tensor, indices: Tensor) -> Tensor:
        return x.gather(case.axis, _expanded(indices, shape))

    def select_rows(x: Tensor, indices: Tensor) -> Tensor:
        table, rows = _flat_rows(x, indices)
        return table.index_select(0, rows).view(*indices.shape, -1)

    def index_add(x: Tensor, indices: Tensor) -> Tensor:
        return x.new_zeros(shape).index_add_(case.axis, indices, x)

    def index_copy(x: Tensor, indices: Tensor) -> Tensor:
        return x.new_zeros(shape).index_copy_(case.axis, indices, x)

    def index_put(x: Tensor, indices: Tensor) -> Tensor:
        return x.new_zeros(shape).index_put_(indices.unbind(1), x, accumulate=True)

    def scatter(x: Tensor, indices: Tensor) -> Tensor:
        result, arguments = x.new_zeros(shape), (case.axis, _targets(case, indices), x)
        if case.reduce in ("sum", "last"):
            return (result.scatter_add_ if case.reduce == "sum" else result.scatter_)(*arguments)
        reduce = "amax" if case.reduce == "max" else case.reduce
        return result.scatter_reduce_(*arguments, reduce, include_self=False)

    def embedding_bag(
        x: Tensor, indices: Tensor, offsets: Tensor | None = None, weights: Tensor | None = None
    ) -> Tensor:
        if case.batch_dims:
            x, rows = _flat_rows(x, indices)
            indices = rows.view(-1, indices.shape[-1])
        ends = offsets is not None
        factors = None if weights is None else weights.to(x.dtype)
        bags = F.embedding_bag(
            indices,
            x,
            offsets,
            mode=case.reduce,
            per_sample_weights=factors,
            include_last_offset=ends,
        )
        return bags.view(shape)

    if case.op == "gather_elements":
        return [gather] if case.indices_shape == shape else [gather, select_rows]
    if case.op == "gather_nd":
        return [lambda x, indices: x[indices.unbind(1)]]
    if case.op == "gather_scatter":
        return [
            lambda x, sources, targets, weights: torch.zeros_like(x).index_add_(
                0, targets, x[sources] * weights[:, None]
            )
        ]
    if case.op == "gather_dot":
        return [lambda x, sources, targets, _: (x[sources] * x[targets]).sum(1)]
    if case.op == "scatter_nd":
        return [index_put]
    if case.op == "scatter" and case.reduce in ("sum", "last"):
        return [index_add if case.reduce == "sum" else index_copy, scatter]
    if case.op in ("scatter", "scatter_elements"):
        return [scatter]
    if case.batch_dims:
        return [lambda x, indices: select_rows(x, indices).max(2).values, embedding_bag]
    if case.bags or case.reduce != "sum":
        return [embedding_bag]
    return [embedding_bag, lambda x, indices: x[indices].sum(1)]


def shares_ties(case: Case) -> bool:
    """Whether stock PyTorch splits a gradient between equal maxima, where we choose the first."""
    return case.op.startswith("scatter") and case.reduce == "max"


def reference(case: Case) -> Function:
    stock = stock_ways(case)[0]

    def first_maximum(x: Tensor, indices: Tensor) -> Tensor:
        axis, count = case.axis, x.shape[case.axis]
        wins = x == stock(x.detach(), indices).gather(axis, _targets(case, indices))
        countdown = torch.arange(count, 0, -1, device=x.device, dtype=x.dtype)
        first = (
            count - stock(wins * countdown.view(-1, *[1] * (x.dim() - axis - 1)), indices).long()
        )
        return torch.cat([x, torch.zeros_like(x.narrow(axis, 0, 1))], axis).gather(axis, first)

    return first_maximum if shares_ties(case) else stock
