"""DTensor sharding rules.

A rule lists the placements under which each rank can work on its own shards. DTensor picks the
one that is cheapest to reach.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.distributed.tensor import Partial, Placement, Replicate, Shard

from torch_ops._records import Record, by_name

Arguments: TypeAlias = dict[str, Any]  # with a tensor's description in its place
# The placements of the results, then those of the tensor arguments.
Choices: TypeAlias = list[tuple[list[Placement], list[Placement]]]


def _all_alike(record: Record, axes: int) -> Choices:
    """Every tensor is replicated, or every one is sharded on the same one of the first axes."""
    schema = record.operator._schema
    tensors = sum(isinstance(parameter.type, torch.TensorType) for parameter in schema.arguments)
    placements = [Replicate(), *map(Shard, range(axes))]
    return [([placement] * len(schema.returns), [placement] * tensors) for placement in placements]


def _planes(record: Record, arguments: Arguments) -> Choices:
    """The first list in a pooling schema has an entry for each spatial axis."""
    parameters = record.operator._schema.arguments
    per_axis = next(p for p in parameters if isinstance(p.type, torch.ListType))
    return _all_alike(record, arguments[parameters[0].name].ndim - len(arguments[per_axis.name]))


def _images(record: Record, arguments: Arguments) -> Choices:
    return _all_alike(record, axes=1)


def _lookups(record: Record, arguments: Arguments) -> Choices:
    # A lookup's coordinates stay together.
    return _all_alike(record, arguments["indices"].ndim - (len(arguments["axis_sizes"]) != 1))


class _GatherSplit(NamedTuple):
    params: Placement
    indices: Placement
    result: Placement


def _gather_splits(arguments: Arguments) -> Iterator[_GatherSplit]:
    axis, batch_dims = arguments["axis"], arguments["batch_dims"]
    yield _GatherSplit(Replicate(), Replicate(), Replicate())
    for dim in range(axis):
        yield _GatherSplit(Shard(dim), Shard(dim) if dim < batch_dims else Replicate(), Shard(dim))
    indices, tuples = arguments["indices"], arguments["tuples"]
    for dim in range(batch_dims, indices.ndim - tuples):
        yield _GatherSplit(Replicate(), Shard(dim), Shard(axis + dim - batch_dims))
    # Where the axes of a slice start, in params and in the result.
    read = axis + (indices.shape[-1] if tuples else 1)
    written = axis + indices.ndim - tuples - batch_dims
    is_adjoint = "grad" in arguments
    for dim in range(
        arguments["grad"].ndim - written if is_adjoint else arguments["params"].ndim - read
    ):
        yield _GatherSplit(Shard(read + dim), Replicate(), Shard(written + dim))


def _gather(record: Record, arguments: Arguments) -> Choices:
    return [([split.result], [split.params, split.indices]) for split in _gather_splits(arguments)]


def _scatter(record: Record, arguments: Arguments) -> Choices:
    choices: Choices = []
    for split in _gather_splits(arguments):
        # Ranks that read the same params at different indices each hold a part of the sum.
        is_partial = split.params.is_replicate() and split.indices.is_shard()
        choices.append(([Partial() if is_partial else split.params], [split.result, split.indices]))
    return choices


_RULES = {
    "planes": _planes,
    "images": _images,
    "gather": _gather,
    "scatter": _scatter,
    "lookups": _lookups,
}


def choices(record: Record, *values: Any, **options: Any) -> Choices:
    return _RULES[record.split](record, by_name(record.operator, values, options))
