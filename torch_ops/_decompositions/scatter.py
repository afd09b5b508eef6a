"""The primitives behind every scatter, and unpooling."""

import math
from typing import Any

import torch
from torch import Tensor

from torch_ops._decompositions.bins import Bins
from torch_ops._decompositions.checks import check_indices
from torch_ops._decompositions.gather import take
from torch_ops._decompositions.lookups import aligned, resolved
from torch_ops._decompositions.tensors import Size, cast, laid_out, merged, split, widened


def _binned(
    updates: Tensor,
    indices: Tensor,
    axis: int,
    batch_dims: int,
    inner_dims: int,
    axis_sizes: list[Size],
    **rule: bool,
) -> tuple[Tensor, Bins]:
    positions = resolved(indices, axis_sizes, **rule)
    values = merged(updates, axis, positions.dim() - batch_dims - inner_dims)
    positions = aligned(positions, values.dim(), axis, batch_dims, inner_dims)
    return values, Bins(positions, axis, math.prod(axis_sizes))


def _scatter(updates: Tensor, reduce: str, **where: Any) -> Tensor:
    values, bins = _binned(updates, **where)
    return split(laid_out(bins.reduced(values, reduce)), bins.axis, where["axis_sizes"])


_scatter_extreme = _scatter


def _scatter_extreme_with_winners(updates: Tensor, reduce: str, **where: Any) -> tuple[Tensor, ...]:
    values, bins = _binned(updates, **where)
    winners = bins.winners(values, reduce)
    results = take(values, bins.axis, winners), winners
    return tuple(split(laid_out(result), bins.axis, where["axis_sizes"]) for result in results)


def _scatter_product(updates: Tensor, **where: Any) -> Tensor:
    values, bins = _binned(updates, **where)
    return split(laid_out(bins.product(values)), bins.axis, where["axis_sizes"])


def _gather_adjoint(grad: Tensor, distinct: bool, **where: Any) -> Tensor:
    return _scatter(grad, "sum", **where)


def _scatter_softmax(values: Tensor, log: bool, skips: bool, **where: Any) -> Tensor:
    wide, bins = _binned(widened(values), **where)
    positions = bins.slots.masked_fill(bins.slots == bins.count, -1)
    shifts = bins.reduced(wide, "max").nan_to_num(math.nan, math.nan, 0).detach()
    shifted = (wide - take(shifts, bins.axis, positions)).masked_fill(positions < 0, -math.inf)
    sums = bins.total(shifted.exp(), "sum")
    logs = shifted - take(sums.masked_fill(sums == 0, 1).log(), bins.axis, positions)
    logs = logs.masked_fill(shifted == -math.inf, -math.inf)
    return laid_out(cast(logs if log else logs.exp(), values.dtype))


def max_unpool(input: Tensor, indices: Tensor, output_size: list[Size]) -> Tensor:
    pixels, axis = math.prod(output_size), input.dim() - len(output_size)
    check_indices(indices, [pixels], False, "max_unpool")
    bins = Bins(cast(indices, torch.int64).flatten(axis), axis, pixels)
    return split(bins.reduced(input.flatten(axis), "last"), axis, output_size)
