"""Modules. Those that share a name with one in ``torch.nn`` are subclasses of it."""

from torch_ops.nn._permute import DepthToSpace, PixelShuffle, PixelUnshuffle, SpaceToDepth
from torch_ops.nn._pool import (
    AvgPool1d,
    AvgPool2d,
    AvgPool3d,
    DepthwiseMaxPool,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
)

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
