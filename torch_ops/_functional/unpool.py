"""Unpooling functions."""

from typing import Any

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import check_tensor
from torch_ops._library import ops
from torch_ops._output_size import unpooled_size
from torch_ops._scripting import as_traced, is_tracing, scriptable, scripted
from torch_ops._types import OptionalSize, Padding, Size

# It reads shapes, which a proxy does not have.
torch.fx.wrap("unpooled_size")


def _max_unpool(
    op: str,
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    output_size: Any,
) -> Tensor:
    if not torch.jit.is_scripting():
        check_tensor(op, "input", input)
        check_tensor(op, "indices", indices)
        if is_tracing():  # the result's size always comes from a shape
            sizes = (kernel_size, stride, padding, output_size)
            return scripted(_max_unpool)(op, rank, input, indices, *map(as_traced, sizes))
    size = unpooled_size(op, rank, input, kernel_size, stride, padding, output_size)
    return ops.max_unpool(input, indices, size)


@scriptable
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: OptionalSize = None,
    padding: Padding = 0,
    output_size: OptionalSize = None,
) -> Tensor:
    """As :func:`max_unpool2d`, for ``(N, C, L)`` or ``(C, L)``."""
    return _max_unpool("max_unpool1d", 1, input, indices, kernel_size, stride, padding, output_size)


@scriptable
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: OptionalSize = None,
    padding: Padding = 0,
    output_size: OptionalSize = None,
) -> Tensor:
    """Writes each value of ``input`` at its index, into planes of zeros.

    Of equal indices the last wins, and only it gets the gradient. A bad index is an ``IndexError``.

    Args:
        input: ``(N, C, H, W)`` or ``(C, H, W)``, of any dtype that :func:`max_pool2d` takes.
        indices: Positions within a plane, as that returns them.
        kernel_size: The pool's, as are ``stride`` and ``padding``. They only set the result's size.
        output_size: The size or shape of the pool's input. A padding string needs it.
    """
    return _max_unpool("max_unpool2d", 2, input, indices, kernel_size, stride, padding, output_size)


@scriptable
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: OptionalSize = None,
    padding: Padding = 0,
    output_size: OptionalSize = None,
) -> Tensor:
    """As :func:`max_unpool2d`, for ``(N, C, D, H, W)`` or ``(C, D, H, W)``."""
    return _max_unpool("max_unpool3d", 3, input, indices, kernel_size, stride, padding, output_size)
