"""The primitives behind ``gather_reduce``: a gather, and then a scatter into the bags."""

import math
from typing import Any

import torch
from torch import Tensor

from torch_ops._decompositions.bins import Bins
from torch_ops._decompositions.gather import take
from torch_ops._decompositions.lookups import aligned, resolved
from torch_ops._decompositions.tensors import Size, cast, counting, laid_out, split, widened


def bag_numbers(
    indices: Tensor, offsets: Tensor | None, batch_dims: int
) -> tuple[Tensor, list[Size]]:
    """Each index's bag, or -1, and the bags' shape."""
    if offsets is None:
        shape = list(indices.shape[batch_dims:-1])
        return counting(math.prod(shape), indices).view(*shape, 1), shape
    count = offsets.shape[-1] - 1
    edges = cast(offsets, torch.int64).cummax(-1).values
    places = laid_out(counting(indices.shape[-1], indices).expand_as(indices))
    numbers = torch.searchsorted(edges, places, right=True) - 1
    return numbers.masked_fill(numbers == count, -1), [count]


def _bagged(
    params: Tensor,
    indices: Tensor,
    offsets: Tensor | None,
    axis: int,
    batch_dims: int,
    **rule: bool,
) -> tuple[Tensor, Bins, list[Size]]:
    """The aligned positions to gather, and their bags, and the bags' shape."""
    positions = resolved(indices, [params.shape[axis]], tuples=False, **rule)
    numbers, shape = bag_numbers(indices, offsets, batch_dims)
    numbers = torch.where(positions < 0, -1, numbers)
    bags = Bins(aligned(numbers, params.dim(), axis, batch_dims), axis, math.prod(shape))
    return aligned(positions, params.dim(), axis, batch_dims), bags, shape


def _gather_sum(params: Tensor, reduce: str, **where: Any) -> Tensor:
    positions, bags, shape = _bagged(params, **where)
    # The shares of a mean's gradient must not be rounded before they are summed.
    values = take(widened(params) if reduce == "mean" else params, bags.axis, positions)
    return split(laid_out(cast(bags.reduced(values, reduce), params.dtype)), bags.axis, shape)


def _gather_extreme_with_winners(params: Tensor, reduce: str, **where: Any) -> tuple[Tensor, ...]:
    positions, bags, shape = _bagged(params, **where)
    values = take(params, bags.axis, positions)
    winners = take((positions + 1).expand_as(values), bags.axis, bags.winners(values, reduce)) - 1
    results = take(params, bags.axis, winners), winners
    return tuple(split(laid_out(result), bags.axis, shape) for result in results)


def _gather_extreme(**arguments: Any) -> Tensor:
    return _gather_extreme_with_winners(**arguments)[0]
