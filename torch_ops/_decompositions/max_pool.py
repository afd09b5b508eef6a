"""Max and min pooling find each window's winner, and then gather it: only it gets the gradient."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_ops._decompositions.tensors import Size, along, cast, gatherable, split, widened
from torch_ops._decompositions.window import (
    AdaptiveAxis,
    Axis,
    FixedAxis,
    adaptive_axes,
    fixed_axes,
    padded,
    stock_pool,
    suits_stock,
)

_Pair = tuple[Tensor, Tensor]
_BYTE_OFFSET_CELLS = 256


def _raveled(coordinates: Sequence[Tensor], sizes: Sequence[Size]) -> Tensor:
    flat = coordinates[0]
    for coordinate, size in zip(coordinates[1:], sizes[1:], strict=True):
        flat = flat * size + coordinate
    return flat


def _unraveled(flat: Tensor, sizes: Sequence[Size]) -> list[Tensor]:
    if len(sizes) == 1:
        return [flat]
    outer = torch.div(flat, sizes[-1], rounding_mode="trunc")
    return [*_unraveled(outer, sizes[:-1]), flat - outer * sizes[-1]]


def _keys(input: Tensor) -> Tensor:
    """Floats in the input's order, with NaN on top, and -inf left for the padding.

    Stock would pick the last NaN, and could not tell the lowest value from the padding.
    """
    dtype = torch.float32 if input.itemsize < 4 else torch.float64
    keys = cast(input, dtype)
    return keys.nan_to_num(nan=math.inf) if input.is_floating_point() else keys


def _has_keys(input: Tensor, axes: Sequence[Axis]) -> bool:
    return input.itemsize < 8 and suits_stock(input, axes)


def _winners_by_axis(input: Tensor, axes: Sequence[Axis]) -> Tensor:
    """The innermost axis goes first, so that the first in row-major order wins."""
    values = widened(input)
    coordinates: list[Tensor] = []
    for axis in reversed(axes):
        if axis.is_whole:
            best = values.argmax(axis.dim, keepdim=True)
        else:
            firsts, lengths = axis.real_cells(input)
            taps = axis.unfold(values, firsts, lengths)[0].argmax(axis.dim)
            best = along(firsts, axis.dim) + taps * axis.dilation
        coordinates = [best, *(inner.gather(axis.dim, best) for inner in coordinates)]
        values = values.gather(axis.dim, best)
    return _raveled(coordinates, [axis.size for axis in axes])


def _fixed_winners(input: Tensor, axes: list[FixedAxis]) -> Tensor:
    if not _has_keys(input, axes):
        return _winners_by_axis(input, axes)
    stock_pads = all(axis.has_stock_padding for axis in axes)
    keys = _keys(input) if stock_pads else padded(_keys(input), axes, -math.inf)
    winners = stock_pool(
        "max_pool{}d_with_indices",
        keys,
        kernel_size=[axis.kernel for axis in axes],
        stride=[axis.stride for axis in axes],
        padding=[axis.before if stock_pads else 0 for axis in axes],
        dilation=[axis.dilation for axis in axes],
    )
    if stock_pads:
        return winners
    shifted = zip(_unraveled(winners, keys.shape[-len(axes) :]), axes, strict=True)
    return _raveled([at - axis.before for at, axis in shifted], [axis.size for axis in axes])


def _adaptive_winners(input: Tensor, axes: list[AdaptiveAxis]) -> Tensor:
    counts = [axis.count for axis in axes]
    if _has_keys(input, axes) and all(isinstance(count, int) for count in counts):
        return stock_pool("adaptive_max_pool{}d", _keys(input), output_size=counts)
    return _winners_by_axis(input, axes)


def _with_values(input: Tensor, indices: Tensor, rank: int) -> _Pair:
    values = gatherable(input).flatten(-rank).gather(-1, indices.flatten(-rank))
    return cast(split(values, -1, indices.shape[-rank:]), input.dtype), indices


def max_pool_with_indices(input: Tensor, **window: Any) -> _Pair:
    axes = fixed_axes(input.shape, **window)
    return _with_values(input, _fixed_winners(input, axes), len(axes))


def min_pool_with_indices(input: Tensor, **window: Any) -> _Pair:
    axes = fixed_axes(input.shape, **window)
    if input.is_floating_point():
        reversed_order = -input
    else:  # negation would overflow
        reversed_order = ~(input if input.dtype.is_signed else widened(input))
    return _with_values(input, _fixed_winners(reversed_order, axes), len(axes))


def adaptive_max_pool_with_indices(input: Tensor, output_size: list[Size]) -> _Pair:
    axes = adaptive_axes(input.shape, output_size)
    return _with_values(input, _adaptive_winners(input, axes), len(axes))


def max_pool(input: Tensor, **window: Any) -> Tensor:
    return max_pool_with_indices(input, **window)[0]


def min_pool(input: Tensor, **window: Any) -> Tensor:
    return min_pool_with_indices(input, **window)[0]


def adaptive_max_pool(input: Tensor, output_size: list[Size]) -> Tensor:
    return adaptive_max_pool_with_indices(input, output_size)[0]


# A program that was decomposed before has offsets, which number the taps of a window.


def _to_offsets(indices: Tensor, axes: Sequence[Axis], is_wide: bool) -> Tensor:
    kernel = [axis.kernel for axis in axes]
    taps = [
        (at - along(axis.bounds(indices)[0], axis.dim)) // axis.dilation
        for at, axis in zip(_unraveled(indices, [axis.size for axis in axes]), axes, strict=True)
    ]
    is_wide = is_wide or math.prod(kernel) > _BYTE_OFFSET_CELLS
    return cast(_raveled(taps, kernel), torch.int32 if is_wide else torch.uint8)


def _to_indices(offsets: Tensor, axes: Sequence[Axis]) -> Tensor:
    taps = _unraveled(cast(offsets, torch.int64), [axis.kernel for axis in axes])
    coordinates = [
        along(axis.bounds(offsets)[0], axis.dim) + tap * axis.dilation
        for tap, axis in zip(taps, axes, strict=True)
    ]
    return _raveled(coordinates, [axis.size for axis in axes])


def _max_pool_with_offsets(input: Tensor, wide_offsets: bool, **window: Any) -> _Pair:
    values, indices = max_pool_with_indices(input, **window)
    return values, _to_offsets(indices, fixed_axes(input.shape, **window), wide_offsets)


def _min_pool_with_offsets(input: Tensor, wide_offsets: bool, **window: Any) -> _Pair:
    values, indices = min_pool_with_indices(input, **window)
    return values, _to_offsets(indices, fixed_axes(input.shape, **window), wide_offsets)


def _adaptive_max_pool_with_offsets(
    input: Tensor, output_size: list[Size], wide_offsets: bool
) -> _Pair:
    values, indices = adaptive_max_pool_with_indices(input, output_size)
    return values, _to_offsets(indices, adaptive_axes(input.shape, output_size), wide_offsets)


def _window_indices(offsets: Tensor, input_size: list[Size], **window: Any) -> Tensor:
    return _to_indices(offsets, fixed_axes(input_size, **window))


def _adaptive_window_indices(
    offsets: Tensor, output_size: list[Size], input_size: list[Size]
) -> Tensor:
    return _to_indices(offsets, adaptive_axes(input_size, output_size))
