"""Export to standard ONNX nodes. Needs the ``onnx`` and ``onnxscript`` packages."""

from collections.abc import Callable
from typing import Any

import torch

from torch_ops._library import by_name

__all__ = ["translations"]

_Function = Callable[..., Any]


def _called_by_name(operator: Any, translation: _Function) -> _Function:
    def translate(*arguments: Any, **options: Any) -> Any:
        return translation(**by_name(operator, arguments, options))

    return translate


def translations() -> dict[_Function, _Function]:
    """The table for ``torch.onnx.export(..., custom_translation_table=translations())``."""
    try:
        from torch_ops.onnx import _index as movement
        from torch_ops.onnx import _pool as pooling
        from torch_ops.onnx._graph import with_float8
    except ModuleNotFoundError as error:
        raise ImportError(
            f"ONNX export needs the package {error.name}: run `pip install onnx onnxscript`"
        ) from error

    functions: list[_Function] = [
        pooling.max_pool,
        pooling.max_pool_with_indices,
        pooling.depthwise_max_pool,
        pooling.avg_pool,
        pooling.quantized_avg_pool,
        movement.max_pool_grad,
        movement.max_pool_grad_grad,
        movement.gather,
        movement.gather_nd,
        movement.depth_to_space,
        movement.space_to_depth,
    ]
    table = {getattr(torch.ops.torch_ops, f.__name__).default: f for f in functions}
    return {
        operator: with_float8(operator._opname, _called_by_name(operator, f))
        for operator, f in table.items()
    }
