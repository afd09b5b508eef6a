"""TensorFlow 2's functions, with its argument names, orders and defaults, for line-by-line ports.

Shapes are channels-last (NHWC) by default, and are read in place. As in TensorFlow, an array or a
list may stand for a tensor. ``name`` is always ignored.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, overload

import torch
import torch.fx
from torch import Tensor

from torch_ops._functional import avg_pool as averages
from torch_ops._functional import index as _movement
from torch_ops._functional import max_pool as maxima
from torch_ops._library import ops
from torch_ops._types import OptionalSize
from torch_ops.tf._values import as_strings, as_tensor, holds_strings, placed_beside, strings_at
from torch_ops.tf._window import Padding, Window, channel_axis

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

__all__ = [
    "MaxPoolWithArgmax",
    "avg_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "depth_to_space",
    "gather",
    "gather_nd",
    "max_pool",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_pool_with_argmax",
    "space_to_depth",
]


# These read ranks and shapes, which a proxy does not have, so torch.fx records each as one call.
torch.fx.wrap("_max_pool")
torch.fx.wrap("_avg_pool")
torch.fx.wrap("_max_pool_with_argmax")
torch.fx.wrap("_gather_from")
torch.fx.wrap("_rearrange")


class MaxPoolWithArgmax(NamedTuple):
    """The result of :func:`max_pool_with_argmax`."""

    output: Tensor
    argmax: Tensor


def _channels_at(axis: int, result: Tensor) -> Tensor:
    return ops._untracked(result.movedim(1, axis))


def _max_pool(op: str, rank: int | None, input: Any, *arguments: Any) -> Tensor:
    input = as_tensor(op, "input", input)
    window = Window(op, rank, input, *arguments)
    axis = window.channel_axis
    if window.channel_group > 1:
        return ops.depthwise_max_pool(input, window.channel_group, axis)
    pool = (maxima.max_pool1d, maxima.max_pool2d, maxima.max_pool3d)[input.dim() - 3]
    return _channels_at(axis, pool(input.movedim(axis, 1), *window.spatial))


def _avg_pool(op: str, rank: int | None, input: Any, *arguments: Any) -> Tensor:
    input = as_tensor(op, "input", input)
    window = Window(op, rank, input, *arguments)
    axis = window.channel_axis
    if window.channel_group > 1:
        before, after = input.shape[:axis], input.shape[axis + 1 :]
        planes = input.reshape(math.prod(before), 1, input.shape[axis], math.prod(after))
        means = ops.avg_pool(planes, [window.channel_group, 1], auto_pad="same")
        return ops._untracked(means.reshape(*before, means.shape[2], *after))
    pool = (averages.avg_pool1d, averages.avg_pool2d, averages.avg_pool3d)[input.dim() - 3]
    means = pool(input.movedim(axis, 1), *window.spatial, count_include_pad=False)
    return _channels_at(axis, means)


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
    return MaxPoolWithArgmax(_channels_at(3, output), argmax.to(output_dtype))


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


def _gather_from(name: str, params: Any, indices: Any, **options: Any) -> "Tensor | NDArray[Any]":
    """Calls the named gather on tensors, whatever ``params`` and ``indices`` are given as."""
    if holds_strings(params):
        # No tensor holds strings, so gather their numbers. An ignored index gives 0: no string.
        strings = as_strings(params)
        numbers = torch.arange(1, strings.size + 1).view(strings.shape)
        return strings_at(strings, _gather_from(name, numbers, indices, **options))

    params = as_tensor(f"tf.{name}", "params", params)
    is_untyped = isinstance(indices, Sequence)
    indices = as_tensor(f"tf.{name}", "indices", indices).to(params.device)
    if is_untyped and indices.numel() == 0:
        indices = indices.long()
    gather = _movement.gather if name == "gather" else _movement.gather_nd
    return gather(placed_beside(indices, params), placed_beside(params, indices), **options)


@overload
def gather(
    params: Tensor,
    indices: "Tensor | ArrayLike",
    validate_indices: bool | None = None,
    axis: SupportsIndex | None = None,
    batch_dims: int | None = 0,
    name: str | None = None,
) -> Tensor: ...


@overload
def gather(
    params: "ArrayLike",
    indices: "Tensor | ArrayLike",
    validate_indices: bool | None = None,
    axis: SupportsIndex | None = None,
    batch_dims: int | None = 0,
    name: str | None = None,
) -> "Tensor | NDArray[Any]": ...


def gather(
    params: "Tensor | ArrayLike",
    indices: "Tensor | ArrayLike",
    validate_indices: bool | None = None,
    axis: SupportsIndex | None = None,
    batch_dims: int | None = 0,
    name: str | None = None,
) -> "Tensor | NDArray[Any]":
    """``tf.gather``. A bad index raises IndexError on every device.

    Args:
        params: A tensor, an array or a list. For strings, the result is a NumPy array.
        indices: A tensor, an array, a list or an int.
        validate_indices: Ignored, as in TensorFlow.
        axis: An int or a 0-d tensor. Defaults to ``batch_dims``.
    """
    return _gather_from("gather", params, indices, axis=axis, batch_dims=batch_dims)


@overload
def gather_nd(
    params: Tensor,
    indices: "Tensor | ArrayLike",
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor: ...


@overload
def gather_nd(
    params: "ArrayLike",
    indices: "Tensor | ArrayLike",
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> "Tensor | NDArray[Any]": ...


def gather_nd(
    params: "Tensor | ArrayLike",
    indices: "Tensor | ArrayLike",
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> "Tensor | NDArray[Any]":
    """``tf.gather_nd``, with ``params`` and ``indices`` as in :func:`gather`.

    A bad index raises IndexError, or gives zeros if ``bad_indices_policy`` is ``"IGNORE"``.
    """
    policy = bad_indices_policy.upper()
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise ValueError(
            "tf.gather_nd: bad_indices_policy must be '', 'DEFAULT', 'ERROR' or 'IGNORE', "
            f"but got {bad_indices_policy!r}"
        )
    rule = "zero" if policy == "IGNORE" else "error"
    return _gather_from("gather_nd", params, indices, batch_dims=batch_dims, out_of_range=rule)


def _rearrange(to_space: bool, input: Any, block_size: int, data_format: str) -> Tensor:
    function = _movement.depth_to_space if to_space else _movement.space_to_depth
    op = "tf.depth_to_space" if to_space else "tf.space_to_depth"
    input = as_tensor(op, "input", input)
    axis = channel_axis(op, 2, input, data_format)
    return _channels_at(axis, function(input.movedim(axis, 1), block_size))


def depth_to_space(
    input: "Tensor | ArrayLike", block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """``tf.nn.depth_to_space``: moves the channels of a rank-4 tensor into square blocks."""
    return _rearrange(True, input, block_size, data_format)


def space_to_depth(
    input: "Tensor | ArrayLike", block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """``tf.nn.space_to_depth``: the inverse of :func:`depth_to_space`."""
    return _rearrange(False, input, block_size, data_format)
