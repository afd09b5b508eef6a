"""Pairs each operator with its lowering.

A lowering has its operator's name and takes the arguments by name. The operator has checked them
during export. Lowerings are traced below functionalization, so they change no tensor in place.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from torch_ops import _internals
from torch_ops._decompositions import (
    avg_pool,
    bags,
    checks,
    edges,
    gather,
    lp_pool,
    max_pool,
    permute,
    scatter,
)
from torch_ops._decompositions.tensors import is_channels_last, laid_out
from torch_ops._records import RECORDS, Record, by_name

_Function = Callable[..., Any]


def _without_guards() -> Any:
    """Tracing asks whether sizes are 1, or equal, and would tie the program to the answers."""
    return _internals.shapes_config.patch(backed_size_oblivious=True)


def _expansion(record: Record) -> _Function:
    """Export keeps a composite whole unless the table has it."""

    def expand(*values: Any, **options: Any) -> Any:
        composite = _internals.DispatchKey.CompositeImplicitAutograd
        # One that follows its input's layout needs true answers about the strides.
        with nullcontext() if record.layout_of else _without_guards():
            return record.operator._op_dk(composite, *values, **options)

    return expand


def _gives_channels_last(record: Record, arguments: dict[str, Any]) -> bool:
    if record.layout_of == "channels_last":
        return bool(arguments.pop("channels_last"))
    input = arguments[record.layout_of]
    per_axis = arguments.get("kernel_size", arguments.get("output_size"))
    return (per_axis is None or input.dim() == len(per_axis) + 2) and is_channels_last(input)


def _lowering(record: Record, function: _Function) -> _Function:
    def lower(*values: Any, **options: Any) -> Any:
        arguments = {
            name: value.lower() if isinstance(value, str) else value
            for name, value in by_name(record.operator, values, options).items()
        }
        channels_last = bool(record.layout_of) and _gives_channels_last(record, arguments)
        with _without_guards():
            results = function(**arguments)
            if not record.layout_of:
                return results
            if isinstance(results, tuple | list):
                return tuple(laid_out(result, channels_last) for result in results)
            return laid_out(results, channels_last)

    return lower


def table() -> dict[Any, _Function]:
    modules = (avg_pool, bags, checks, edges, gather, lp_pool, max_pool, permute, scatter)
    functions = {name: value for module in modules for name, value in vars(module).items()}
    return {
        record.operator: (
            _lowering(record, functions[name]) if name in functions else _expansion(record)
        )
        for name, record in RECORDS.items()
        if name in functions or record.is_composite
    }
