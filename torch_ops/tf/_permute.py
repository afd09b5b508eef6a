"""TensorFlow's depth and space functions."""

from typing import TYPE_CHECKING, Any

import torch
import torch.fx
from torch import Tensor

from torch_ops._functional import permute
from torch_ops.tf._values import as_tensor
from torch_ops.tf._window import channel_axis, channels_at

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# It reads ranks and shapes, which a proxy does not have, so torch.fx records it as one call.
torch.fx.wrap("_rearrange")


def _rearrange(to_space: bool, input: Any, block_size: int, data_format: str) -> Tensor:
    function = permute.depth_to_space if to_space else permute.space_to_depth
    op = "tf.depth_to_space" if to_space else "tf.space_to_depth"
    input = as_tensor(op, "input", input)
    axis = channel_axis(op, 2, input, data_format)
    return channels_at(axis, function(input.movedim(axis, 1), block_size))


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
