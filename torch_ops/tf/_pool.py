"""TensorFlow's pooling functions."""

import math
from collections.abc import Sized
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import is_sequence
from torch_ops._functional import avg_pool as averages
from torch_ops._functional import max_pool as maxima
from torch_ops._library import ops
from torch_ops._types import OptionalSize, Size
from torch_ops.tf._values import as_tensor, placed_beside
from torch_ops.tf._window import Padding, Window, channels_at

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# These read ranks and shapes, which a proxy does not have, so torch.fx records each as one call.
torch.fx.wrap("_max_pool")
torch.fx.wrap("_avg_pool")
torch.fx.wrap("_pool")
torch.fx.wrap("_max_pool_with_argmax")

_MAXIMA = {1: maxima.max_pool1d, 2: maxima.max_pool2d, 3: maxima.max_pool3d}
_AVERAGES = {1: averages.avg_pool1d, 2: averages.avg_pool2d, 3: averages.avg_pool3d}


class MaxPoolWithArgmax(NamedTuple):
    """The result of :func:`max_pool_with_argmax`."""

    output: Tensor
    argmax: Tensor


def _max_pool(op: str, rank: int | None, input: Any, *arguments: Any) -> Tensor:
    input = as_tensor(op, "input", input)
    window = Window(op, rank, input, *arguments)
    axis = window.channel_axis
    if window.channel_group > 1:
        return ops.depthwise_max_pool(input, window.channel_group, axis)
    return channels_at(axis, _MAXIMA[input.dim() - 2](input.movedim(axis, 1), *window.spatial))


def _avg_pool(op: str, rank: int | None, input: Any, *arguments: Any) -> Tensor:
    input = as_tensor(op, "input", input)
    window = Window(op, rank, input, *arguments)
    axis = window.channel_axis
    if window.channel_group > 1:
        before, after = input.shape[:axis], input.shape[axis + 1 :]
        planes = input.reshape(math.prod(before), 1, input.shape[axis], math.prod(after))
        means = ops.avg_pool(planes, [window.channel_group, 1], auto_pad="same")
        return ops._untracked(means.reshape(*before, means.shape[2], *after))
    means = _AVERAGES[input.dim() - 2](
        input.movedim(axis, 1), *window.spatial, count_include_pad=False
    )
    return channels_at(axis, means)


def max_pool(
    input: "Tensor | ArrayLike",
    ksize: OptionalSize,
    strides: OptionalSize,
    padding: Padding,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """``tf.nn.max_pool``: the maximum of each window, over 1 to 3 spatial axes.

    Args:
        input: ``(N, *spatial, C)``, or ``(N, C, *spatial)`` if ``data_format`` starts with "NC".
        ksize: An int, one per spatial axis, or one per axis of ``input``; so is ``strides``.
            A window on the channel axis alone, with an equal stride, pools groups of channels.
        padding: ``"SAME"``, ``"VALID"``, or a ``[before, after]`` pair per axis of ``input``.
    """
    return _max_pool("tf.max_pool", None, input, ksize, strides, padding, data_format)


def max_pool1d(
    input: "Tensor | ArrayLike",
    ksize: OptionalSize,
    strides: OptionalSize,
    padding: Padding,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """``tf.nn.max_pool1d``: :func:`max_pool` for an input of rank 3."""
    return _max_pool("tf.max_pool1d", 1, input, ksize, strides, padding, data_format)


def max_pool2d(
    input: "Tensor | ArrayLike",
    ksize: OptionalSize,
    strides: OptionalSize,
    padding: Padding,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """``tf.nn.max_pool2d``: :func:`max_pool` for an input of rank 4."""
    return _max_pool("tf.max_pool2d", 2, input, ksize, strides, padding, data_format)


def max_pool3d(
    input: "Tensor | ArrayLike",
    ksize: OptionalSize,
    strides: OptionalSize,
    padding: Padding,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """``tf.nn.max_pool3d``: :func:`max_pool` for an input of rank 5."""
    return _max_pool("tf.max_pool3d", 3, input, ksize, strides, padding, data_format)


def avg_pool(
    input: "Tensor | ArrayLike",
    ksize: OptionalSize,
    strides: OptionalSize,
    padding: Padding,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """``tf.nn.avg_pool``, with the arguments of :func:`max_pool`. Padding never counts."""
    return _avg_pool("tf.avg_pool", None, input, ksize, strides, padding, data_format)


def avg_pool1d(
    input: "Tensor | ArrayLike",
    ksize: OptionalSize,
    strides: OptionalSize,
    padding: Padding,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """``tf.nn.avg_pool1d``: :func:`avg_pool` for an input of rank 3."""
    return _avg_pool("tf.avg_pool1d", 1, input, ksize, strides, padding, data_format)


def avg_pool2d(
    input: "Tensor | ArrayLike",
    ksize: OptionalSize,
    strides: OptionalSize,
    padding: Padding,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """``tf.nn.avg_pool2d``: :func:`avg_pool` for an input of rank 4."""
    return _avg_pool("tf.avg_pool2d", 2, input, ksize, strides, padding, data_format)


def avg_pool3d(
    input: "Tensor | ArrayLike",
    ksize: OptionalSize,
    strides: OptionalSize,
    padding: Padding,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """``tf.nn.avg_pool3d``: :func:`avg_pool` for an input of rank 5."""
    return _avg_pool("tf.avg_pool3d", 3, input, ksize, strides, padding, data_format)


def _pool(
    input: Any,
    window_shape: Size,
    pooling_type: str,
    strides: OptionalSize,
    padding: Padding,
    data_format: str | None,
    dilations: OptionalSize,
) -> Tensor:
    op = "tf.pool"
    input = as_tensor(op, "input", input)
    kind = str(pooling_type).upper()
    if kind not in ("MAX", "AVG"):
        raise ValueError(f"{op}: pooling_type must be 'MAX' or 'AVG', but got {pooling_type!r}")
    rank = input.dim() - 2
    if is_sequence(window_shape) and (length := len(cast(Sized, window_shape))) != rank:
        raise ValueError(
            f"{op}: window_shape must have a value for each spatial axis, "
            f"but has {length} for an input of shape {list(input.shape)}"
        )
    window = Window(op, None, input, window_shape, strides, padding, data_format, "window_shape")
    axis, dilation = window.channel_axis, window.dilation(dilations)
    planes = input.movedim(axis, 1)
    if kind == "MAX":
        return channels_at(axis, _MAXIMA[rank](planes, *window.spatial, dilation=dilation))
    means = _AVERAGES[rank](planes, *window.spatial, count_include_pad=False, dilation=dilation)
    return channels_at(axis, means)


def pool(
    input: "Tensor | ArrayLike",
    window_shape: Size,
    pooling_type: Literal["MAX", "AVG", "max", "avg"],
    strides: OptionalSize = None,
    padding: Padding = "VALID",
    data_format: str | None = None,
    dilations: OptionalSize = None,
    name: str | None = None,
) -> Tensor:
    """``tf.nn.pool``: :func:`max_pool` or :func:`avg_pool`, with dilation.

    ``window_shape``, ``strides`` and ``dilations`` have one value per spatial axis. The last two
    default to 1.
    """
    return _pool(input, window_shape, pooling_type, strides, padding, data_format, dilations)


def _max_pool_with_argmax(
    input: Any,
    output_dtype: torch.dtype,
    include_batch_in_index: bool,
    ksize: OptionalSize,
    strides: OptionalSize,
    padding: Padding,
    data_format: str,
) -> MaxPoolWithArgmax:
    op = "tf.max_pool_with_argmax"
    input = as_tensor(op, "input", input)
    window = Window(op, 2, input, ksize, strides, padding, data_format)
    if window.channel_axis != 3:
        raise ValueError(f"{op}: data_format must be 'NHWC', but got {data_format!r}")
    if window.channel_group > 1:
        raise ValueError(f"{op}: ksize must be 1 on the channel axis, but got {ksize}")
    if output_dtype not in (torch.int32, torch.int64):
        raise TypeError(
            f"{op}: output_dtype must be torch.int32 or torch.int64, but got {output_dtype!r}"
        )
    batch, height, width, channels = input.shape
    image_size = height * width * channels
    if (
        output_dtype == torch.int32
        and image_size * (batch if include_batch_in_index else 1) > 2**31
    ):
        raise ValueError(
            f"{op}: output_dtype torch.int32 cannot index an input of shape {list(input.shape)}"
        )

    output, pixels = maxima.max_pool2d(input.movedim(3, 1), *window.spatial, return_indices=True)
    argmax = pixels.movedim(1, 3) * channels
    argmax = argmax + placed_beside(input, torch.arange(channels, device=input.device))
    if include_batch_in_index:
        images = placed_beside(input, torch.arange(batch, device=input.device))
        argmax = argmax + images.view(batch, 1, 1, 1) * image_size
    return MaxPoolWithArgmax(channels_at(3, output), argmax.to(output_dtype))


def max_pool_with_argmax(
    input: "Tensor | ArrayLike",
    ksize: OptionalSize,
    strides: OptionalSize,
    padding: Padding,
    data_format: str = "NHWC",
    output_dtype: torch.dtype = torch.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> MaxPoolWithArgmax:
    """``tf.nn.max_pool_with_argmax``: :func:`max_pool2d`, and where each maximum is.

    ``argmax`` indexes one flattened NHWC image, or with ``include_batch_in_index`` the whole batch.
    """
    return _max_pool_with_argmax(
        input, output_dtype, include_batch_in_index, ksize, strides, padding, data_format
    )
