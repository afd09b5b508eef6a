"""Depth and space modules."""

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import check_tensor, plain
from torch_ops._functional.permute import depth_to_space, space_to_depth
from torch_ops._library import ops
from torch_ops._types import Mode, Size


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
