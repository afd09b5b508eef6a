"""Support for DTensor."""

from functools import partial

from torch.distributed.tensor import DTensor
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from torch_ops._convert import supported_tensor_types
from torch_ops._records import PRIMITIVES
from torch_ops._rules import sharding

__all__ = ["register"]


def register() -> None:
    """Lets the operators take DTensors. Call it in each process; a second call does no harm.

    Pooling runs on batch and channel shards, depth/space on batch shards, and gather on batch
    shards or on sharded indices into replicated ``params``, all without communication. So do sums
    over sharded edges, which give a partial sum, and every reduction of sharded features. DTensor
    redistributes any other placement first.
    """
    propagator = DTensor._op_dispatcher.sharding_propagator
    for record in PRIMITIVES:
        if record.dense_twin:  # a DTensor cannot hold a sparse gradient
            continue
        op = record.operator
        register_sharding(op)(partial(sharding.choices, record))
        # By default DTensor's cache ignores lists and strings, and so confuses different windows.
        keywords = [argument.name for argument in op._schema.arguments if argument.kwarg_only]
        propagator.op_to_schema_info[op] = RuntimeSchemaInfo(1, keywords, needs_pytree=True)
    supported_tensor_types.add(DTensor)
