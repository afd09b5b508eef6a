"""Pooling, gather, scatter and depth/space operators, with TensorFlow's and ONNX's semantics."""

import importlib
from typing import TYPE_CHECKING

from torch_ops import _library, _migrations, nn, pyg, tf, torch_scatter
from torch_ops._accelerate import Acceleration, accelerate
from torch_ops._convert import convert
from torch_ops._decompositions import decompositions
from torch_ops._explain import explain
from torch_ops._functional.adaptive_pool import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
)
from torch_ops._functional.avg_pool import avg_pool1d, avg_pool2d, avg_pool3d, quantized_avg_pool
from torch_ops._functional.edges import gather_dot, gather_scatter, group, scatter_softmax
from torch_ops._functional.index import gather, gather_elements, gather_nd, gather_reduce
from torch_ops._functional.lp_pool import lp_pool1d, lp_pool2d, lp_pool3d
from torch_ops._functional.max_pool import (
    depthwise_max_pool,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    max_pool_grad,
    max_pool_grad_grad,
    min_pool1d,
    min_pool2d,
    min_pool3d,
)
from torch_ops._functional.permute import depth_to_space, space_to_depth
from torch_ops._functional.scatter import scatter, scatter_elements, scatter_nd
from torch_ops._functional.unpool import max_unpool1d, max_unpool2d, max_unpool3d
from torch_ops._library import build_info, empty_cache
from torch_ops._rules import batching as _batching
from torch_ops._rules.after_import import import_after

__all__ = [
    "Acceleration",
    "accelerate",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "build_info",
    "cmake_prefix_path",
    "convert",
    "decompositions",
    "depth_to_space",
    "depthwise_max_pool",
    "empty_cache",
    "explain",
    "gather",
    "gather_dot",
    "gather_elements",
    "gather_nd",
    "gather_reduce",
    "gather_scatter",
    "group",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_pool_grad",
    "max_pool_grad_grad",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "min_pool1d",
    "min_pool2d",
    "min_pool3d",
    "nn",
    "pyg",
    "quantized_avg_pool",
    "scatter",
    "scatter_elements",
    "scatter_nd",
    "scatter_softmax",
    "space_to_depth",
    "tf",
    "torch_scatter",
]

__version__ = _library.VERSION

cmake_prefix_path = str(_library.PACKAGE / "share" / "cmake")
"""Where CMake's ``find_package(torch_ops)`` should look."""

_migrations.restore()
_batching.register()
import_after("torch._inductor.lowering", "torch_ops._rules.inductor")
import_after("captum.attr._core.deep_lift", "torch_ops._rules.captum")

if TYPE_CHECKING:
    from torch_ops import distributed as distributed
    from torch_ops import onnx as onnx
else:

    def __getattr__(name: str) -> object:
        """These two are slow to load, and ``onnx`` needs packages that may be missing."""
        if name in ("distributed", "onnx"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
