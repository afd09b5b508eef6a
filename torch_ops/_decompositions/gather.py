"""The primitive behind every gather."""

import torch
from torch import Tensor

from torch_ops._decompositions.lookups import aligned, resolved, stretched
from torch_ops._decompositions.tensors import cast, gatherable, merged, replaced, split


def take(table: Tensor, axis: int, positions: Tensor) -> Tensor:
    """Aligned positions that are nowhere give zeros, and no gradient."""
    rows, size = gatherable(table), table.shape[axis]
    if isinstance(size, int) and size > 0:
        picked = rows.gather(axis, stretched(positions.clamp(min=0), rows, axis))
        return cast(picked.masked_fill(positions < 0, 0), table.dtype)
    # The table may be empty at run time, with no row to read in vain.
    rows = torch.cat([rows.new_zeros(replaced(rows.shape, axis, 1)), rows], axis)
    return cast(rows.gather(axis, stretched(positions + 1, rows, axis)), table.dtype)


def _gather(
    params: Tensor,
    indices: Tensor,
    axis: int,
    batch_dims: int,
    tuples: bool,
    inner_dims: int,
    **rule: bool,
) -> Tensor:
    coordinates = int(indices.shape[-1]) if tuples else 1
    positions = resolved(indices, params.shape[axis : axis + coordinates], tuples, **rule)
    table = merged(params, axis, coordinates)
    picked = take(table, axis, aligned(positions, table.dim(), axis, batch_dims, inner_dims))
    return split(picked, axis, positions.shape[batch_dims : positions.dim() - inner_dims])


_sparse_gather = _gather
