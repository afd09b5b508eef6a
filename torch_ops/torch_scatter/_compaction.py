"""Moves the bins that an index names into a small table, and back.

Every size is known beforehand, so each step can be traced, mapped and differentiated.
"""

import torch
from torch import Tensor

from torch_ops.torch_scatter._bins import Bins, reduced, resized, smaller, with_axes_of


def counting(like: Tensor, dim: int, count: int) -> Tensor:
    steps = with_axes_of(like, torch.arange(count, device=like.device), dim)
    return steps.expand(resized(list(like.shape), dim, count))


def compacted(bins: Bins) -> tuple[Bins, Bins]:
    """Which bin each slot of the small table holds, and which slot each element goes to.

    There are as many slots as indices. Those left over hold bins that no index names, since a bin
    that was written back twice would get its gradient twice.
    """
    numbers, dim, size, is_vector = bins
    count = numbers.size(dim)
    slots = smaller(count, size)
    ordered, order = numbers.long().sort(dim)
    before = torch.cat([ordered.new_full(resized(list(ordered.shape), dim, 1), -1), ordered], dim)
    is_first = ordered != before.narrow(dim, 0, count)
    ranks = is_first.cumsum(dim) - 1

    uses = reduced(Bins(ordered, dim, slots, is_vector), torch.ones_like(ranks), "max")
    spares = uses.sort(dim)[1]  # of the first bins, those that are not named come first
    after_ranks = counting(ordered, dim, slots) + is_first.sum(dim, keepdim=True)
    places = Bins(torch.cat([ranks, after_ranks], dim), dim, slots, is_vector)
    held = reduced(places, torch.cat([ordered, spares], dim), "last")
    chosen = reduced(Bins(order, dim, count, is_vector), ranks, "last")
    return Bins(held, dim, size, is_vector), Bins(chosen, dim, slots, is_vector)


def write_back(held: Bins, table: Tensor, out: Tensor) -> None:
    """Inductor keeps ``index_put_`` in place, but would copy ``out`` for ``scatter_``."""
    shape = list(table.shape[: held.dim + 1] if held.is_vector else table.shape)
    numbers = held.numbers.reshape(held.numbers.shape[: len(shape)])
    coordinates: list[Tensor | None] = []
    for axis, size in enumerate(shape):
        steps = numbers if axis == held.dim else counting(numbers, axis, size)
        coordinates.append(steps.expand(shape))
    torch.ops.aten.index_put_(out, coordinates, table)
