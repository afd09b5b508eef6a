"""Turns an index or a list of pointers into bins. Errors name the function that the user called."""

from typing import Any, cast

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_ops._arguments import check_tensor, integer, optional_integer
from torch_ops._library import ops
from torch_ops.torch_scatter._bins import Bins, resized, smaller, with_axes_of


def _check_kinds(op: str, src: Tensor, name: str, index: Tensor, out: Tensor | None) -> None:
    if not torch.jit.is_scripting():
        if not type(src) is type(index) is Tensor:
            check_tensor(op, "src", src)
            check_tensor(op, name, index)
        if not (out is None or type(out) is Tensor):
            check_tensor(op, "out", out, "a size must be passed as dim_size=")
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise TypeError(f"{op}: {name} must hold integers, but has the dtype {index.dtype}")
    if index.device != src.device:
        raise RuntimeError(f"{op}: src is on {src.device}, but {name} is on {index.device}")
    if out is not None and out.device != src.device:
        raise RuntimeError(f"{op}: src is on {src.device}, but out is on {out.device}")
    if index.dim() > src.dim():
        raise ValueError(
            f"{op}: {name} of shape {list(index.shape)} has more axes than src, whose shape is "
            f"{list(src.shape)}"
        )
    if out is not None and out.dim() != src.dim():
        raise ValueError(
            f"{op}: out of shape {list(out.shape)} must have as many axes as src, whose shape is "
            f"{list(src.shape)}"
        )


def _differ(first: int, second: int) -> bool:
    """Sizes that depend on data are compared when the graph runs."""
    if not torch.jit.is_scripting():
        if is_compiling():
            torch._check(first == second)
    return first != second


def check_out(op: str, out: Tensor, shape: list[int], dtype: torch.dtype) -> None:
    if out.dtype != dtype:
        raise TypeError(f"{op}: out must have the dtype {dtype}, but has {out.dtype}")
    for axis, size in enumerate(shape):
        if _differ(out.size(axis), size):
            raise ValueError(f"{op}: out must have the shape {shape}, but has {list(out.shape)}")


def check_segment_count(op: str, rows: int, segments: int) -> None:
    if _differ(rows, segments):
        raise ValueError(f"{op}: src has {rows} rows, but indptr has {segments} segments")


def check_floating(op: str, src: Tensor) -> None:
    if not src.is_floating_point():
        raise ValueError(f"{op}: src must have a floating-point dtype, but has {src.dtype}")


def _must_not_wait(index: Tensor) -> bool:
    """A CUDA graph cannot hold a check that raises, so there a kernel asserts instead."""
    if torch.jit.is_scripting():
        return False
    else:
        return index.is_cuda and not is_compiling() and torch.cuda.is_current_stream_capturing()


def _size_from(index: Tensor, beyond: int) -> int:
    """So far beyond the largest index, and not negative.

    In a graph it is one symbol, since PyTorch 2.11 cannot compile a backward pass for ``u + 1``.
    """
    if not torch.jit.is_scripting():
        if is_compiling():  # a graph must not depend on whether there are any
            floor = index.new_full([1], -beyond, dtype=torch.int64)
            return cast(int, (torch.cat([index.flatten(), floor]).amax(0) + beyond).item())
    return max(int(index.amax()) + beyond, 0) if index.numel() > 0 else 0


def surely(condition: bool) -> bool:
    """Of sizes. If it depends on data, it is taken to be false."""
    if not torch.jit.is_scripting():
        if is_compiling():
            return torch.fx.experimental.symbolic_shapes.guard_or_false(condition)
    return condition


def _laid_along(op: str, src: Tensor, name: str, index: Tensor, dim: int, length: int) -> Tensor:
    numbers = with_axes_of(src, index, dim)
    if index.dim() == 1 and surely(index.size(0) == length):
        return numbers
    for axis, size in enumerate(resized(list(src.shape), dim, length)):
        if surely(numbers.size(axis) != size) and surely(numbers.size(axis) != 1):
            raise ValueError(
                f"{op}: {name} does not fit src of shape {list(src.shape)}. Along axis {axis} of "
                f"src, it has size {numbers.size(axis)}"
            )
    return numbers.expand(resized(list(numbers.shape), dim, length))


def is_known_in_range(index: Tensor, size: int) -> bool:
    return not is_compiling() and bool(ops._known_in_range(index, size))


def _indexed(op: str, src: Tensor, index: Tensor, dim: int, size: int, length: int) -> Bins:
    if is_known_in_range(index, size):
        checked = index
    elif _must_not_wait(index):
        checked = ops._asserted_indices(index, [size], False, op, True, "index")
    else:
        checked = ops._checked_indices(index, [size], False, op, True, "index")
    return Bins(_laid_along(op, src, "index", checked, dim, length), dim, size, index.dim() <= 1)


def scatter_bins(
    op: str, src: Tensor, index: Tensor, dim: Any, out: Tensor | None, dim_size: Any
) -> Bins:
    if isinstance(index, Tensor) and surely(index.numel() == 0):
        index = index.long()  # an empty list gives floats
    _check_kinds(op, src, "index", index, out)
    axis, size = integer(op, "dim", dim), optional_integer(op, "dim_size", dim_size)
    if axis < -src.dim() or axis >= src.dim():
        raise IndexError(f"{op}: dim {axis} is out of range for src of shape {list(src.shape)}")
    axis = axis + src.dim() if axis < 0 else axis
    if out is not None:
        size = out.size(axis)
    elif size is None:
        size = _size_from(index, 1)
    elif surely(size < 0):
        raise ValueError(f"{op}: dim_size must not be negative, but got {size}")
    return _indexed(op, src, index, axis, size, src.size(axis))


def segment_dim(op: str, src: Tensor, name: str, index: Tensor, out: Tensor | None) -> int:
    _check_kinds(op, src, name, index, out)
    if index.dim() == 0:
        raise ValueError(f"{op}: {name} must have an axis, but is a scalar")
    return index.dim() - 1


def gather_bins(op: str, src: Tensor, index: Tensor, out: Tensor | None) -> Bins:
    dim = segment_dim(op, src, "index", index, out)
    return _indexed(op, src, index, dim, src.size(dim), index.size(dim))


def pointer_bins(op: str, src: Tensor, indptr: Tensor, out: Tensor | None, gathers: bool) -> Bins:
    dim = segment_dim(op, src, "indptr", indptr, out)
    rows = src.size(dim)
    if gathers:
        rows = _size_from(indptr[..., -1:], 0) if out is None else out.size(dim)
    numbers = ops._checked_segments(indptr, rows, op, _must_not_wait(indptr))
    size = indptr.size(-1) - smaller(indptr.size(-1), 1)
    return Bins(_laid_along(op, src, "indptr", numbers, dim, rows), dim, size, dim == 0)
