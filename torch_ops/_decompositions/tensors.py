"""Layouts, dtypes and shapes, as every lowering needs them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

Size = Any  # an int or a SymInt


def is_surely_empty(tensor: Tensor) -> bool:
    return any(statically_known_true(size == 0) for size in tensor.shape)


def is_channels_last(tensor: Tensor) -> bool:
    """As csrc/ops/layout.cpp decides it, so export has already made the guards."""
    if not 3 <= tensor.dim() <= 5 or is_surely_empty(tensor):
        return False
    outwards = [1, *range(tensor.dim() - 1, 1, -1), 0]
    axes = [axis for axis in outwards if not guard_or_false(tensor.shape[axis] == 1)]
    if 1 not in axes or max(axes) == 1:
        return False
    inner_span = 1
    for axis in axes:
        if guard_or_false(tensor.stride(axis) < inner_span):
            return False
        inner_span = tensor.stride(axis) * tensor.shape[axis]
    return True


def laid_out(tensor: Tensor, channels_last: bool = False) -> Tensor:
    """Always a copy: traced strides need not be the real ones, and no result may alias an input."""
    if channels_last:
        return laid_out(tensor.movedim(1, -1)).movedim(-1, 1)
    return tensor.clone(memory_format=torch.contiguous_format)


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """``Tensor.to`` would add a node even where it has nothing to do."""
    return tensor if tensor.dtype == dtype else torch.ops.aten._to_copy(tensor, dtype=dtype)


def widened(tensor: Tensor) -> Tensor:
    """Without loss, in a dtype that stock operators take, and that sums are accumulated in."""
    dtype = tensor.dtype
    if dtype.is_floating_point and dtype.itemsize < 4:
        return cast(tensor, torch.float32)
    if dtype == torch.complex32:
        return cast(tensor, torch.complex64)
    if dtype in (torch.uint16, torch.uint32, torch.uint64):
        return cast(tensor, torch.int64)
    return cast(tensor, torch.uint8) if dtype == torch.bool else tensor


def summable(tensor: Tensor) -> Tensor:
    """Stock's scatters add one term after another, so a long float32 sum would drift."""
    return cast(tensor, torch.float64) if tensor.is_floating_point() else widened(tensor)


def gatherable(tensor: Tensor) -> Tensor:
    """On a CPU, the gradient of a 16-bit gather is summed in float32 as it is."""
    is_fine = tensor.is_cpu and tensor.dtype in (torch.float16, torch.bfloat16)
    return tensor if is_fine else widened(tensor)


def counting(count: Size, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


def along(vector: Tensor, dim: int) -> Tensor:
    """Shaped so that it ends on the axis ``dim``, which is negative."""
    return vector.view(*vector.shape, *[1] * (-dim - 1)) if dim < -1 else vector


def replaced(shape: Sequence[Size], dim: int, *sizes: Size) -> list[Size]:
    dim %= len(shape)
    return [*shape[:dim], *sizes, *shape[dim + 1 :]]


def split(tensor: Tensor, dim: int, sizes: Sequence[Size]) -> Tensor:
    """``unflatten``, but into any number of axes, of symbolic sizes."""
    return tensor if len(sizes) == 1 else tensor.view(replaced(tensor.shape, dim, *sizes))


def merged(tensor: Tensor, first: int, count: int) -> Tensor:
    """``flatten``, but of any number of axes."""
    return tensor.flatten(first, first + count - 1) if count else tensor.unsqueeze(first)
