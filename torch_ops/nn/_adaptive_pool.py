"""Adaptive pooling modules."""

from typing import Any

import torch
from torch import Tensor

from torch_ops._arguments import plain
from torch_ops._functional.adaptive_pool import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
)
from torch_ops._types import OutputSize


def _plain_size(module: torch.nn.Module, output_size: OutputSize) -> Any:
    return plain(type(module).__name__, "output_size", output_size)


class _AdaptiveAvgPool(torch.nn.Module):
    def __init__(self, output_size: OutputSize) -> None:
        super().__init__(_plain_size(self, output_size))


class _AdaptiveMaxPool(torch.nn.Module):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__(_plain_size(self, output_size), bool(return_indices))


class AdaptiveAvgPool1d(_AdaptiveAvgPool, torch.nn.AdaptiveAvgPool1d):
    """:func:`torch_ops.adaptive_avg_pool1d` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptiveAvgPool, torch.nn.AdaptiveAvgPool2d):
    """:func:`torch_ops.adaptive_avg_pool2d` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptiveAvgPool, torch.nn.AdaptiveAvgPool3d):
    """:func:`torch_ops.adaptive_avg_pool3d` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_avg_pool3d(input, self.output_size)


# TorchScript must infer forward's return type, which depends on return_indices.
# mypy: disable-error-code="no-untyped-def"
class AdaptiveMaxPool1d(_AdaptiveMaxPool, torch.nn.AdaptiveMaxPool1d):
    """:func:`torch_ops.adaptive_max_pool1d` as a module."""

    def forward(self, input: Tensor):  # noqa: ANN202
        return adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveMaxPool, torch.nn.AdaptiveMaxPool2d):
    """:func:`torch_ops.adaptive_max_pool2d` as a module."""

    def forward(self, input: Tensor):  # noqa: ANN202
        return adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(_AdaptiveMaxPool, torch.nn.AdaptiveMaxPool3d):
    """:func:`torch_ops.adaptive_max_pool3d` as a module."""

    def forward(self, input: Tensor):  # noqa: ANN202
        return adaptive_max_pool3d(input, self.output_size, self.return_indices)
