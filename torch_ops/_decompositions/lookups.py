"""Turns every way to index into positions on one axis, as ``torch.gather`` takes them.

csrc/ops/index/indexing.h names the groups of axes. A position of -1 is nowhere.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_ops._decompositions.tensors import Size, cast, merged, replaced


def resolved(
    indices: Tensor, sizes: Sequence[Size], tuples: bool, clamp: bool, wrap_negative: bool
) -> Tensor:
    """Positions in the flattened indexed axes."""
    wide = cast(indices, torch.int64)
    if not sizes:
        return wide.new_zeros(wide.shape[:-1])
    positions = None
    for number, size in enumerate(sizes):
        at = wide.select(-1, number) if tuples else wide
        if wrap_negative:
            at = torch.where(at < 0, at + size, at)
        if clamp:
            at = at.clamp(min=0).clamp(max=size - 1)
        is_outside = (at < 0) | (at >= size)
        if positions is not None:
            is_outside, at = is_outside | (positions < 0), positions * size + at
        positions = at.masked_fill(is_outside, -1)
    assert positions is not None
    return positions


def aligned(
    positions: Tensor, rank: int, axis: int, batch_dims: int, inner_dims: int = 0
) -> Tensor:
    """With ``rank`` axes, and all the lookups on ``axis``."""
    flat = merged(positions, batch_dims, positions.dim() - batch_dims - inner_dims)
    outer, slices = [1] * (axis - batch_dims), [1] * (rank - axis - 1 - inner_dims)
    return flat.view(replaced(flat.shape, batch_dims, *outer, flat.shape[batch_dims]) + slices)


def stretched(positions: Tensor, data: Tensor, axis: int) -> Tensor:
    """To the data's size on every other axis."""
    return positions.expand(replaced(data.shape, axis, positions.shape[axis]))
