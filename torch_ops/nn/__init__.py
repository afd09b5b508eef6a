"""Modules. Those that share a name with one in ``torch.nn`` are subclasses of it."""

from typing import Any

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import check_padding_name, check_tensor, plain
from torch_ops._functional.avg_pool import avg_pool1d, avg_pool2d, avg_pool3d
from torch_ops._functional.index import depth_to_space, space_to_depth
from torch_ops._functional.max_pool import depthwise_max_pool, max_pool1d, max_pool2d, max_pool3d
from torch_ops._library import ops
from torch_ops._types import Mode, OptionalSize, Padding, Size

__all__ = [
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "DepthToSpace",
    "DepthwiseMaxPool",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "PixelShuffle",
    "PixelUnshuffle",
    "SpaceToDepth",
]


def _plain(module: torch.nn.Module, **arguments: object) -> dict[str, Any]:
    """TorchScript takes only Python's own integers as constants."""
    op = type(module).__name__
    if isinstance(padding := arguments.get("padding"), str):
        check_padding_name(op, padding)
    return {name: plain(op, name, value) for name, value in arguments.items()}


class _MaxPool(torch.nn.modules.pooling._MaxPoolNd):
    def __init__(
        self,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        sizes = _plain(
            self, kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation
        )
        super().__init__(**sizes, return_indices=bool(return_indices), ceil_mode=bool(ceil_mode))


# TorchScript must infer forward's return type, which depends on return_indices.
# mypy: disable-error-code="no-untyped-def"
class MaxPool1d(_MaxPool, torch.nn.MaxPool1d):
    """:func:`torch_ops.max_pool1d` as a module."""

    def forward(self, input: Tensor):  # noqa: ANN201
        return max_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class MaxPool2d(_MaxPool, torch.nn.MaxPool2d):
    """:func:`torch_ops.max_pool2d` as a module."""

    def forward(self, input: Tensor):  # noqa: ANN201
        return max_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class MaxPool3d(_MaxPool, torch.nn.MaxPool3d):
    """:func:`torch_ops.max_pool3d` as a module."""

    def forward(self, input: Tensor):  # noqa: ANN201
        return max_pool3d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class AvgPool1d(torch.nn.AvgPool1d):
    """:func:`torch_ops.avg_pool1d` as a module."""

    def __init__(
        self,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool | None = None,
    ) -> None:
        arguments = _plain(self, kernel_size=kernel_size, stride=stride, padding=padding)
        arguments.update(ceil_mode=bool(ceil_mode), count_include_pad=count_include_pad)
        super().__init__(**arguments)
        if isinstance(padding, str):
            self.padding = arguments["padding"]  # the base class has split it into letters

    def forward(self, input: Tensor) -> Tensor:
        return avg_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
        )


class _AvgPool(torch.nn.Module):
    def __init__(
        self,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool | None = None,
        divisor_override: int | None = None,
    ) -> None:
        arguments = _plain(
            self,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            divisor_override=divisor_override,
        )
        arguments.update(ceil_mode=bool(ceil_mode), count_include_pad=count_include_pad)
        super().__init__(**arguments)


class AvgPool2d(_AvgPool, torch.nn.AvgPool2d):
    """:func:`torch_ops.avg_pool2d` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return avg_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


class AvgPool3d(_AvgPool, torch.nn.AvgPool3d):
    """:func:`torch_ops.avg_pool3d` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return avg_pool3d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


class DepthwiseMaxPool(torch.nn.Module):
    """:func:`torch_ops.depthwise_max_pool` as a module."""

    __constants__ = ["kernel_size", "dim"]

    def __init__(self, kernel_size: int, dim: int = 1) -> None:
        super().__init__()
        self.kernel_size: int = plain("DepthwiseMaxPool", "kernel_size", kernel_size)
        self.dim: int = plain("DepthwiseMaxPool", "dim", dim)

    def forward(self, input: Tensor) -> Tensor:
        return depthwise_max_pool(input, self.kernel_size, self.dim)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, dim={self.dim}"


class _Blocks(torch.nn.Module):
    __constants__ = ["block_size", "mode"]

    def __init__(self, block_size: Size, mode: Mode = "DCR") -> None:
        super().__init__()
        op = type(self).__name__
        if not isinstance(mode, str) or mode.upper() not in ("DCR", "CRD"):
            raise ValueError(f"{op}: mode must be 'DCR' or 'CRD', but got {mode!r}")
        self.block_size = plain(op, "block_size", block_size)
        self.mode = mode

    def extra_repr(self) -> str:
        return f"block_size={self.block_size}, mode={self.mode!r}"


class DepthToSpace(_Blocks):
    """:func:`torch_ops.depth_to_space` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return depth_to_space(input, self.block_size, self.mode)


class SpaceToDepth(_Blocks):
    """:func:`torch_ops.space_to_depth` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return space_to_depth(input, self.block_size, self.mode)


def _shuffle_pixels(input: Tensor, factor: int, to_space: bool) -> Tensor:
    """As in ``pixel_shuffle``, every axis before the last three is a batch axis."""
    op = "PixelShuffle" if to_space else "PixelUnshuffle"
    if not torch.jit.is_scripting():
        check_tensor(op, "input", input)
    rank = input.dim()
    if rank < 3:
        raise ValueError(f"{op}: input must be (*, C, H, W), but has shape {list(input.shape)}")
    images = input.unsqueeze(0) if rank == 3 else input.flatten(0, -4)
    result = (
        depth_to_space(images, factor, "CRD") if to_space else space_to_depth(images, factor, "CRD")
    )
    if rank == 4:
        return result
    result = result.squeeze(0) if rank == 3 else result.unflatten(0, input.shape[:-3])
    return ops._untracked(result.contiguous())


torch.fx.wrap("_shuffle_pixels")  # it branches on the rank


class PixelShuffle(torch.nn.PixelShuffle):
    """``torch.nn.PixelShuffle`` on :func:`torch_ops.depth_to_space`."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__(plain("PixelShuffle", "upscale_factor", upscale_factor))

    def forward(self, input: Tensor) -> Tensor:
        return _shuffle_pixels(input, self.upscale_factor, True)


class PixelUnshuffle(torch.nn.PixelUnshuffle):
    """``torch.nn.PixelUnshuffle`` on :func:`torch_ops.space_to_depth`."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__(plain("PixelUnshuffle", "downscale_factor", downscale_factor))

    def forward(self, input: Tensor) -> Tensor:
        return _shuffle_pixels(input, self.downscale_factor, False)
