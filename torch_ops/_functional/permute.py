"""Depth-to-space and its inverse."""

from typing import Any

import torch
import torch.fx
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torch_ops._arguments import check_tensor, integers
from torch_ops._library import eager_ops, ops
from torch_ops._scripting import as_traced, has_traced_sizes, scriptable, scripted
from torch_ops._types import Mode, Size

torch.fx.wrap("integers")  # its argument may be a proxy


def _rearrange(to_space: bool, input: Tensor, block_size: Any, mode: str) -> Tensor:
    op = "depth_to_space" if to_space else "space_to_depth"
    if not torch.jit.is_scripting():
        if type(input) is Tensor and type(block_size) is int and not is_dynamo_compiling():
            move = eager_ops.depth_to_space if to_space else eager_ops.space_to_depth
            return move(input, (block_size,), mode)
        check_tensor(op, "input", input)
        if has_traced_sizes(block_size):
            return scripted(_rearrange)(to_space, input, as_traced(block_size), mode)
    if to_space:
        return ops.depth_to_space(input, integers(op, "block_size", block_size), mode)
    return ops.space_to_depth(input, integers(op, "block_size", block_size), mode)


@scriptable
def depth_to_space(input: Tensor, block_size: Size, mode: Mode = "DCR") -> Tensor:
    """Moves channels into blocks of space.

    Args:
        input: ``(N, C, *spatial)`` with 1 to 3 spatial axes, of any dtype.
        block_size: An int, or one per spatial axis. The block's cells must divide ``C``.
        mode: ``"DCR"`` is TensorFlow's channel order and ONNX's default. ``"CRD"`` is that of
            ``pixel_shuffle``.
    """
    return _rearrange(True, input, block_size, mode)


@scriptable
def space_to_depth(input: Tensor, block_size: Size, mode: Mode = "DCR") -> Tensor:
    """The inverse of :func:`depth_to_space`. Each block size must divide its axis."""
    return _rearrange(False, input, block_size, mode)
