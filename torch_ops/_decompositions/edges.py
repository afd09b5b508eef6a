"""The primitives on edges, which here do hold the messages.

csrc/ops/edges/graph.h has the shapes. A call that only a backward pass makes is left as it is.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from torch_ops._decompositions.bags import bag_numbers
from torch_ops._decompositions.bins import Bins
from torch_ops._decompositions.gather import take
from torch_ops._decompositions.lookups import aligned, resolved
from torch_ops._decompositions.tensors import (
    Size,
    along,
    cast,
    counting,
    laid_out,
    merged,
    split,
    summable,
)


class _Graph:
    """Its tensors have all the axes of params, with every node or edge of an entry on ``axis``."""

    def __init__(
        self,
        params: Tensor,
        sources: Tensor,
        targets: Tensor | None,
        offsets: Tensor | None,
        axis_sizes: list[Size],
        axis: int,
        batch_dims: int,
        shared_axes: list[int],
        sparse_grad: bool,
        **rule: bool,
    ) -> None:
        self.axis, self.shared_axes, self.rank = axis, sorted(shared_axes), params.dim()
        self.batch_dims, self.lookup_shape = batch_dims, sources.shape[batch_dims:]
        starts = resolved(sources, axis_sizes[:1], tuples=False, **rule)
        if targets is None:
            ends, self.target_shape = bag_numbers(sources, offsets, batch_dims)
        else:
            ends, self.target_shape = (
                resolved(targets, axis_sizes[1:], False, **rule),
                axis_sizes[1:],
            )
        self.is_regular = targets is None and offsets is None
        is_skipped = (starts < 0) | (ends < 0)
        self.sources, self.targets = (
            aligned(torch.where(is_skipped, -1, end), self.rank, axis, batch_dims)
            for end in (starts, ends)
        )
        self.bins = Bins(self.targets, axis, math.prod(self.target_shape))

    def products(
        self,
        params: Tensor,
        weights: Tensor | None,
        dtype: torch.dtype,
        is_dropped: Tensor | None = None,
    ) -> Tensor:
        """The caller ignores those that are dropped, so no infinity may reach their gradients."""
        rows = take(cast(params, dtype), self.axis, self.sources)
        is_dropped = self.sources < 0 if is_dropped is None else is_dropped | (self.sources < 0)
        if weights is None:
            return rows
        first = self.axis - sum(axis < self.axis for axis in self.shared_axes)
        weights = merged(cast(weights, dtype), first, len(self.lookup_shape))
        for axis in self.shared_axes:
            weights = weights.unsqueeze(axis)
        return rows.masked_fill(is_dropped, 0) * weights.masked_fill(is_dropped, 0)

    def at_targets(self, results: Tensor) -> Tensor:
        return take(merged(results, self.axis, len(self.target_shape)), self.axis, self.targets)

    def as_result(self, totals: Tensor) -> Tensor:
        return split(laid_out(totals), self.axis, self.target_shape)


def _promoted(*tensors: Tensor | None) -> torch.dtype:
    return functools.reduce(torch.promote_types, (t.dtype for t in tensors if t is not None))


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype


def _edge_sum(
    params: Tensor,
    weights: Tensor | None,
    counts: Tensor | None,
    gate: str,
    gate_params: Tensor | None,
    gate_weights: Tensor | None,
    gate_results: Tensor | None,
    **where: Any,
) -> Any:
    if gate not in ("none", "softmax"):
        return NotImplemented
    graph, dtype = _Graph(params, **where), _promoted(params, weights, gate_params, gate_weights)
    messages = graph.products(params, weights, _wide(dtype))
    if gate_params is not None and gate_results is not None:
        is_closed = graph.products(gate_params, gate_weights, dtype) == -math.inf
        exponents = graph.products(gate_params, gate_weights, dtype, is_closed).masked_fill(
            is_closed, -math.inf
        )
        messages = messages * (exponents - graph.at_targets(gate_results)).exp()
    totals = graph.bins.total(summable(messages), "sum")
    if counts is not None:
        totals = totals / aligned(counts, graph.rank, graph.axis, graph.batch_dims).clamp(min=1)
    return graph.as_result(cast(totals, dtype))


def _edge_dot(
    params: Tensor,
    grad: Tensor,
    counts: Tensor | None,
    gate: str,
    gate_params: Tensor | None,
    gate_weights: Tensor | None,
    gate_results: Tensor | None,
    **where: Any,
) -> Any:
    if counts is not None or gate != "none" or list(where["shared_axes"]) != [params.dim() - 1]:
        return NotImplemented
    graph, dtype = _Graph(params, **where), _promoted(params, grad)
    products = graph.products(params, None, _wide(dtype)) * graph.at_targets(
        cast(grad, _wide(dtype))
    )
    return split(laid_out(cast(products.sum(-1), dtype)), graph.axis, graph.lookup_shape)


def _edge_extreme_with_choices(
    params: Tensor, weights: Tensor | None, reduce: str, shares_ties: bool, **where: Any
) -> tuple[Tensor, Tensor]:
    graph, dtype = _Graph(params, **where), _promoted(params, weights)
    messages = graph.products(params, weights, dtype)
    if shares_ties:
        values = graph.as_result(graph.bins.sharing_ties(messages, reduce))
        return values, values.detach().clone()
    winners = graph.bins.winners(messages, reduce)
    numbers = along(counting(messages.shape[graph.axis], winners), graph.axis - graph.rank)
    loses = take(winners, graph.axis, graph.targets) != numbers
    values = take(graph.products(params, weights, dtype, loses), graph.axis, winners)
    if graph.is_regular:
        starts = counting(graph.bins.count, winners) * graph.lookup_shape[-1]
        winners = torch.where(winners < 0, -1, winners - along(starts, graph.axis - graph.rank))
    return graph.as_result(values), graph.as_result(winners)


def _edge_extreme(**arguments: Any) -> Tensor:
    return _edge_extreme_with_choices(**arguments)[0]


def _group(indices: Tensor, size: Size, **rule: bool) -> tuple[Tensor, Tensor]:
    keys, order = resolved(indices, [size], tuples=False, **rule).sort(stable=True)
    bins = counting(size + 1, indices).expand(*indices.shape[:-1], -1)
    return laid_out(order), torch.searchsorted(laid_out(keys), laid_out(bins))
