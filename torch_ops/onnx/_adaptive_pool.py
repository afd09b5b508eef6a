"""Adaptive pooling as ONNX nodes: one if it is global or the sizes are known to divide."""

import math
from typing import Any

from onnxscript.ir import DataType

from torch_ops.onnx import _axes, _pool
from torch_ops.onnx._graph import (
    Value,
    batched,
    cast,
    computing_type,
    ints,
    is_size_of,
    op,
    unbatched,
)


def _unless_kept(input: Value, output_size: list[Any]) -> list[Any]:
    """With None for the axes that keep their size."""
    return [
        None if is_size_of(wanted, input, axis) else wanted
        for axis, wanted in enumerate(output_size, start=-len(output_size))
    ]


def _is_global(output_size: list[Any]) -> bool:
    return all(isinstance(wanted, int) and wanted == 1 for wanted in output_size)


def _as_fixed_window(input: Value, output_size: list[Any]) -> dict[str, Any] | None:
    kernel = []
    sizes = input.shape[-len(output_size) :]
    for cells, wanted in zip(sizes, _unless_kept(input, output_size), strict=True):
        if wanted is None:
            kernel.append(1)
        elif isinstance(cells, int) and isinstance(wanted, int) and wanted and cells % wanted == 0:
            kernel.append(cells // wanted)
        else:
            return None
    unpadded = {"padding": [], "dilation": [], "ceil_mode": False, "auto_pad": "explicit"}
    return {"kernel_size": kernel, "stride": kernel, **unpadded}


def adaptive_avg_pool(input: Value, output_size: list[Any]) -> Value:
    rank, dtype = len(output_size), computing_type(input.dtype)
    has_nodes = dtype == DataType.FLOAT
    cells = math.prod(size if isinstance(size, int) else math.inf for size in input.shape[-rank:])
    # GlobalAveragePool keeps several sums side by side.
    if has_nodes and _is_global(output_size) and cells <= 16 * _pool.LONGEST_FLOAT32_SUM:
        dtype = DataType.FLOAT16 if input.dtype == DataType.FLOAT16 else dtype
        means = op.GlobalAveragePool(batched(input, rank, dtype))
    elif _is_global(output_size):
        dtype = DataType.DOUBLE
        means = op.ReduceMean(batched(input, rank, dtype), ints(*range(2, 2 + rank)))
    elif has_nodes and (window := _as_fixed_window(input, output_size)):
        return _pool.avg_pool(input, **window, count_include_pad=None, divisor_override=None)
    else:
        dtype = DataType.DOUBLE
        means = _axes.means(batched(input, rank, dtype), _unless_kept(input, output_size), dtype)
    return unbatched(cast(means, dtype, input.dtype), input, rank)


def _adaptive_max_pool(input: Value, output_size: list[Any], with_indices: bool) -> list[Value]:
    rank, dtype = len(output_size), computing_type(input.dtype)
    if dtype == DataType.FLOAT and _is_global(output_size) and not with_indices:
        dtype = DataType.FLOAT16 if input.dtype == DataType.FLOAT16 else dtype
        results = [op.GlobalMaxPool(batched(input, rank, dtype))]
    elif dtype != DataType.INT64 and (window := _as_fixed_window(input, output_size)):
        if with_indices:
            return _pool.max_pool_with_indices(input, **window)
        return [_pool.max_pool(input, **window)]
    else:
        sizes = _unless_kept(input, output_size)
        results = _axes.maxima(batched(input, rank, dtype), sizes, with_indices)
    results[0] = cast(results[0], dtype, input.dtype)
    return [unbatched(result, input, rank) for result in results]


def adaptive_max_pool(input: Value, output_size: list[Any]) -> Value:
    return _adaptive_max_pool(input, output_size, with_indices=False)[0]


def adaptive_max_pool_with_indices(input: Value, output_size: list[Any]) -> list[Value]:
    return _adaptive_max_pool(input, output_size, with_indices=True)
