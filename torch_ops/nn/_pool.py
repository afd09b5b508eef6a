"""Pooling modules."""

from typing import Any

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import check_padding_name, plain
from torch_ops._functional.avg_pool import avg_pool1d, avg_pool2d, avg_pool3d
from torch_ops._functional.max_pool import depthwise_max_pool, max_pool1d, max_pool2d, max_pool3d
from torch_ops._types import OptionalSize, Padding, Size


def plain_arguments(module: torch.nn.Module, **arguments: object) -> dict[str, Any]:
    """TorchScript takes only Python's own integers as constants."""
    op = type(module).__name__
    if isinstance(padding := arguments.get("padding"), str):
        check_padding_name(op, padding)
    return {name: plain(op, name, value) for name, value in arguments.items()}


class _MaxPool(torch.nn.Module):
    def __init__(
        self,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        sizes = plain_arguments(
            self, kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation
        )
        super().__init__(**sizes, return_indices=bool(return_indices), ceil_mode=bool(ceil_mode))


# TorchScript must infer forward's return type, which depends on return_indices.
# mypy: disable-error-code="no-untyped-def"
class MaxPool1d(_MaxPool, torch.nn.MaxPool1d):
    """:func:`torch_ops.max_pool1d` as a module."""

    def forward(self, input: Tensor):  # noqa: ANN202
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

    def forward(self, input: Tensor):  # noqa: ANN202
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

    def forward(self, input: Tensor):  # noqa: ANN202
        return max_pool3d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class _Dilated(torch.nn.Module):
    """The attribute that stock's averages lack, even when convert() gives them our forward."""

    dilation = 1  # for modules that were pickled without one

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", dilation={self.dilation}" if self.dilation != 1 else "")


class AvgPool1d(_Dilated, torch.nn.AvgPool1d):
    """:func:`torch_ops.avg_pool1d` as a module."""

    __constants__ = [*torch.nn.AvgPool1d.__constants__, "dilation"]

    def __init__(
        self,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool | None = None,
        *,
        dilation: Size = 1,
    ) -> None:
        arguments = plain_arguments(self, kernel_size=kernel_size, stride=stride, padding=padding)
        arguments.update(ceil_mode=bool(ceil_mode), count_include_pad=count_include_pad)
        super().__init__(**arguments)
        self.dilation = plain(type(self).__name__, "dilation", dilation)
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
            dilation=getattr(self, "dilation", 1),
        )


class _AvgPool(_Dilated):
    __constants__ = [*torch.nn.AvgPool2d.__constants__, "dilation"]

    def __init__(
        self,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool | None = None,
        divisor_override: int | None = None,
        *,
        dilation: Size = 1,
    ) -> None:
        arguments = plain_arguments(
            self,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            divisor_override=divisor_override,
        )
        arguments.update(ceil_mode=bool(ceil_mode), count_include_pad=count_include_pad)
        super().__init__(**arguments)
        self.dilation = plain(type(self).__name__, "dilation", dilation)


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
            dilation=getattr(self, "dilation", 1),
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
            dilation=getattr(self, "dilation", 1),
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
