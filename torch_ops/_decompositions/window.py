"""Where pooling's windows lie. Nothing here branches on a symbolic size."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from torch_ops._decompositions.tensors import Size, along, counting, is_surely_empty, split


def _are_static(*sizes: Size) -> bool:
    return all(isinstance(size, int) for size in sizes)


@dataclass(frozen=True, kw_only=True)
class Axis:
    """The windows of one spatial axis."""

    dim: int  # negative
    size: Size
    count: Size
    kernel: Size  # no window has more taps
    dilation: int = 1

    def bounds(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """Where each window starts and stops, which may be outside the input."""
        raise NotImplementedError

    @property
    def is_whole(self) -> bool:
        """Whether there is one window, which holds every cell."""
        raise NotImplementedError

    def real_cells(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """Each window's first real cell, and how many it has."""
        starts, stops = self.bounds(like)
        firsts = torch.where(starts < 0, starts % self.dilation, starts)
        return firsts, self.taps_between(firsts, stops.clamp(max=self.size))

    def taps_between(self, starts: Tensor, stops: Tensor) -> Tensor:
        return (stops - starts + (self.dilation - 1)) // self.dilation

    def unfold(self, input: Tensor, firsts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Splits the axis into windows and their real cells, the last of which repeats to fill
        the row. Also gives a mask of the repeats."""
        is_oversized = statically_known_true(self.kernel > self.size + 1)
        taps = counting(self.size + 1 if is_oversized else self.kernel, input)
        lasts = lengths.unsqueeze(1) - 1
        positions = firsts.unsqueeze(1) + torch.minimum(taps, lasts) * self.dilation
        cells = input.index_select(self.dim, positions.flatten())
        return split(cells, self.dim, positions.shape), along(taps > lasts, self.dim)


@dataclass(frozen=True, kw_only=True)
class AdaptiveAxis(Axis):
    def bounds(self, like: Tensor) -> tuple[Tensor, Tensor]:
        edges = counting(self.count, like) * self.size
        return edges // self.count, (edges + (self.size + self.count - 1)) // self.count

    @property
    def is_whole(self) -> bool:
        return statically_known_true(self.count == 1)


@dataclass(frozen=True, kw_only=True)
class FixedAxis(Axis):
    stride: Size
    before: Size
    after: Size
    padding: Size  # on both sides together, with what ceil_mode adds: it gives `count` windows

    @property
    def extent(self) -> Size:
        return (self.kernel - 1) * self.dilation + 1

    def bounds(self, like: Tensor) -> tuple[Tensor, Tensor]:
        starts = counting(self.count, like) * self.stride - self.before
        return starts, starts + self.extent

    @property
    def is_whole(self) -> bool:
        conditions = (self.count == 1, self.before == 0, self.kernel == self.size)
        return self.dilation == 1 and all(map(statically_known_true, conditions))

    @property
    def fits_padding(self) -> bool:
        """Whether no window hangs over its end."""
        return statically_known_true(self.padding == self.before + self.after)

    @property
    def has_stock_padding(self) -> bool:
        if not _are_static(self.before, self.after):
            return False
        return bool(self.before == self.after == self.padding / 2 <= self.kernel // 2)


def _same_padding(size: Size, extent: Size, stride: Size, is_lower: bool) -> tuple[Size, Size]:
    def sides(remainder: Size) -> tuple[Size, Size]:
        total = torch.sym_max(extent - 1 - remainder, 0)
        before = (total + int(is_lower)) // 2
        return before, total - before

    before, after = sides((size - 1) % stride)
    if _are_static(extent, stride) and sides(0)[0] == sides(stride - 1)[0]:
        before = sides(0)[0]  # at every size
    return before, after


def fixed_axes(
    sizes: Sequence[Size],
    kernel_size: list[Size],
    stride: list[Size],
    padding: list[Size],
    dilation: list[int],
    ceil_mode: bool,
    auto_pad: str,
) -> list[FixedAxis]:
    rank = len(kernel_size)
    sides = len(padding) // rank
    axes = []
    for number, (size, kernel) in enumerate(zip(sizes[-rank:], kernel_size, strict=True)):
        step = stride[number] if stride else kernel
        spacing = dilation[number] if dilation else 1
        reach = (kernel - 1) * spacing
        if auto_pad.startswith("same"):
            before, after = _same_padding(size, reach + 1, step, auto_pad == "same_lower")
            total = reach
        else:
            pair = padding[sides * number : sides * (number + 1)] or [0]
            before, after = pair[0], pair[-1]
            rounds_up = ceil_mode and auto_pad == "explicit"
            total = before + (torch.sym_min(after + step - 1, reach) if rounds_up else after)
        is_one_step = auto_pad.startswith("same") and statically_known_true(size == step)
        axis = FixedAxis(
            dim=number - rank,
            size=size,
            count=1 if is_one_step else (size + total - reach + step - 1) // step,
            kernel=kernel,
            dilation=spacing,
            stride=step,
            before=before,
            after=after,
            padding=total,
        )
        axes.append(axis)
    return axes


def adaptive_axes(sizes: Sequence[Size], output_size: list[Size]) -> list[AdaptiveAxis]:
    def longest(size: Size, count: Size) -> Size:
        if statically_known_true(size == count) or statically_known_true(count == 0):
            return 1
        common = math.gcd(size, count) if _are_static(size, count) else 1
        return (size - common + 2 * count - 1) // count

    rank = len(output_size)
    return [
        AdaptiveAxis(dim=dim, size=sizes[dim], count=count, kernel=longest(sizes[dim], count))
        for dim, count in enumerate(output_size, -rank)
    ]


def suits_stock(input: Tensor, axes: Sequence[Axis]) -> bool:
    """Stock takes no symbolic window and few empty inputs, and a reduction does global pooling."""
    if is_surely_empty(input) or all(axis.is_whole for axis in axes):
        return False
    return all(
        _are_static(axis.kernel, axis.stride, axis.padding)
        if isinstance(axis, FixedAxis)
        else not statically_known_true(axis.count == 0)
        for axis in axes
    )


def padded(input: Tensor, axes: Sequence[FixedAxis], value: float) -> Tensor:
    """So that a stock pool without padding sees every window."""
    amounts: list[int] = []
    for axis in reversed(axes):
        is_static = _are_static(axis.before)
        amounts += [axis.before, axis.padding - axis.before] if is_static else [axis.padding] * 2
    result = torch.constant_pad_nd(input, amounts, value) if any(amounts) else input
    # Padding or slicing by a symbolic amount would add guards.
    for axis in axes:
        if not _are_static(axis.before):
            kept = counting(axis.size + axis.padding, input) + (axis.padding - axis.before)
            result = result.index_select(axis.dim, kept)
    return result


def stock_pool(name: str, input: Tensor, **arguments: Any) -> Tensor:
    """The last result of the ATen operator ``name.format(rank)``. There is none for 1-D."""
    lists = {key: value for key, value in arguments.items() if isinstance(value, list)}
    rank = max(map(len, lists.values()))
    if rank == 1:
        lifted = {key: [0 if key == "padding" else 1, *value] for key, value in lists.items()}
        return stock_pool(name, input.unsqueeze(-2), **arguments | lifted).squeeze(-2)
    # On PyTorch 2.11, stock's shape function guards on a remainder that cannot change its answer.
    symbols: list[Size] = [size for size in input.shape if not _are_static(size)]
    with symbols[0].node.shape_env.suppress_guards() if symbols else nullcontext():
        result: Tensor = getattr(torch.ops.aten, name.format(rank)).default(input, **arguments)
    return result[-1] if isinstance(result, tuple) else result
