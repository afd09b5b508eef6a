"""Puts our pooling in a graph of Dynamo's, where it is faster than the code that Inductor writes.

Inductor computes a pool together with the calls before it, and we have to wait for their result.
So it keeps the pools that read each cell once, and run at the speed of memory either way.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor
from torch.fx import GraphModule, Node, Proxy
from torch.fx.node import map_arg
from torch.fx.proxy import GraphAppendingTracer

from torch_ops._accelerate import may_stand_in
from torch_ops._fusion.findings import Finding
from torch_ops._fusion.nodes import example_of, place_of, replace_node, stock_name
from torch_ops._fusion.values import ITS_DTYPE, ITS_STRIDES, TOO_SMALL, shape_name, typical
from torch_ops._library import ops

FEWEST_ELEMENTS = {"cpu": 1 << 15, "cuda": 1 << 22}

_AS_FAST = "Inductor is as fast here"
_DIFFERS = "we would answer differently"

Swap = Callable[[Proxy], Any] | str  # ours, or why not


def _per_axis(rank: int, sizes: Any) -> list[int]:
    given = list(sizes) if isinstance(sizes, tuple | list) else [] if sizes is None else [sizes]
    return given * rank if len(given) == 1 else given


def _overlap(kernel: list[int], stride: list[int]) -> bool:
    return any(size > step for size, step in zip(kernel, stride, strict=False))


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Swap:
    window = [_per_axis(rank, sizes) for sizes in (kernel_size, stride, padding, dilation)]
    if not ((input.requires_grad and input.is_cpu) or _overlap(*window[:2])):
        return _AS_FAST
    if not may_stand_in(f"max_pool{rank}d", input, *window, ceil_mode):
        return _DIFFERS
    return lambda x: ops.max_pool(x, *window, ceil_mode)


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Swap:
    window = [_per_axis(rank, sizes) for sizes in (kernel_size, stride, padding)]
    if not _overlap(*window[:2]):
        return _AS_FAST
    divisor = {"divisor_override": divisor_override} if rank > 1 else {}
    if not may_stand_in(
        f"avg_pool{rank}d", input, *window, ceil_mode, count_include_pad, **divisor
    ):
        return _DIFFERS
    return lambda x: ops.avg_pool(
        x, *window, [], ceil_mode, count_include_pad=count_include_pad, **divisor
    )


def _adaptive_pool(
    kind: str, rank: int, input: Tensor, output_size: Any, return_indices: bool = False
) -> Swap:
    size = _per_axis(rank, output_size)
    if None in size or math.prod(size) == 1:
        return _AS_FAST
    name = f"adaptive_{kind}_pool"
    if not may_stand_in(f"{'_' * (kind == 'avg')}{name}{rank}d", input, size):
        return _DIFFERS
    return lambda x: getattr(ops, name)(x, size)


_POOLS: dict[str, Callable[..., Swap]] = {
    **{f"max_pool{rank}d": partial(_max_pool, rank) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": partial(_avg_pool, rank) for rank in (1, 2, 3)},
    **{
        f"adaptive_{kind}_pool{rank}d": partial(_adaptive_pool, kind, rank)
        for kind in ("avg", "max")
        for rank in (2, 3)
    },
}


def _swap_for(node: Node, input: Tensor, result: Tensor) -> Swap:
    if len(node.all_input_nodes) > 1:
        return "its window is computed"
    if math.prod(map(typical, input.shape)) < FEWEST_ELEMENTS.get(input.device.type, math.inf):
        return TOO_SMALL
    if input.is_cuda and not input.requires_grad:  # there we gain only in the backward pass
        return _AS_FAST
    if input.dtype != result.dtype or not input.is_floating_point():  # such as under autocast
        return ITS_DTYPE
    arguments, options = map_arg((node.args, node.kwargs), lambda _: input)
    swap = _POOLS[stock_name(node)](*arguments, **options)
    keeps_layout = input.is_contiguous() == result.is_contiguous()  # as we do
    return swap if keeps_layout or isinstance(swap, str) else ITS_STRIDES


def swap_pools(module: GraphModule) -> list[Finding]:
    findings, tracer = [], GraphAppendingTracer(module.graph)
    for node in [node for node in module.graph.nodes if stock_name(node) in _POOLS]:
        name, source = stock_name(node), node.all_input_nodes[0]
        input, result = example_of(source), example_of(node)
        if input is None or result is None:  # a subclass, or a pool with indices
            continue
        finding = Finding(place_of(node), f"{name} of {shape_name(input.shape)}")
        if isinstance(swap := _swap_for(node, input, result), str):
            findings.append(finding._replace(reason=swap))
            continue
        findings.append(finding._replace(operator=name[:-2]))
        with module.graph.inserting_before(node):
            replace_node(node, swap(Proxy(source, tracer)))
    return findings
