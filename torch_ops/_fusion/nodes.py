"""Reads and replaces the nodes of Dynamo's graphs."""

import re
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, Proxy

from torch_ops import _internals
from torch_ops._fusion.rules import name_of

_STOCK_MODULES = ("torch", "torch.nn.functional", "torch._C._nn", "torch.functional", "_operator")
_RESHAPING = {
    *("t_", "transpose_", "swapaxes_", "swapdims_", "squeeze_", "unsqueeze_"),
    *("resize_", "resize_as_", "as_strided_", "set_"),
}


def example_of(node: object) -> Tensor | None:
    """If it is a plain tensor."""
    example: Any = node.meta.get("example_value") if isinstance(node, Node) else None
    is_plain = type(example) is _internals.FakeTensor and example.layout == torch.strided
    return example if is_plain and not example.is_nested else None


def is_stock(node: Node) -> bool:
    """Whether it calls a function or a method of PyTorch's by its usual name."""
    if node.op != "call_function":
        return node.op == "call_method"
    if node.target is getattr or isinstance(node.target, MethodDescriptorType):
        return True
    is_function = isinstance(node.target, BuiltinFunctionType | FunctionType)
    return is_function and node.target.__module__ in _STOCK_MODULES


def has_true_examples(module: GraphModule) -> bool:
    """A node's example is as its tensor was at the end, so none may change its shape in place."""
    return not any(stock_name(node) in _RESHAPING for node in module.graph.nodes)


def stock_name(node: Node) -> str:
    if node.target is getattr:
        return str(node.args[1])
    return name_of(node.target) if is_stock(node) else ""


def place_of(node: Node) -> str:
    """The innermost module that made the call, but for PyG's aggregations, or else the function."""
    modules = node.meta.get("nn_module_stack", {}).values()
    names = [kind.__name__ for _, kind in modules if not kind.__name__.endswith("Aggregation")]
    functions = re.findall(
        r", in (?:torch_dynamo_resume_in_)?(\w+?)(?:_at_\d+)?\n", node.stack_trace or ""
    )
    return names[-1] if names else f"{functions[0]}()" if functions else ""


def replace_node(node: Node, result: Proxy) -> None:
    node.replace_all_uses_with(result.node, propagate_meta=not result.node.meta)
    node.graph.erase_node(node)
