"""DTensor sharding rules.

A rule lists the placements under which each rank can work on its own shards. DTensor picks the
one that is cheapest to reach.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.distributed.tensor import Partial, Placement, Replicate, Shard

from torch_ops._records import Record, by_name
from torch_ops._rules import edges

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


def _lists(record: Record, arguments: Arguments) -> Choices:
    return _all_alike(record, arguments[record.operator._schema.arguments[0].name].ndim - 1)


class _GatherSplit(NamedTuple):
    params: Placement
    indices: Placement
    result: Placement

    @property
    def is_of_lookups(self) -> bool:
        return self.params.is_replicate() and self.indices.is_shard()

    def of_integers(self, arguments: Arguments) -> list[Placement]:
        """Offsets have the batch axes of the indices, and no other axis of either is sharded."""
        return [self.indices] * (1 if arguments.get("offsets") is None else 2)


def _gather_splits(arguments: Arguments, data: str) -> Iterator[_GatherSplit]:
    """csrc/ops/index/indexing.h has the axes. Data that are not `params` are shaped as a result."""
    axis, batch_dims, indices = arguments["axis"], arguments["batch_dims"], arguments["indices"]
    yield _GatherSplit(Replicate(), Replicate(), Replicate())
    for dim in range(axis):
        yield _GatherSplit(Shard(dim), Shard(dim) if dim < batch_dims else Replicate(), Shard(dim))

    tuples, inner_dims = arguments.get("tuples", False), arguments.get("inner_dims", 0)
    lookups_end = indices.ndim - inner_dims - (tuples or "offsets" in arguments)
    for dim in range(batch_dims, lookups_end):
        yield _GatherSplit(Replicate(), Shard(dim), Shard(axis + dim - batch_dims))

    # Where the axes that follow start, in params and in the result.
    read = axis + (indices.shape[-1] if tuples else 1)
    written = axis + lookups_end - batch_dims + (arguments.get("offsets") is not None)
    for dim in range(arguments[data].ndim - (read if data == "params" else written)):
        shared = Shard(lookups_end + dim) if dim < inner_dims else Replicate()
        yield _GatherSplit(Shard(read + dim), shared, Shard(written + dim))


def _indexing(record: Record, arguments: Arguments) -> Choices:
    schema = record.operator._schema
    choices: Choices = []
    for split in _gather_splits(arguments, schema.arguments[0].name):
        if split.is_of_lookups and record.split == "bins":
            continue
        data, result = split.params, split.result
        if "params" not in arguments:
            # Ranks that send to the same bins from different indices each hold a part of the sum.
            data, result = split.result, Partial() if split.is_of_lookups else split.params
        choices.append(([result] * len(schema.returns), [data, *split.of_integers(arguments)]))
    return choices


def _groups(record: Record, arguments: Arguments) -> Choices:
    names = ("values", "factors", "terms")
    data = [arguments[name] for name in names if arguments.get(name) is not None]
    count, rank = len(data), data[0].ndim
    axis, batch_dims, inner_dims = (
        arguments[name] for name in ("axis", "batch_dims", "inner_dims")
    )
    choices: Choices = [([Replicate()], [Replicate()] * (count + 1))]
    for dim in range(rank):
        if dim != axis and not axis < dim <= axis + inner_dims:
            indices = Shard(dim) if dim < batch_dims else Replicate()
            choices.append(([Shard(dim)], [*[Shard(dim)] * count, indices]))
    return choices


def _edge_splits(arguments: Arguments) -> Iterator[dict[str, int]]:
    """The axis to shard in each shape of tensor that has it."""
    axis, batch_dims, shared = (arguments[name] for name in ("axis", "batch_dims", "shared_axes"))
    is_listed, is_ragged = (arguments[name] is not None for name in ("targets", "offsets"))
    lookup_dims: int = arguments["sources"].ndim - batch_dims
    target_dims = 1 if is_listed or is_ragged else lookup_dims - 1
    rank = (
        arguments["params"].ndim
        if "params" in arguments
        else arguments["grad"].ndim - target_dims + 1
    )

    def in_weights(dim: int) -> int:
        return dim - sum(1 for other in shared if other < dim) + (lookup_dims - 1) * int(dim > axis)

    for dim in range(batch_dims):
        yield dict.fromkeys(["params", "results", "weights", "indices", "counts"], dim)
    for dim in [*range(batch_dims, axis), *range(axis + 1, rank)]:
        nodes = {"params": dim, "results": dim + (target_dims - 1) * (dim > axis)}
        yield nodes if dim in shared else nodes | {"weights": in_weights(dim)}
    for dim in range(0 if is_ragged else lookup_dims):
        lookups = {"indices": batch_dims + dim, "weights": in_weights(axis) + dim}
        if not is_listed and dim < target_dims:  # whole bags
            yield lookups | {"results": axis + dim, "counts": batch_dims + dim}
        elif arguments.get("gate") in ("none", "softmax"):  # a maximum must see all of its edges
            yield lookups


def _edges(record: Record, arguments: Arguments) -> Choices:
    """A result that lacks the sharded axis is a sum over it, of which each rank holds a part."""
    if arguments["sparse_grad"]:
        raise NotImplementedError("gather_reduce: a DTensor cannot have a sparse gradient")
    schema, tensors = record.operator._schema, edges.tensors_of(arguments)
    inputs = [tensors[p.name] for p in schema.arguments if p.name in tensors]
    result = edges.result_of(arguments)
    choices: Choices = [([Replicate()] * len(schema.returns), [Replicate()] * len(inputs))]
    for dims in _edge_splits(arguments):
        placements: list[Placement] = [
            Shard(dims[shaped]) if shaped in dims else Replicate() for shaped in inputs
        ]
        placement = Shard(dims[result]) if result in dims else Partial()
        choices.append(([placement] * len(schema.returns), placements))
    return choices


_RULES = {
    "planes": _planes,
    "images": _images,
    "gather": _indexing,
    "scatter": _indexing,
    "bins": _indexing,
    "groups": _groups,
    "lookups": _lookups,
    "lists": _lists,
    "edges": _edges,
}


def choices(record: Record, *values: Any, **options: Any) -> Choices:
    return _RULES[record.split](record, by_name(record.operator, values, options))
