"""Average pooling functions."""

from typing import Any

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import (
    SAME,
    check_padding_name,
    check_tensor,
    integer,
    integers,
    kernel_for_each_axis,
    optional_integer,
    usual_window,
    window,
)
from torch_ops._library import eager_ops, ops
from torch_ops._scripting import as_traced, has_traced_sizes, keyword_only_from, scripted
from torch_ops._types import AutoPad, FlatPadding, OptionalSize, Padding, Size

# Their arguments may be proxies, as in avg_pool2d(x, x.shape[2:]).
torch.fx.wrap("window")
torch.fx.wrap("integer")
torch.fx.wrap("integers")
torch.fx.wrap("kernel_for_each_axis")
torch.fx.wrap("optional_integer")


def _avg_pool(
    op: str,
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    count_include_pad: bool | None,
    divisor_override: Any,
) -> Tensor:
    if not torch.jit.is_scripting():
        usual = usual_window(input, rank, kernel_size, stride, padding, dilation, ceil_mode)
        if usual and divisor_override is None:
            pool = eager_ops.avg_pool
            if padding in SAME:
                return pool(input, *usual, auto_pad="same", count_include_pad=count_include_pad)
            if count_include_pad is None:
                return pool(input, *usual)
            return pool(input, *usual, count_include_pad=count_include_pad)
        check_tensor(op, "input", input)
        sizes = (kernel_size, stride, padding, dilation)
        if has_traced_sizes((sizes, divisor_override)):
            return scripted(_avg_pool)(
                op,
                rank,
                input,
                *map(as_traced, sizes),
                ceil_mode,
                count_include_pad,
                as_traced(divisor_override),
            )
    kernel, steps, pads, spacing, auto_pad = window(
        op, rank, kernel_size, stride, padding, dilation
    )
    return ops.avg_pool(
        input,
        kernel,
        steps,
        pads,
        spacing,
        ceil_mode,
        auto_pad=auto_pad,
        count_include_pad=count_include_pad,
        divisor_override=optional_integer(op, "divisor_override", divisor_override),
    )


def _quantized_avg_pool(
    input: Tensor,
    quantization: tuple[float, int, float, int],
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    auto_pad: str,
    count_include_pad: bool | None,
    divisor_override: Any,
) -> Tensor:
    op = "quantized_avg_pool"
    if not torch.jit.is_scripting():
        check_tensor(op, "input", input)
        sizes = (kernel_size, stride, padding, dilation)
        if has_traced_sizes((sizes, divisor_override)):
            return scripted(_quantized_avg_pool)(
                input,
                quantization,
                *map(as_traced, sizes),
                ceil_mode,
                auto_pad,
                count_include_pad,
                as_traced(divisor_override),
            )
    amounts: list[int] = []
    if isinstance(padding, str):
        check_padding_name(op, padding)
        if auto_pad.lower() not in ["explicit", padding.lower()]:
            raise ValueError(f"{op}: padding '{padding}' contradicts auto_pad '{auto_pad}'")
        auto_pad = padding
    else:
        amounts = integers(op, "padding", padding)
    return ops.quantized_avg_pool(
        input,
        *quantization,
        kernel_for_each_axis(op, input, kernel_size),
        integers(op, "stride", stride),
        amounts,
        integers(op, "dilation", dilation),
        ceil_mode,
        auto_pad=auto_pad,
        count_include_pad=count_include_pad,
        divisor_override=optional_integer(op, "divisor_override", divisor_override),
    )


@keyword_only_from("dilation")
def avg_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: OptionalSize = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool | None = None,
    divisor_override: int | None = None,
    dilation: Size = 1,
) -> Tensor:
    """As :func:`avg_pool2d`, for ``(N, C, L)`` or ``(C, L)``."""
    return _avg_pool(
        "avg_pool1d",
        1,
        input,
        kernel_size,
        stride,
        padding,
        dilation,
        ceil_mode,
        count_include_pad,
        divisor_override,
    )


@keyword_only_from("dilation")
def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: OptionalSize = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool | None = None,
    divisor_override: int | None = None,
    dilation: Size = 1,
) -> Tensor:
    """The mean of each window of an ``(N, C, H, W)`` or ``(C, H, W)`` floating-point tensor.

    The window's arguments are those of :func:`max_pool2d`.

    Args:
        count_include_pad: Whether padding counts towards the divisor. By default explicit padding
            does, as in PyTorch, and SAME padding does not, as in TensorFlow and ONNX.
        divisor_override: Divide by this instead.
    """
    return _avg_pool(
        "avg_pool2d",
        2,
        input,
        kernel_size,
        stride,
        padding,
        dilation,
        ceil_mode,
        count_include_pad,
        divisor_override,
    )


@keyword_only_from("dilation")
def avg_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: OptionalSize = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool | None = None,
    divisor_override: int | None = None,
    dilation: Size = 1,
) -> Tensor:
    """As :func:`avg_pool2d`, for ``(N, C, D, H, W)`` or ``(C, D, H, W)``."""
    return _avg_pool(
        "avg_pool3d",
        3,
        input,
        kernel_size,
        stride,
        padding,
        dilation,
        ceil_mode,
        count_include_pad,
        divisor_override,
    )


@keyword_only_from("auto_pad")
def quantized_avg_pool(
    input: Tensor,
    scale: float,
    zero_point: int,
    output_scale: float,
    output_zero_point: int,
    kernel_size: Size,
    stride: OptionalSize = None,
    padding: FlatPadding = None,
    dilation: OptionalSize = None,
    ceil_mode: bool = False,
    auto_pad: AutoPad = "explicit",
    count_include_pad: bool | None = None,
    divisor_override: int | None = None,
) -> Tensor:
    """Average pooling of plain uint8 or int8 codes, requantized to the output's scale.

    The window's arguments are the operator's own: ``kernel_size`` has one value for each spatial
    axis, and ``padding`` has none, one or two for each, or is a name such as ``"same"``.
    """
    op = "quantized_avg_pool"
    quantization = (
        scale,
        integer(op, "zero_point", zero_point),
        output_scale,
        integer(op, "output_zero_point", output_zero_point),
    )
    return _quantized_avg_pool(
        input,
        quantization,
        kernel_size,
        stride,
        padding,
        dilation,
        ceil_mode,
        auto_pad,
        count_include_pad,
        divisor_override,
    )
