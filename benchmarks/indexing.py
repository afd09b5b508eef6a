"""The indexing suite's cases as PyTorch functions. Stock PyTorch has two good ways to do most."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_ops
from benchmarks.cases import Case

Function = Callable[..., Tensor]
OPERATORS = ("gather_elements", "gather_reduce", "scatter")


def _expanded(indices: Tensor, shape: list[int]) -> Tensor:
    return indices[(..., *[None] * (len(shape) - indices.dim()))].expand(shape)


def _flat_rows(params: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """A batch of tables as one, and the indices into that."""
    starts = torch.arange(len(params), device=params.device)[:, None] * params.shape[1]
    return params.flatten(0, 1), (indices.flatten(1) + starts).flatten()


def ours(case: Case) -> Function:
    shape = case.output_shape
    if case.op == "scatter":
        return partial(torch_ops.scatter, size=case.size, reduce=case.reduce)
    if case.op == "gather_elements":
        return lambda x, indices, **rule: torch_ops.gather_elements(
            x, _expanded(indices, shape), case.axis, **rule
        )
    return lambda x, indices, offsets=None, **rule: torch_ops.gather_reduce(
        x, indices, case.axis, case.batch_dims, reduce=case.reduce, offsets=offsets, **rule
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
        return x.new_zeros(shape).index_add_(0, indices, x)

    def scatter_add(x: Tensor, indices: Tensor) -> Tensor:
        return x.new_zeros(shape).scatter_add_(0, _expanded(indices, case.shape), x)

    def scatter_max(x: Tensor, indices: Tensor) -> Tensor:
        targets = _expanded(indices, case.shape)
        return x.new_zeros(shape).scatter_reduce_(0, targets, x, "amax", include_self=False)

    def embedding_bag(x: Tensor, indices: Tensor, offsets: Tensor | None = None) -> Tensor:
        if case.batch_dims:
            x, rows = _flat_rows(x, indices)
            indices = rows.view(-1, indices.shape[-1])
        ends = offsets is not None
        bags = F.embedding_bag(indices, x, offsets, mode=case.reduce, include_last_offset=ends)
        return bags.view(shape)

    if case.op == "gather_elements":
        return [gather] if case.indices_shape == shape else [gather, select_rows]
    if case.op == "scatter":
        return [index_add, scatter_add] if case.reduce == "sum" else [scatter_max]
    if case.reduce == "max":
        return [lambda x, indices: select_rows(x, indices).max(2).values, embedding_bag]
    return [embedding_bag] if case.bags else [embedding_bag, lambda x, indices: x[indices].sum(1)]


def shares_ties(case: Case) -> bool:
    """Whether stock PyTorch splits a gradient between equal maxima, where we choose the first."""
    return case.op == "scatter" and case.reduce == "max"


def reference(case: Case) -> Function:
    stock = stock_ways(case)[0]

    def first_maximum(x: Tensor, indices: Tensor) -> Tensor:
        wins = x == stock(x.detach(), indices)[indices]
        countdown = torch.arange(len(x), 0, -1, device=x.device, dtype=x.dtype)[:, None]
        first = len(x) - stock(wins * countdown, indices).long()
        return F.pad(x, (0, 0, 0, 1)).gather(0, first)

    return first_maximum if shares_ties(case) else stock
