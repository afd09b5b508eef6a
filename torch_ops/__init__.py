"""Pooling, gather and depth/space operators for PyTorch, with TensorFlow's and ONNX's semantics."""

from torch_ops import _batching, _library, nn
from torch_ops._library import build_info
from torch_ops._movement import depth_to_space, gather, gather_nd, space_to_depth
from torch_ops._pooling import (
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    depthwise_max_pool,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    max_pool_grad,
    max_pool_grad_grad,
    quantized_avg_pool,
)

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "build_info",
    "cmake_prefix_path",
    "depth_to_space",
    "depthwise_max_pool",
    "gather",
    "gather_nd",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_pool_grad",
    "max_pool_grad_grad",
    "nn",
    "quantized_avg_pool",
    "space_to_depth",
]

cmake_prefix_path = str(_library.PACKAGE / "share" / "cmake")
"""Where CMake's ``find_package(torch_ops)`` should look."""

_batching.register()
