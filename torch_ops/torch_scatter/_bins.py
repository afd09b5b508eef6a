"""Where the elements of ``src`` go, and what our operators make of those that share a bin."""

from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_ops._library import ops


class Bins(NamedTuple):
    """An index that is out of range is skipped, so those that users give are checked first."""

    numbers: Tensor  # with every axis of `src`, and size 1 on those that share it
    dim: int
    size: int
    is_vector: bool  # whether all the other axes share it


def with_axes_of(src: Tensor, index: Tensor, dim: int) -> Tensor:
    """A vector lies along ``dim``. Any other index has the first axes."""
    if index.dim() == src.dim():
        return index
    before = dim if index.dim() == 1 else 0
    return index.view([1] * before + list(index.shape) + [1] * (src.dim() - index.dim() - before))


def resized(shape: list[int], dim: int, size: int) -> list[int]:
    return shape[:dim] + [size] + shape[dim + 1 :]


def smaller(first: int, second: int) -> int:
    """Of sizes that may be symbolic."""
    if not torch.jit.is_scripting():
        if not type(first) is type(second) is int:  # for which PyTorch 2.11 compiles only min()
            return cast(int, torch.sym_min(first, second))
    return min(first, second)


def widened(src: Tensor) -> Tensor:
    """In the precision of sums."""
    return src.float() if src.dtype in (torch.float16, torch.bfloat16) else src


def reduced(bins: Bins, src: Tensor, reduce: str) -> Tensor:
    numbers, dim, size, is_vector = bins
    if is_vector:
        return ops.scatter(src, numbers.flatten(), size, dim, reduce=reduce, out_of_range="zero")
    each = numbers.expand_as(src)
    return ops.scatter_elements(src, each, size, dim, reduce=reduce, out_of_range="zero")


def selected(bins: Bins, src: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    """The extremes, and where each was, or -1."""
    numbers, dim, size, is_vector = bins
    if is_vector:
        values, winners = ops.scatter_with_indices(
            src, numbers.flatten(), size, dim, reduce=reduce, out_of_range="zero"
        )
    else:
        values, winners = ops.scatter_elements_with_indices(
            src, numbers.expand_as(src), size, dim, reduce=reduce, out_of_range="zero"
        )
    return values, winners


def spread(bins: Bins, table: Tensor) -> Tensor:
    """Gives each element its bin's value."""
    numbers, dim, _, is_vector = bins
    if is_vector:
        return ops.gather(table, numbers.flatten(), dim, out_of_range="zero")
    each = numbers.expand(resized(list(table.shape), dim, numbers.size(dim)))
    return ops.gather_elements(table, each, dim, out_of_range="zero")


def counted(bins: Bins, dtype: torch.dtype) -> Tensor:
    """In a shape that broadcasts against the result."""
    return reduced(bins, bins.numbers.new_ones((), dtype=dtype).expand_as(bins.numbers), "sum")


def summed(bins: Bins, src: Tensor) -> Tensor:
    if src.dtype in (torch.bool, torch.uint8, torch.int8, torch.int16):
        return reduced(bins, src.long(), "sum").to(src.dtype)
    return reduced(bins, src, "sum")


def indexing(bins: Bins, src: Tensor) -> tuple[Tensor, int, int]:
    """The ``indices``, ``batch_dims`` and ``inner_dims`` of a private operator."""
    if bins.is_vector:
        return bins.numbers.flatten(), 0, 0
    return bins.numbers.expand_as(src), bins.dim, src.dim() - 1 - bins.dim


def multiplied(bins: Bins, src: Tensor) -> Tensor:
    indices, batch_dims, inner_dims = indexing(bins, src)
    return ops._scatter_product(
        src, indices, bins.dim, batch_dims, False, False, False, inner_dims, [bins.size]
    )


def is_done_directly(
    bins: Bins, src: Tensor, out: Tensor, reduce: str, rounding: str, args: Tensor | None = None
) -> bool:
    """By a kernel that reduces straight into ``out``. It replaces any ``args``."""
    if is_compiling():
        return False
    fold = "floored_mean" if reduce == "mean" and rounding == "floor" else reduce
    indices, batch, inner = indexing(bins, src)
    done = ops._updated_directly(
        out, src, indices, bins.dim, batch, False, False, False, inner, [bins.size], fold, args
    )
    return bool(done)
