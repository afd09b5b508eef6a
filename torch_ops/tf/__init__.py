"""TensorFlow 2's functions, with its argument names, orders and defaults, for line-by-line ports.

Shapes are channels-last (NHWC) by default, and are read in place. As in TensorFlow, an array or a
list may stand for a tensor. ``name`` is always ignored.
"""

from torch_ops.tf._index import gather, gather_nd
from torch_ops.tf._permute import depth_to_space, space_to_depth
from torch_ops.tf._pool import (
    MaxPoolWithArgmax,
    avg_pool,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    max_pool_with_argmax,
    pool,
)
from torch_ops.tf._scatter import (
    scatter_nd,
    tensor_scatter_nd_add,
    tensor_scatter_nd_max,
    tensor_scatter_nd_min,
    tensor_scatter_nd_sub,
    tensor_scatter_nd_update,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_min,
    unsorted_segment_sum,
)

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
    "pool",
    "scatter_nd",
    "space_to_depth",
    "tensor_scatter_nd_add",
    "tensor_scatter_nd_max",
    "tensor_scatter_nd_min",
    "tensor_scatter_nd_sub",
    "tensor_scatter_nd_update",
    "unsorted_segment_max",
    "unsorted_segment_mean",
    "unsorted_segment_min",
    "unsorted_segment_sum",
]
