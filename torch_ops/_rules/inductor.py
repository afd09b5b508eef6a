"""Lets the operators work in the layouts that Inductor chooses. Importing this registers the rules.

Inductor runs convolutions channels-last whatever the traced model did. An operator that insisted on
the traced layout would cost a transposing copy before it and another after.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from torch._inductor import config, ir
from torch._inductor.lowering import fallback_handler, register_lowering
from torch._inductor.virtualized import V

from torch_ops._records import PRIMITIVES, RECORDS, Record, by_name, call_by_name

Operator: TypeAlias = Any
Buffer: TypeAlias = Any  # a tensor of the graph being lowered
Arguments: TypeAlias = dict[str, Any]
# A rule changes the arguments in place, and returns the operator to call.
Rule: TypeAlias = Callable[[Operator, Arguments], Operator]


def _is_channels_last(tensor: Buffer, if_either: bool = False) -> bool:
    """Fixes the layout, if it was still open, as whatever suits the tensor's producer."""
    channels, *pixels = tensor.get_size()[1:]
    if channels == 1 or all(size == 1 for size in pixels):
        return if_either
    _, layout = ir.as_storage_and_layout(ir.ExternKernel.realize_input(tensor))
    return bool(layout.stride[1] == 1)


def _in_layout(tensor: Buffer, channels_last: bool) -> Buffer:
    """This costs no copy if the tensor is still to be computed."""
    rank = len(tensor.get_size())
    order = [rank - 1, 0, *range(rank - 2, 0, -1)] if channels_last else range(rank - 1, -1, -1)
    return ir.ExternKernel.require_stride_order(tensor, list(order))


def _may_exceed(size: Any, limit: int) -> bool:
    return not V.graph.sizevars.statically_known_leq(size, limit)


def _can_grow(arguments: Arguments) -> bool:
    """Whether one pixel can give several."""
    if "output_size" in arguments:
        return any(_may_exceed(size, 1) for size in arguments["output_size"])
    kernel, padding = arguments["kernel_size"], arguments["padding"]
    sides = len(padding) // len(kernel)
    return any(
        _may_exceed(padding[sides * axis] + padding[sides * (axis + 1) - 1] - size, -1)
        for axis, size in enumerate(kernel if padding else [])
    )


def _pool(op: Operator, arguments: Arguments) -> Operator:
    """A dynamic image may turn out to be one pixel, which counts as contiguous. If the operator
    makes several of it, the result is contiguous too, so it has to be that at every size."""
    sizes = arguments["input"].get_size()[2:]
    if all(size == 1 or not size.is_number for size in sizes) and _can_grow(arguments):
        arguments["input"] = _in_layout(arguments["input"], channels_last=False)
    return op


# Each of these is its twin, but for being told its layout.
_TWINS = {"depth_to_space": "_space_to_depth_adjoint", "space_to_depth": "_depth_to_space_adjoint"}


def _rearrange(op: Operator, arguments: Arguments) -> Operator:
    """A layout that is told holds for one channel or one pixel too."""
    arguments["channels_last"] = _is_channels_last(arguments["input"])
    arguments["grad"] = arguments.pop("input")
    return RECORDS[_TWINS[op._opname]].operator


def _follow(op: Operator, arguments: Arguments) -> Operator:
    """For operators that were told the traced layout of the forward pass."""
    guide = "offsets" if "offsets" in arguments else "grad"
    channels_last = _is_channels_last(arguments[guide], if_either=arguments["channels_last"])
    arguments["channels_last"] = channels_last
    if guide != "grad" and "grad" in arguments:
        arguments["grad"] = _in_layout(arguments["grad"], channels_last)
    return op


def _as_given(op: Operator, arguments: Arguments) -> Operator:
    return op


def _rule_for(record: Record) -> Rule:
    if record.layout_of == "channels_last":
        return _follow
    if record.name in _TWINS:
        return _rearrange
    return _pool if record.split == "planes" else _as_given


def _lower(record: Record, rule: Rule, *values: Any, **options: Any) -> Any:
    arguments = by_name(record.operator, values, options)
    with config.patch(comprehensive_padding=False):  # a kernel would copy a padded input
        chosen = rule(record.operator, arguments)
        return call_by_name(chosen, arguments, fallback_handler(chosen))


for _record in PRIMITIVES:
    if _record.layout_of:
        _lowering = partial(_lower, _record, _rule_for(_record))
        register_lowering(_record.operator, type_promotion_kind=None)(_lowering)
