"""Lp pooling functions."""

from typing import Any

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import SAME, check_tensor, real, usual_window, window
from torch_ops._library import eager_ops, ops
from torch_ops._scripting import as_traced, has_traced_sizes, keyword_only_from, scripted
from torch_ops._types import OptionalSize, Padding, Real, Size

# Their arguments may be proxies, as in lp_pool2d(x, 2, x.shape[2:]).
torch.fx.wrap("real")
torch.fx.wrap("window")


def _lp_pool(
    op: str,
    rank: int,
    input: Tensor,
    norm_type: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
) -> Tensor:
    p = real(op, "norm_type", norm_type)
    if not torch.jit.is_scripting():
        usual = usual_window(input, rank, kernel_size, stride, padding, dilation, ceil_mode)
        if usual and padding not in SAME:
            return eager_ops.lp_pool(input, p, *usual)
        check_tensor(op, "input", input)
        sizes = (kernel_size, stride, padding, dilation)
        if has_traced_sizes(sizes):
            return scripted(_lp_pool)(op, rank, input, p, *map(as_traced, sizes), ceil_mode)
    kernel, steps, pads, spacing, auto_pad = window(
        op, rank, kernel_size, stride, padding, dilation
    )
    return ops.lp_pool(input, p, kernel, steps, pads, spacing, ceil_mode, auto_pad=auto_pad)


@keyword_only_from("padding")
def lp_pool1d(
    input: Tensor,
    norm_type: Real,
    kernel_size: Size,
    stride: OptionalSize = None,
    ceil_mode: bool = False,
    padding: Padding = 0,
    dilation: Size = 1,
) -> Tensor:
    """As :func:`lp_pool2d`, for ``(N, C, L)`` or ``(C, L)``."""
    return _lp_pool(
        "lp_pool1d", 1, input, norm_type, kernel_size, stride, padding, dilation, ceil_mode
    )


@keyword_only_from("padding")
def lp_pool2d(
    input: Tensor,
    norm_type: Real,
    kernel_size: Size,
    stride: OptionalSize = None,
    ceil_mode: bool = False,
    padding: Padding = 0,
    dilation: Size = 1,
) -> Tensor:
    """The Lp norm of each window of an ``(N, C, H, W)`` or ``(C, H, W)`` tensor.

    ``norm_type`` is p, which is positive or ``inf``. The window's arguments are those of
    :func:`max_pool2d`. Padding adds nothing, and a window of zeros has a gradient of 0.
    """
    return _lp_pool(
        "lp_pool2d", 2, input, norm_type, kernel_size, stride, padding, dilation, ceil_mode
    )


@keyword_only_from("padding")
def lp_pool3d(
    input: Tensor,
    norm_type: Real,
    kernel_size: Size,
    stride: OptionalSize = None,
    ceil_mode: bool = False,
    padding: Padding = 0,
    dilation: Size = 1,
) -> Tensor:
    """As :func:`lp_pool2d`, for ``(N, C, D, H, W)`` or ``(C, D, H, W)``."""
    return _lp_pool(
        "lp_pool3d", 3, input, norm_type, kernel_size, stride, padding, dilation, ceil_mode
    )
