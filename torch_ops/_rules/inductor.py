"""Lets the operators work in the layouts that Inductor chooses. Importing this registers the rules.

Inductor runs convolutions channels-last whatever the traced model did. An operator that insisted on
the traced layout would cost a transposing copy before it and another after.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from torch._inductor import config, ir
from torch._inductor.lowering import fallback_handler, register_lowering

from torch_ops._library import by_name

Operator: TypeAlias = Any
Buffer: TypeAlias = Any  # a tensor of the graph being lowered
Arguments: TypeAlias = dict[str, Any]
ops = torch.ops.torch_ops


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


def _pool(op: Operator, arguments: Arguments) -> Operator:
    """A dynamic image may turn out to be one pixel, which counts as contiguous. If padding then
    makes several of it, the result is contiguous too, so it has to be that at every size."""
    kernel, padding = arguments["kernel_size"], arguments["padding"]
    sides = len(padding) // len(kernel)
    can_grow = any(
        padding[sides * axis] + padding[sides * (axis + 1) - 1] >= size
        for axis, size in enumerate(kernel if padding else [])
    )
    sizes = arguments["input"].get_size()[2:]
    if can_grow and all(size == 1 or not size.is_number for size in sizes):
        arguments["input"] = _in_layout(arguments["input"], channels_last=False)
    return op


def _rearrange(twin: Operator, op: Operator, arguments: Arguments) -> Operator:
    """The twin is told the layout, which therefore holds for one channel or one pixel too."""
    arguments["channels_last"] = _is_channels_last(arguments["input"])
    arguments["grad"] = arguments.pop("input")
    return twin


def _follow(guide: str, op: Operator, arguments: Arguments) -> Operator:
    """For operators that were told the traced layout of the forward pass."""
    channels_last = _is_channels_last(arguments[guide], if_either=arguments["channels_last"])
    arguments["channels_last"] = channels_last
    if guide != "grad" and "grad" in arguments:
        arguments["grad"] = _in_layout(arguments["grad"], channels_last)
    return op


# A rule changes the arguments in place, and returns the operator to call.
_RULES: dict[str, Callable[[Operator, Arguments], Operator]] = {
    "max_pool": _pool,
    "_max_pool_with_offsets": _pool,
    "_window_select": _pool,
    "_window_select_adjoint": partial(_follow, "offsets"),
    "_window_indices": partial(_follow, "offsets"),
    "avg_pool": _pool,
    "_avg_pool_adjoint": partial(_follow, "grad"),
    "quantized_avg_pool": _pool,
    "depth_to_space": partial(_rearrange, ops._space_to_depth_adjoint.default),
    "_depth_to_space_adjoint": partial(_follow, "grad"),
    "space_to_depth": partial(_rearrange, ops._depth_to_space_adjoint.default),
    "_space_to_depth_adjoint": partial(_follow, "grad"),
}


def _register(op: Operator, rule: Callable[[Operator, Arguments], Operator]) -> None:
    def lower(*values: Any, **options: Any) -> Any:
        arguments = by_name(op, values, options)
        with config.patch(comprehensive_padding=False):  # a kernel would copy a padded input
            chosen = rule(op, arguments)
            names = [p.name for p in chosen._schema.arguments if not p.kwarg_only]
            positional = [arguments.pop(name) for name in names]
            return fallback_handler(chosen)(*positional, **arguments)

    register_lowering(op, type_promotion_kind=None)(lower)


for _name, _rule in _RULES.items():
    _register(getattr(ops, _name).default, _rule)
