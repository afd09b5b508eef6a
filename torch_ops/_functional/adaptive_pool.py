"""Adaptive pooling functions."""

import functools
from collections.abc import Callable
from typing import Any, Literal, Protocol, overload

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import check_tensor
from torch_ops._library import ops
from torch_ops._output_size import adaptive_size, with_kept_axes
from torch_ops._scripting import (
    as_traced,
    by_return_indices,
    has_traced_sizes,
    is_tracing,
    scriptable,
    scripted,
)
from torch_ops._types import OutputSize

# It reads shapes, which a proxy does not have.
torch.fx.wrap("adaptive_size")


def _adaptive_pool(op: str, rank: int, input: Tensor, output_size: Any, kind: str) -> list[Tensor]:
    if not torch.jit.is_scripting():
        check_tensor(op, "input", input)
        sizes = with_kept_axes(op, rank, input, output_size) if is_tracing() else None
        if has_traced_sizes(sizes):
            return scripted(_adaptive_pool)(op, rank, input, as_traced(sizes), kind)
    size = adaptive_size(op, rank, input, output_size)
    if kind == "mean":
        return [ops.adaptive_avg_pool(input, size)]
    if kind == "max":
        return [ops.adaptive_max_pool(input, size)]
    output, indices = ops.adaptive_max_pool_with_indices(input, size)
    return [output, indices]


class _AdaptiveMaxPoolFunction(Protocol):
    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: Literal[False] = False
    ) -> Tensor: ...

    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: Literal[True]
    ) -> tuple[Tensor, Tensor]: ...

    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: bool = False
    ) -> Any: ...


def _or_with_indices(
    with_indices: Callable[..., tuple[Tensor, Tensor]],
) -> Callable[[Callable[..., Tensor]], _AdaptiveMaxPoolFunction]:
    return functools.partial(by_return_indices, with_indices)


def _adaptive_max_pool1d_with_indices(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> tuple[Tensor, Tensor]:
    output, indices = _adaptive_pool("adaptive_max_pool1d", 1, input, output_size, "indices")
    return output, indices


def _adaptive_max_pool2d_with_indices(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> tuple[Tensor, Tensor]:
    output, indices = _adaptive_pool("adaptive_max_pool2d", 2, input, output_size, "indices")
    return output, indices


def _adaptive_max_pool3d_with_indices(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> tuple[Tensor, Tensor]:
    output, indices = _adaptive_pool("adaptive_max_pool3d", 3, input, output_size, "indices")
    return output, indices


@_or_with_indices(_adaptive_max_pool1d_with_indices)
def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor:
    """As :func:`adaptive_max_pool2d`, for ``(N, C, L)`` or ``(C, L)``."""
    return _adaptive_pool("adaptive_max_pool1d", 1, input, output_size, "max")[0]


@_or_with_indices(_adaptive_max_pool2d_with_indices)
def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor:
    """The maximum of each of the windows of :func:`adaptive_avg_pool2d`.

    Dtypes, ties, NaNs and ``return_indices`` are as in :func:`max_pool2d`.
    """
    return _adaptive_pool("adaptive_max_pool2d", 2, input, output_size, "max")[0]


@_or_with_indices(_adaptive_max_pool3d_with_indices)
def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor:
    """As :func:`adaptive_max_pool2d`, for ``(N, C, D, H, W)`` or ``(C, D, H, W)``."""
    return _adaptive_pool("adaptive_max_pool3d", 3, input, output_size, "max")[0]


@scriptable
def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """As :func:`adaptive_avg_pool2d`, for ``(N, C, L)`` or ``(C, L)``."""
    return _adaptive_pool("adaptive_avg_pool1d", 1, input, output_size, "mean")[0]


@scriptable
def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Averages an ``(N, C, H, W)`` or ``(C, H, W)`` floating-point tensor to a given size.

    Of n cells and m outputs on an axis, window i runs from ``floor(i * n / m)`` to just before
    ``ceil((i + 1) * n / m)``.

    Args:
        input: Channels-last is read and returned as such.
        output_size: An int, or one per axis. 1 is global pooling, and None keeps an axis's size.
    """
    return _adaptive_pool("adaptive_avg_pool2d", 2, input, output_size, "mean")[0]


@scriptable
def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """As :func:`adaptive_avg_pool2d`, for ``(N, C, D, H, W)`` or ``(C, D, H, W)``."""
    return _adaptive_pool("adaptive_avg_pool3d", 3, input, output_size, "mean")[0]
