"""Reads and replaces the nodes of Dynamo's graphs."""

import re
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, Proxy

from torch_ops import _internals
from torch_ops._fusion.rules import name_of

_CHANGING_EXAMPLES = {
    *("t_", "transpose_", "swapaxes_", "swapdims_", "squeeze_", "unsqueeze_"),
    *("resize_", "resize_as_", "as_strided_", "set_", "detach_"),
}


def example_of(node: object) -> Tensor | None:
    """If it is a plain tensor."""
    example: Any = node.meta.get("example_value") if isinstance(node, Node) else None
    is_plain = type(example) is _internals.FakeTensor and example.layout == torch.strided
    return example if is_plain and not example.is_nested else None


def has_true_examples(module: GraphModule) -> bool:
    """A node's example is as its tensor was at the end, and does not show a tangent."""
    return not any(
        stock_name(node) in _CHANGING_EXAMPLES or "dual" in str(node.target)
        for node in module.graph.nodes
    )


def stock_name(node: Node) -> str:
    if node.target is getattr:
        return str(node.args[1])
    return name_of(node.target) if node.op in ("call_function", "call_method") else ""


def place_of(node: Node) -> str:
    """The innermost module that made the call, but for PyG's aggregations, or else the function."""
    modules = node.meta.get("nn_module_stack", {}).values()
    names = [kind.__name__ for _, kind in modules if not kind.__name__.endswith("Aggregation")]
    functions = re.findall(
        r", in (?:torch_dynamo_resume_in_)?(\S+?)(?:_at_\d+)?\n", node.stack_trace or ""
    )
    return names[-1] if names else f"{functions[0]}()" if functions else ""


def replace_node(node: Node, result: Proxy) -> None:
    node.replace_all_uses_with(result.node, propagate_meta=not result.node.meta)
    node.graph.erase_node(node)
