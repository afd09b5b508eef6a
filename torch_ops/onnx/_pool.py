"""Pooling as ONNX nodes: one where runtimes then agree with us, and otherwise a few."""

import math
from typing import Any

import numpy as np
from onnxscript import ir
from onnxscript.ir import DataType

from torch_ops.onnx import _axes
from torch_ops.onnx._graph import (
    Value,
    batched,
    cast,
    check_static,
    computing_type,
    ints,
    op,
    refuse,
    reshape,
    scalar,
    size,
    unbatched,
)
from torch_ops.onnx._window import Window

_FIRST_OPSET_WITH_DILATED_AVERAGE = 19
_LARGEST_EXACT_FLOAT32 = 2**24
LONGEST_FLOAT32_SUM = 4096  # beyond it, ONNX Runtime's pooling nodes drift by more than 1e-5


def _max_pool_type(operator: str, dtype: DataType, keeps_8_bits: bool) -> DataType:
    if dtype == DataType.INT64:
        refuse(operator, "ONNX's MaxPool has no type that holds every int64; cast to int32")
    if dtype in (DataType.INT32, DataType.UINT32, DataType.DOUBLE):
        return DataType.DOUBLE
    is_8_bit = dtype in (DataType.INT8, DataType.UINT8)
    return dtype if dtype == DataType.FLOAT16 or (is_8_bit and keeps_8_bits) else DataType.FLOAT


def _plane_indices(window: Window, indices: Value, input: Value, padded: Value) -> Value:
    """Ours, from ONNX's indices into the whole of ``padded``."""
    if padded is input:
        return op.Mod(indices, op.ReduceProd(op.Shape(input, start=2)))
    before, _ = window.padding(input)
    result, step = ints(0), ints(1)
    for axis in reversed(range(window.rank)):
        padded_size = size(padded, axis + 2)
        position = op.Sub(op.Mod(indices, padded_size), op.Gather(before, ints(axis)))
        result = op.Add(result, op.Mul(position, step))
        indices, step = op.Div(indices, padded_size), op.Mul(step, size(input, axis + 2))
    return result


def _max_pool_of_whole_axes(input: Value, window: Window, with_indices: bool) -> list[Value]:
    dtype = computing_type(input.dtype)
    planes = batched(input, window.rank, dtype)
    if with_indices:
        values, *indices = _axes.maxima(planes, window.whole_sizes(), with_indices)
    elif dtype == DataType.FLOAT and len(window.whole_axes) == window.rank:
        values, indices = op.GlobalMaxPool(planes), []
    else:
        values, indices = op.ReduceMax(planes, ints(*window.whole_axes)), []
    return [cast(values, dtype, input.dtype), *indices]


def _max_pool_by_node(input: Value, window: Window, with_indices: bool) -> list[Value]:
    # ONNX Runtime finds no index in a window of an integer type's lowest value.
    dtype = _max_pool_type(
        window.operator, input.dtype, keeps_8_bits=window.fits_one_node and not with_indices
    )
    planes = batched(input, window.rank, dtype)
    if window.whole_axes:
        if with_indices:
            refuse(
                window.operator, "indices need a dynamic window to span every axis that it pools"
            )
        planes = op.ReduceMax(planes, ints(*window.whole_axes))
    if window.fits_one_node:
        padded, padding = planes, window.padding_attributes()
    else:
        lowest = scalar(-math.inf, dtype)
        padded, padding = window.pad(planes, lowest, lowest), {}
    values, indices = op.MaxPool(padded, **window.attributes(), **padding)
    results = [cast(values, dtype, input.dtype)]
    if with_indices:
        results.append(_plane_indices(window, indices, planes, padded))
    return results


def _max_pool(
    operator: str, input: Value, arguments: dict[str, Any], with_indices: bool
) -> list[Value]:
    # OpenVINO's indices are wrong under auto_pad if the size is dynamic.
    window = Window(operator, input, **arguments, allows_auto_pad=not with_indices)
    pool = _max_pool_of_whole_axes if window.has_only_whole_axes else _max_pool_by_node
    return [unbatched(result, input, window.rank) for result in pool(input, window, with_indices)]


def max_pool(input: Value, **window: Any) -> Value:
    return _max_pool("max_pool", input, window, with_indices=False)[0]


def max_pool_with_indices(input: Value, **window: Any) -> list[Value]:
    return _max_pool("max_pool", input, window, with_indices=True)


def _reversed_order(value: Value, dtype: DataType) -> Value:
    """Its own inverse. An integer is taken from the sum of its type's ends, so none overflows."""
    wide = computing_type(dtype)
    value = cast(value, dtype, wide)
    if dtype.is_floating_point():
        return cast(op.Neg(value), wide, dtype)
    ends = 1 if dtype == DataType.BOOL else dtype.min + dtype.max
    return cast(op.Sub(scalar(ends, wide), value), wide, dtype)


def _min_pool(input: Value, window: dict[str, Any], with_indices: bool) -> list[Value]:
    opposite = _reversed_order(input, input.dtype)
    opposite.dtype, opposite.shape = input.dtype, input.shape
    values, *indices = _max_pool("min_pool", opposite, window, with_indices)
    return [_reversed_order(values, input.dtype), *indices]


def min_pool(input: Value, **window: Any) -> Value:
    return _min_pool(input, window, with_indices=False)[0]


def min_pool_with_indices(input: Value, **window: Any) -> list[Value]:
    return _min_pool(input, window, with_indices=True)


def depthwise_max_pool(input: Value, kernel_size: int | Value, dim: int) -> Value:
    dim %= len(input.shape)
    dtype = computing_type(input.dtype)
    groups = reshape(
        cast(input, input.dtype, dtype),
        op.Shape(input, end=dim),
        op.Div(size(input, dim), ints(kernel_size)),
        ints(kernel_size),
        op.Shape(input, start=dim + 1),
    )
    return cast(op.ReduceMax(groups, ints(dim + 1), keepdims=0), dtype, input.dtype)


class _Average(Window):
    """A window with its divisor. The methods take batched float32 tensors."""

    def __init__(
        self,
        operator: str,
        input: Value,
        count_include_pad: bool | None,
        divisor_override: int | None,
        **window: Any,
    ) -> None:
        super().__init__(operator, input, **window)
        check_static(operator, "divisor_override", divisor_override)
        self.divisor_override = divisor_override
        counts = self.counts_padding_by_default if count_include_pad is None else count_include_pad
        self.counts_padding = counts and any([self.same, *self.each("before"), *self.each("after")])

    @property
    def has_node(self) -> bool:
        """Whether an AveragePool computes it."""
        lacks_dilation = self.is_dilated and op.version < _FIRST_OPSET_WITH_DILATED_AVERAGE
        is_plain = not (self.divisor_override or lacks_dilation or self.is_long)
        return self.fits_one_node and is_plain

    @property
    def is_long(self) -> bool:
        return math.prod(self.each("kernel")) > LONGEST_FLOAT32_SUM

    def _reduce_whole_axes(self, reduce: Any, input: Value) -> Value:
        """They may be of any length, and a long float32 sum would drift."""
        if not self.whole_axes:
            return input
        wide = reduce(op.Cast(input, to=DataType.DOUBLE), ints(*self.whole_axes))
        return op.Cast(wide, to=DataType.FLOAT)

    def node(self, input: Value) -> Value:
        input = self._reduce_whole_axes(op.ReduceMean, input)
        if self.has_only_whole_axes:
            return input
        padding, counts = self.padding_attributes(), self.counts_padding
        if counts and any(self.each("overhang")):
            # Runtimes disagree on what ceil_mode adds to the divisor. So the padding that counts
            # becomes cells, and the overhang is the node's padding, which does not count.
            input = self.pad_without_overhang(input, 0.0)
            padding, counts = {"pads": [0] * self.rank + self.each("overhang")}, False
        return op.AveragePool(input, **self.attributes(), **padding, count_include_pad=int(counts))

    def _add_windows(self, padded: Value) -> Value:
        padded = self._reduce_whole_axes(op.ReduceSum, padded)
        if not self.is_long:
            ones = ir.tensor(np.ones((1, 1, *self.each("kernel")), np.float32))
            return op.Conv(padded, op.Constant(value=ones), **self.attributes())
        sums = op.Cast(padded, to=DataType.DOUBLE)
        for axis in range(2, 2 + self.rank):
            sums = op.ReduceSum(self.unfolded(sums, axis), ints(axis + 1), keepdims=0)
        return op.Cast(sums, to=DataType.FLOAT)

    def sums(self, input: Value) -> Value:
        leading = op.Shape(input, end=2)
        planes = reshape(input, op.ReduceProd(leading), ints(1), op.Shape(input, start=2))
        sums = self._add_windows(self.pad(planes, 0.0, 0.0))
        return reshape(sums, leading, op.Shape(sums, start=2))

    def divisors(self, input: Value) -> Value:
        if self.divisor_override:
            return op.Constant(value_float=float(self.divisor_override))
        plane = op.Concat(ints(1, 1), op.Shape(input, start=2), axis=0)
        cells = op.Expand(op.Constant(value_float=1.0), plane)
        return self._add_windows(self.pad(cells, float(self.counts_padding), 0.0))


def avg_pool(input: Value, **arguments: Any) -> Value:
    if input.dtype == DataType.DOUBLE:
        refuse("avg_pool", "ONNX Runtime cannot average float64; cast to float32")
    average = _Average("avg_pool", input, **arguments)
    is_one_node = average.has_node and not average.whole_axes
    dtype = input.dtype if is_one_node and input.dtype == DataType.FLOAT16 else DataType.FLOAT
    planes = batched(input, average.rank, dtype)
    if average.has_node:
        means = average.node(planes)
    else:
        means = op.Div(average.sums(planes), average.divisors(planes))
    return unbatched(cast(means, dtype, input.dtype), input, average.rank)


def quantized_avg_pool(
    input: Value,
    scale: float,
    zero_point: int,
    output_scale: float,
    output_zero_point: int,
    **arguments: Any,
) -> Value:
    """The kernel's own steps, since dequantizing around an AveragePool rounds ties differently."""
    average = _Average("quantized_avg_pool", input, **arguments)
    if average.whole_axes:
        refuse("quantized_avg_pool", "float32 may not add a window of dynamic size exactly")
    if math.prod(average.each("kernel")) * 255 > _LARGEST_EXACT_FLOAT32:
        refuse("quantized_avg_pool", "float32 cannot add a window this large exactly")
    codes = op.Sub(batched(input, average.rank, DataType.FLOAT), float(zero_point))
    ratio = op.Constant(value_float=float(np.float32(scale) / np.float32(output_scale)))
    means = op.Mul(average.sums(codes), op.Div(ratio, average.divisors(codes)))
    rounded = op.Round(op.Add(means, float(output_zero_point)))
    limits = np.iinfo(input.dtype.numpy())
    saturated = op.Clip(rounded, float(limits.min), float(limits.max))
    return unbatched(op.Cast(saturated, to=input.dtype), input, average.rank)
