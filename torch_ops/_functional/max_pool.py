"""Max and min pooling functions."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, overload

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import SAME, check_tensor, integer, usual_window, window
from torch_ops._library import eager_ops, ops
from torch_ops._scripting import as_traced, by_return_indices, has_traced_sizes, scripted
from torch_ops._types import OptionalSize, Padding, Size

# Their arguments may be proxies, as in max_pool2d(x, x.shape[2:]).
torch.fx.wrap("window")
torch.fx.wrap("integer")

_EAGER_POOLS = [
    (eager_ops.max_pool, eager_ops.max_pool_with_indices),
    (eager_ops.min_pool, eager_ops.min_pool_with_indices),
]


def _extreme_pool(
    identity: tuple[str, int, bool],
    input: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    return_indices: bool,
) -> list[Tensor]:
    op, rank, is_minimum = identity
    if not torch.jit.is_scripting():
        usual = usual_window(input, rank, kernel_size, stride, padding, dilation, ceil_mode)
        if usual:
            pool = _EAGER_POOLS[is_minimum][1 if return_indices else 0]
            result = (
                pool(input, *usual, auto_pad="same") if padding in SAME else pool(input, *usual)
            )
            return list(result) if return_indices else [result]
        check_tensor(op, "input", input)
        sizes = (kernel_size, stride, padding, dilation)
        if has_traced_sizes(sizes):
            return scripted(_extreme_pool)(
                identity, input, *map(as_traced, sizes), ceil_mode, return_indices
            )
    kernel, steps, pads, spacing, auto_pad = window(
        op, rank, kernel_size, stride, padding, dilation
    )
    if is_minimum and return_indices:
        output, indices = ops.min_pool_with_indices(
            input, kernel, steps, pads, spacing, ceil_mode, auto_pad=auto_pad
        )
        return [output, indices]
    if is_minimum:
        return [ops.min_pool(input, kernel, steps, pads, spacing, ceil_mode, auto_pad=auto_pad)]
    if return_indices:
        output, indices = ops.max_pool_with_indices(
            input, kernel, steps, pads, spacing, ceil_mode, auto_pad=auto_pad
        )
        return [output, indices]
    return [ops.max_pool(input, kernel, steps, pads, spacing, ceil_mode, auto_pad=auto_pad)]


def _depthwise_max_pool_of_traced(input: Tensor, kernel_size: Tensor, dim: int) -> Tensor:
    return ops.depthwise_max_pool(input, int(kernel_size), dim)


class _PoolFunction(Protocol):
    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
    ) -> Tensor: ...

    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        *,
        return_indices: Literal[True],
    ) -> tuple[Tensor, Tensor]: ...

    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any: ...


def _pool_function(identity: Callable[[], tuple[str, int, bool]]) -> _PoolFunction:
    """Replaces a function that returns a name, a rank, and whether the minimum is wanted.

    Those three come from a function because TorchScript can close over nothing else.
    """

    def with_indices(
        input: Tensor,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> tuple[Tensor, Tensor]:
        output, indices = _extreme_pool(
            identity(), input, kernel_size, stride, padding, dilation, ceil_mode, True
        )
        return output, indices

    def without_indices(
        input: Tensor,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor:
        return _extreme_pool(
            identity(), input, kernel_size, stride, padding, dilation, ceil_mode, False
        )[0]

    function = by_return_indices(with_indices, without_indices)
    function.__name__ = function.__qualname__ = identity.__name__
    function.__doc__ = identity.__doc__
    return function


@_pool_function
def max_pool1d() -> tuple[str, int, bool]:
    """As :func:`max_pool2d`, for ``(N, C, L)`` or ``(C, L)``."""
    return "max_pool1d", 1, False


@_pool_function
def max_pool2d() -> tuple[str, int, bool]:
    """The maximum of each window of an ``(N, C, H, W)`` or ``(C, H, W)`` tensor.

    The first maximum wins a tie, and NaN beats everything. Padding never wins.

    Args:
        input: Floating point, integer or bool. Channels-last is read and returned as such.
        kernel_size: An int, or one per axis, as are ``stride`` and ``dilation``.
        stride: Defaults to ``kernel_size``.
        padding: An int, one int per axis, one ``(before, after)`` pair per axis, or
            ``"same"``, ``"same_lower"`` or ``"valid"``.
        dilation: The spacing of a window's cells.
        ceil_mode: Keep a last window that overhangs. No effect with a padding string.
        return_indices: Also return each maximum's int64 position within its plane.
    """
    return "max_pool2d", 2, False


@_pool_function
def max_pool3d() -> tuple[str, int, bool]:
    """As :func:`max_pool2d`, for ``(N, C, D, H, W)`` or ``(C, D, H, W)``."""
    return "max_pool3d", 3, False


@_pool_function
def min_pool1d() -> tuple[str, int, bool]:
    """As :func:`min_pool2d`, for ``(N, C, L)`` or ``(C, L)``."""
    return "min_pool1d", 1, True


@_pool_function
def min_pool2d() -> tuple[str, int, bool]:
    """As :func:`max_pool2d`, but the minimum. Here too NaN always wins, and padding never does."""
    return "min_pool2d", 2, True


@_pool_function
def min_pool3d() -> tuple[str, int, bool]:
    """As :func:`min_pool2d`, for ``(N, C, D, H, W)`` or ``(C, D, H, W)``."""
    return "min_pool3d", 3, True


def depthwise_max_pool(input: Tensor, kernel_size: int, dim: int = 1) -> Tensor:
    """The maximum of each consecutive group of ``kernel_size`` along ``dim``, which it divides."""
    op = "depthwise_max_pool"
    if not torch.jit.is_scripting():
        check_tensor(op, "input", input)
        if has_traced_sizes(kernel_size):
            return scripted(_depthwise_max_pool_of_traced)(input, as_traced(kernel_size), dim)
    return ops.depthwise_max_pool(
        input, integer(op, "kernel_size", kernel_size), integer(op, "dim", dim)
    )


def max_pool_grad(grad: Tensor, indices: Tensor, input: Tensor) -> Tensor:
    """Adds each value of ``grad`` at its index, into zeros shaped and laid out like ``input``."""
    if not torch.jit.is_scripting():
        for name, value in (("grad", grad), ("indices", indices), ("input", input)):
            check_tensor("max_pool_grad", name, value)
    return ops.max_pool_grad(grad, indices, input)


def max_pool_grad_grad(grad: Tensor, indices: Tensor) -> Tensor:
    """Reads the input-shaped ``grad`` at a max pool's ``indices``."""
    if not torch.jit.is_scripting():
        check_tensor("max_pool_grad_grad", "grad", grad)
        check_tensor("max_pool_grad_grad", "indices", indices)
    return ops.max_pool_grad_grad(grad, indices)
