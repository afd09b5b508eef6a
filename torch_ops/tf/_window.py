"""Reads TensorFlow's ``data_format``, ``ksize``, ``strides`` and ``padding``."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from torch import Tensor

from torch_ops._arguments import integers, plain
from torch_ops._library import ops
from torch_ops._scripting import has_traced_sizes
from torch_ops._types import OptionalSize

Padding: TypeAlias = Literal["SAME", "VALID", "same", "valid"] | Sequence[Sequence[int]]


def channel_axis(op: str, spatial_rank: int | None, input: Tensor, data_format: str | None) -> int:
    """Where the channels of ``input`` are. A ``spatial_rank`` of None allows 1 to 3."""
    rank = input.dim()
    if rank not in ((3, 4, 5) if spatial_rank is None else (spatial_rank + 2,)):
        wanted = "3, 4 or 5" if spatial_rank is None else spatial_rank + 2
        raise ValueError(f"{op}: input must have rank {wanted}, but has shape {list(input.shape)}")
    spatial = "DHW"[5 - rank :]
    last, first = f"N{spatial}C", f"NC{spatial}"
    given = last if data_format is None else str(data_format).upper()
    if given not in (last, first):
        raise ValueError(
            f"{op}: data_format must be '{last}' or '{first}' for an input of rank {rank}, "
            f"but got {data_format!r}"
        )
    return 1 if given == first else rank - 1


class Window:
    """A window over space, or else over groups of channels.

    Attributes:
        channel_axis: Its position in the input.
        channel_group: The window's size on that axis.
        spatial: ``kernel_size``, ``stride`` and ``padding`` for a pooling function.
    """

    def __init__(
        self,
        op: str,
        spatial_rank: int | None,
        input: Tensor,
        ksize: OptionalSize,
        strides: OptionalSize,
        padding: Padding,
        data_format: str | None,
        ksize_name: str = "ksize",
    ) -> None:
        self.channel_axis = channel_axis(op, spatial_rank, input, data_format)
        self._op = op
        self._rank = input.dim()
        self.channel_group, kernel_size = self._read_sizes(ksize_name, ksize)
        channel_stride, stride = self._read_sizes("strides", strides)
        pads = self._read_padding(padding)
        self.spatial = (self._as_given(ksize, kernel_size), self._as_given(strides, stride), pads)

        group, channels = self.channel_group, input.shape[self.channel_axis]
        is_padded = not isinstance(pads, str) and any(map(any, pads))
        if group > 1 and (max(kernel_size + stride) > 1 or is_padded):
            raise ValueError(
                f"{op}: a window on the channel axis cannot be combined with a spatial window, "
                f"stride or padding, but got ksize {ksize}, strides {strides} and padding {padding}"
            )
        if group != channel_stride:
            raise ValueError(
                f"{op}: on the channel axis ksize must equal strides, "
                f"but got {group} and {channel_stride}"
            )
        if channels % group != 0:
            raise ValueError(
                f"{op}: ksize {group} on the channel axis must divide the {channels} channels"
            )

    def dilation(self, dilations: OptionalSize) -> Any:
        on_channels, spatial = self._read_sizes("dilations", dilations)
        if on_channels != 1:
            raise ValueError(
                f"{self._op}: dilations must be 1 on the channel axis, but got {dilations}"
            )
        return self._as_given(dilations, spatial)

    def _spatial_items(self, per_axis: Sequence[Any]) -> list[Any]:
        return list(per_axis[2:] if self.channel_axis == 1 else per_axis[1:-1])

    def _as_given(self, value: Any, checked: list[int]) -> Any:
        """Under ``torch.jit.trace``, sizes that come from a shape must stay tensors."""
        if not has_traced_sizes(value):
            return checked
        return self._spatial_items(value) if _has_length(value, self._rank) else value

    def _read_sizes(self, name: str, value: OptionalSize) -> tuple[int, list[int]]:
        """The size on the channel axis, and those on the spatial axes."""
        sizes = [1] if value is None else integers(self._op, name, value)
        spatial_rank = self._rank - 2
        if len(sizes) not in (1, spatial_rank, self._rank):
            raise ValueError(
                f"{self._op}: {name} must have length 1, {spatial_rank} or {self._rank}, "
                f"but got {sizes}"
            )
        if any(size < 1 for size in sizes):
            raise ValueError(f"{self._op}: {name} must be at least 1, but got {sizes}")
        if len(sizes) < self._rank:
            return 1, sizes * (spatial_rank // len(sizes))
        if sizes[0] != 1:
            raise ValueError(f"{self._op}: {name} must be 1 on the batch axis, but got {sizes}")
        return sizes[self.channel_axis], self._spatial_items(sizes)

    def _read_padding(self, padding: Padding) -> Padding:
        if isinstance(padding, str) and padding.lower() in ("same", "valid"):
            return padding
        pairs = plain(self._op, "padding", padding)
        if not (_has_length(pairs, self._rank) and all(_has_length(pair, 2) for pair in pairs)):
            raise ValueError(
                f"{self._op}: padding must be 'SAME', 'VALID' or {self._rank} [before, after] "
                f"pairs, but got {padding!r}"
            )
        if any(pairs[0]) or any(pairs[self.channel_axis]):
            raise ValueError(
                f"{self._op}: padding must be 0 on the batch and channel axes, but got {padding}"
            )
        return self._spatial_items(pairs)


def _has_length(value: object, length: int) -> bool:
    return isinstance(value, tuple | list) and len(value) == length


def channels_at(axis: int, result: Tensor) -> Tensor:
    return ops._untracked(result.movedim(1, axis))
