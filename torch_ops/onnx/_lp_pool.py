"""Lp pooling as ONNX nodes. LpPool itself takes only a whole p, and lets its powers overflow."""

import math
from functools import partial
from typing import Any

from onnxscript.ir import DataType

from torch_ops.onnx._graph import (
    Value,
    batched,
    cast,
    computing_type,
    ints,
    op,
    scalar,
    unbatched,
)
from torch_ops.onnx._window import Window


def _norms(magnitudes: Value, axes: list[int], p: float, dtype: DataType) -> Value:
    constant = partial(scalar, dtype=dtype)
    if p == 1:
        return op.ReduceSum(magnitudes, ints(*axes))
    largest = op.ReduceMax(magnitudes, ints(*axes))
    if p == math.inf:
        return largest
    can_scale = op.And(op.Greater(largest, constant(0)), op.Less(largest, constant(math.inf)))
    scales = op.Where(can_scale, largest, constant(1))
    sums = op.ReduceSum(op.Pow(op.Div(magnitudes, scales), constant(p)), ints(*axes))
    return op.Mul(op.Pow(sums, constant(1 / p)), scales)


def lp_pool(input: Value, p: float, **arguments: Any) -> Value:
    """A window's norm is the norm of its rows' norms."""
    window = Window("lp_pool", input, **arguments)
    # Powers are taken in float64, as the operator's are, so that the result is rounded once.
    dtype = computing_type(input.dtype) if p == math.inf else DataType.DOUBLE
    norms = op.Abs(batched(input, window.rank, dtype))
    if window.whole_axes:
        norms = _norms(norms, window.whole_axes, p, dtype)
    zero = op.Cast(op.Squeeze(ints(0)), to=dtype)
    norms = window.pad(norms, zero, zero)
    for number, axis in enumerate(window.axes, start=2):
        if axis.kernel == axis.stride == 1:
            continue
        cells = window.unfolded(norms, number)
        norms = op.Squeeze(_norms(cells, [number + 1], p, dtype), ints(number + 1))
    return unbatched(cast(norms, dtype, input.dtype), input, window.rank)
