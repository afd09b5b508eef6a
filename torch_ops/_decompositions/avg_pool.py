"""Average pooling, of floats and of 8-bit codes."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_ops._decompositions.tensors import Size, along, cast, widened
from torch_ops._decompositions.window import (
    Axis,
    FixedAxis,
    adaptive_axes,
    fixed_axes,
    padded,
    stock_pool,
    suits_stock,
)


def _sums_by_axis(input: Tensor, axes: Sequence[Axis]) -> Tensor:
    for axis in axes:
        if axis.is_whole:
            input = input.sum(axis.dim, keepdim=True)
        else:
            cells, is_repeat = axis.unfold(input, *axis.real_cells(input))
            input = cells.masked_fill(is_repeat, 0).sum(axis.dim)
    return input


def _sums(input: Tensor, axes: list[FixedAxis]) -> Tensor:
    if not suits_stock(input, axes) or any(axis.dilation > 1 for axis in axes):
        return _sums_by_axis(input, axes)
    # In 3-D, stock refuses an input that is smaller than the window before padding.
    stock_pads = len(axes) < 3 and all(axis.has_stock_padding for axis in axes)
    return stock_pool(
        "avg_pool{}d",
        input if stock_pads else padded(input, axes, 0),
        kernel_size=[axis.kernel for axis in axes],
        stride=[axis.stride for axis in axes],
        padding=[axis.before if stock_pads else 0 for axis in axes],
        divisor_override=1,
    )


def _divisors(like: Tensor, axes: Sequence[Axis], counts_padding: bool = False) -> Any:
    """A tensor of the output's spatial shape, or a number if all are sure to be equal."""

    def lengths(axis: Axis) -> Any:
        if axis.is_whole and not counts_padding:
            return axis.size
        if not isinstance(axis, FixedAxis) or not counts_padding:
            return along(axis.real_cells(like)[1], axis.dim)
        if axis.fits_padding:
            return axis.kernel
        starts, stops = axis.bounds(like)
        return along(axis.taps_between(starts, stops.clamp(max=axis.size + axis.after)), axis.dim)

    return math.prod(map(lengths, axes))


def _sums_and_divisors(
    input: Tensor, count_include_pad: bool | None, divisor_override: int | None, **window: Any
) -> tuple[Tensor, Any]:
    axes = fixed_axes(input.shape, **window)
    if count_include_pad is None:
        count_include_pad = not window["auto_pad"].startswith("same")
    return _sums(input, axes), divisor_override or _divisors(input, axes, count_include_pad)


def avg_pool(input: Tensor, **window: Any) -> Tensor:
    sums, divisors = _sums_and_divisors(widened(input), **window)
    return cast(sums / divisors, input.dtype)


def adaptive_avg_pool(input: Tensor, output_size: list[Size]) -> Tensor:
    cells, axes = widened(input), adaptive_axes(input.shape, output_size)
    if suits_stock(input, axes):
        means = stock_pool("_adaptive_avg_pool{}d", cells, output_size=output_size)
    else:
        means = _sums_by_axis(cells, axes) / _divisors(input, axes)
    return cast(means, input.dtype)


def quantized_avg_pool(
    input: Tensor,
    scale: float,
    zero_point: int,
    output_scale: float,
    output_zero_point: int,
    **window: Any,
) -> Tensor:
    # These sums are exact. From there on, each step rounds to float32.
    sums, divisors = _sums_and_divisors(cast(input, torch.float64) - zero_point, **window)
    ratio = ctypes.c_float(scale).value / ctypes.c_float(output_scale).value
    sums = cast(sums, torch.float32)
    factors = sums.new_full((), ratio) / (sums.new_ones(()) * divisors)
    codes, limits = (sums * factors + output_zero_point).round(), torch.iinfo(input.dtype)
    return cast(codes.clamp(limits.min, limits.max), input.dtype)
