"""Min pooling modules. PyTorch has none, so they take the arguments of its max pools."""

import torch
from torch import Tensor

from torch_ops._functional.max_pool import min_pool1d, min_pool2d, min_pool3d
from torch_ops._types import OptionalSize, Padding, Size
from torch_ops.nn._pool import plain_arguments


class _MinPool(torch.nn.Module):
    __constants__ = ["kernel_size", "stride", "padding", "dilation", "return_indices", "ceil_mode"]

    def __init__(
        self,
        kernel_size: Size,
        stride: OptionalSize = None,
        padding: Padding = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        stride = kernel_size if stride is None else stride
        self.kernel_size, self.stride, self.padding, self.dilation = plain_arguments(
            self, kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation
        ).values()
        self.return_indices, self.ceil_mode = bool(return_indices), bool(ceil_mode)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self.__constants__)


# TorchScript must infer forward's return type, which depends on return_indices.
# mypy: disable-error-code="no-untyped-def"
class MinPool1d(_MinPool):
    """:func:`torch_ops.min_pool1d` as a module."""

    def forward(self, input: Tensor):  # noqa: ANN202
        return min_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class MinPool2d(_MinPool):
    """:func:`torch_ops.min_pool2d` as a module."""

    def forward(self, input: Tensor):  # noqa: ANN202
        return min_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class MinPool3d(_MinPool):
    """:func:`torch_ops.min_pool3d` as a module."""

    def forward(self, input: Tensor):  # noqa: ANN202
        return min_pool3d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )
