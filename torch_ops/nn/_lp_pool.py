"""Lp pooling modules."""

import torch
from torch import Tensor

from torch_ops._arguments import real
from torch_ops._functional.lp_pool import lp_pool1d, lp_pool2d, lp_pool3d
from torch_ops._types import OptionalSize, Padding, Real, Size
from torch_ops.nn._pool import plain_arguments


class _LPPool(torch.nn.Module):
    __constants__ = ["norm_type", "kernel_size", "stride", "ceil_mode", "padding", "dilation"]

    def __init__(
        self,
        norm_type: Real,
        kernel_size: Size,
        stride: OptionalSize = None,
        ceil_mode: bool = False,
        *,
        padding: Padding = 0,
        dilation: Size = 1,
    ) -> None:
        sizes = plain_arguments(
            self, kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation
        )
        p = real(type(self).__name__, "norm_type", norm_type)
        super().__init__(p, sizes["kernel_size"], sizes["stride"], bool(ceil_mode))
        self.padding, self.dilation = sizes["padding"], sizes["dilation"]

    def extra_repr(self) -> str:
        padding = f", padding={self.padding}" if self.padding != 0 else ""
        dilation = f", dilation={self.dilation}" if self.dilation != 1 else ""
        return super().extra_repr() + padding + dilation


class LPPool1d(_LPPool, torch.nn.LPPool1d):
    """:func:`torch_ops.lp_pool1d` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return lp_pool1d(
            input,
            self.norm_type,
            self.kernel_size,
            self.stride,
            self.ceil_mode,
            padding=self.padding,
            dilation=self.dilation,
        )


class LPPool2d(_LPPool, torch.nn.LPPool2d):
    """:func:`torch_ops.lp_pool2d` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return lp_pool2d(
            input,
            self.norm_type,
            self.kernel_size,
            self.stride,
            self.ceil_mode,
            padding=self.padding,
            dilation=self.dilation,
        )


class LPPool3d(_LPPool, torch.nn.LPPool3d):
    """:func:`torch_ops.lp_pool3d` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return lp_pool3d(
            input,
            self.norm_type,
            self.kernel_size,
            self.stride,
            self.ceil_mode,
            padding=self.padding,
            dilation=self.dilation,
        )
