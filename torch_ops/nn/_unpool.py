"""Unpooling modules."""

import torch
from torch import Tensor

from torch_ops._functional.unpool import max_unpool1d, max_unpool2d, max_unpool3d
from torch_ops._types import OptionalSize, Padding, Size
from torch_ops.nn._pool import plain_arguments


class _MaxUnpool(torch.nn.Module):
    __constants__ = ["kernel_size", "stride", "padding"]

    def __init__(
        self, kernel_size: Size, stride: OptionalSize = None, padding: Padding = 0
    ) -> None:
        arguments = plain_arguments(self, kernel_size=kernel_size, stride=stride, padding=padding)
        super().__init__(**arguments)
        if isinstance(padding, str):
            self.padding = arguments["padding"]  # the base class has split it into letters


class MaxUnpool1d(_MaxUnpool, torch.nn.MaxUnpool1d):
    """:func:`torch_ops.max_unpool1d` as a module."""

    def forward(
        self, input: Tensor, indices: Tensor, output_size: list[int] | None = None
    ) -> Tensor:
        return max_unpool1d(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )


class MaxUnpool2d(_MaxUnpool, torch.nn.MaxUnpool2d):
    """:func:`torch_ops.max_unpool2d` as a module."""

    def forward(
        self, input: Tensor, indices: Tensor, output_size: list[int] | None = None
    ) -> Tensor:
        return max_unpool2d(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )


class MaxUnpool3d(_MaxUnpool, torch.nn.MaxUnpool3d):
    """:func:`torch_ops.max_unpool3d` as a module."""

    def forward(
        self, input: Tensor, indices: Tensor, output_size: list[int] | None = None
    ) -> Tensor:
        return max_unpool3d(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )
