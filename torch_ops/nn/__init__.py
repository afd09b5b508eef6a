"""Modules. Those that share a name with one in ``torch.nn`` are subclasses of it."""

from torch_ops.nn._adaptive_pool import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AdaptiveMaxPool3d,
)
from torch_ops.nn._lp_pool import LPPool1d, LPPool2d, LPPool3d
from torch_ops.nn._min_pool import MinPool1d, MinPool2d, MinPool3d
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
from torch_ops.nn._unpool import MaxUnpool1d, MaxUnpool2d, MaxUnpool3d

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "DepthToSpace",
    "DepthwiseMaxPool",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
    "MinPool1d",
    "MinPool2d",
    "MinPool3d",
    "PixelShuffle",
    "PixelUnshuffle",
    "SpaceToDepth",
]
