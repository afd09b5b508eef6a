"""DTensor sharding rules.

A rule lists the placements under which each rank can work on its own shards. DTensor picks the
one that is cheapest to reach. Only primitive operators need one.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from torch_ops._convert import supported_tensor_types

__all__ = ["register"]

# The placements of the results, then those of the tensor arguments.
_Choices = list[tuple[list[Placement], list[Placement]]]


class _Spec(Protocol):
    ndim: int


def _all_alike(axes: int, results: int = 1, tensors: int = 1) -> _Choices:
    """Every tensor is replicated, or every one is sharded on the same one of the first axes."""
    placements = [Replicate(), *map(Shard, range(axes))]
    return [([placement] * results, [placement] * tensors) for placement in placements]


def _pooling(
    data: _Spec, *arguments: Any, results: int = 1, tensors: int = 1, **options: Any
) -> _Choices:
    kernel_size = next(argument for argument in arguments if isinstance(argument, list | tuple))
    return _all_alike(data.ndim - len(kernel_size), results, tensors)


def _depth_space(*arguments: Any) -> _Choices:
    return _all_alike(axes=1)


def _checked_indices(indices: _Spec, axis_sizes: list[int], *rest: Any) -> _Choices:
    # A tuple's coordinates stay together.
    return _all_alike(indices.ndim if len(axis_sizes) == 1 else indices.ndim - 1)


class _GatherSplit(NamedTuple):
    params: Placement
    indices: Placement
    result: Placement


def _gather_splits(
    indices: _Spec, axis: int, batch_dims: int, tuples: bool
) -> Iterator[_GatherSplit]:
    yield _GatherSplit(Replicate(), Replicate(), Replicate())
    for dim in range(axis):
        yield _GatherSplit(Shard(dim), Shard(dim) if dim < batch_dims else Replicate(), Shard(dim))
    for dim in range(batch_dims, indices.ndim - tuples):
        yield _GatherSplit(Replicate(), Shard(dim), Shard(axis + dim - batch_dims))


def _gather(
    params: _Spec, indices: _Spec, axis: int, batch_dims: int, tuples: bool, *rest: Any
) -> _Choices:
    splits = _gather_splits(indices, axis, batch_dims, tuples)
    return [([split.result], [split.params, split.indices]) for split in splits]


def _gather_adjoint(
    grad: _Spec, indices: _Spec, axis: int, batch_dims: int, tuples: bool, *rest: Any
) -> _Choices:
    choices: _Choices = []
    for split in _gather_splits(indices, axis, batch_dims, tuples):
        # Ranks that read the same params at different indices each hold a part of the sum.
        is_partial = split.params.is_replicate() and split.indices.is_shard()
        choices.append(([Partial() if is_partial else split.params], [split.result, split.indices]))
    return choices


_RULES: dict[str, Callable[..., _Choices]] = {
    "max_pool": _pooling,
    "_max_pool_with_offsets": partial(_pooling, results=2),
    "_window_select": partial(_pooling, tensors=2),
    "_window_select_adjoint": partial(_pooling, tensors=2),
    "_window_indices": _pooling,
    "avg_pool": _pooling,
    "_avg_pool_adjoint": _pooling,
    "quantized_avg_pool": _pooling,
    "depth_to_space": _depth_space,
    "_depth_to_space_adjoint": _depth_space,
    "space_to_depth": _depth_space,
    "_space_to_depth_adjoint": _depth_space,
    "_checked_indices": _checked_indices,
    "_gather": _gather,
    "_gather_adjoint": _gather_adjoint,
}


def register() -> None:
    """Lets the operators take DTensors. Call it in each process; a second call does no harm.

    Pooling runs on batch and channel shards, depth/space on batch shards, and gather on batch
    shards or on sharded indices into replicated ``params``, all without communication. DTensor
    redistributes any other placement first.
    """
    propagator = DTensor._op_dispatcher.sharding_propagator
    for name, rule in _RULES.items():
        op = getattr(torch.ops.torch_ops, name).default
        register_sharding(op)(rule)
        # By default DTensor's cache ignores lists and strings, and so confuses different windows.
        keywords = [argument.name for argument in op._schema.arguments if argument.kwarg_only]
        propagator.op_to_schema_info[op] = RuntimeSchemaInfo(1, keywords, needs_pytree=True)
    supported_tensor_types.add(DTensor)
