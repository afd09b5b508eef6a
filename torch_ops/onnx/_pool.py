"""Pooling as ONNX nodes: one where runtimes then agree with us, and otherwise a few."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnxscript import ir
from onnxscript.ir import DataType

from torch_ops.onnx._graph import Value, cast, computing_type, ints, op, refuse, reshape, size

_FIRST_OPSET_WITH_DILATED_AVERAGE = 19
_LARGEST_EXACT_FLOAT32 = 2**24


@dataclass(frozen=True)
class _Axis:
    kernel: int
    stride: int
    dilation: int
    before: int = 0
    after: int = 0
    overhang: int = 0  # ceil_mode, as more padding after, which never counts in an average

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def fixed_same_padding(self, input_size: object) -> int | None:
        """The total, unless it depends on a size that is known only at run time."""
        if self.stride == 1 or self.extent == 1:
            return self.extent - 1
        if isinstance(input_size, int):
            return max(self.extent - 1 - (input_size - 1) % self.stride, 0)
        return None


class _Window:
    """One call's window. ``same`` is ONNX's ``auto_pad`` while the padding is not in ``axes``."""

    def __init__(
        self,
        input: Value,
        kernel_size: list[int],
        stride: list[int],
        padding: list[int],
        dilation: list[int],
        ceil_mode: bool,
        auto_pad: str,
        allows_auto_pad: bool = True,
    ) -> None:
        self.allows_auto_pad = allows_auto_pad
        self.rank = rank = len(kernel_size)
        self.is_batched = len(input.shape) == rank + 2
        mode = auto_pad.upper()
        self.same = {"SAME": "SAME_UPPER", "EXPLICIT": None, "VALID": None}.get(mode, mode)
        self.counts_padding_by_default = self.same is None

        self.axes: list[_Axis] = []
        pairs = np.reshape(padding or [0] * rank, (rank, -1)).tolist()
        steps = zip(kernel_size, stride or kernel_size, dilation or [1] * rank, pairs, strict=True)
        for kernel, step, spacing, pair in steps:
            axis = _Axis(kernel, step, spacing if kernel > 1 else 1, pair[0], pair[-1])
            if ceil_mode and mode == "EXPLICIT":
                axis = replace(axis, overhang=min(step - 1, axis.extent - 1 - axis.after))
            self.axes.append(axis)
        if self.same and not self.fits_one_node:
            self._fix_same_padding(input.shape[-rank:])

    def _fix_same_padding(self, sizes: list[object]) -> None:
        fixed = []
        for axis, input_size in zip(self.axes, sizes, strict=True):
            total = axis.fixed_same_padding(input_size)
            if total is None:
                return
            before = (total + (self.same == "SAME_LOWER")) // 2
            fixed.append(replace(axis, before=before, after=total - before))
        self.axes, self.same = fixed, None

    def each(self, field: str) -> list[int]:
        return [getattr(axis, field) for axis in self.axes]

    @property
    def is_dilated(self) -> bool:
        return max(self.each("dilation")) > 1

    @property
    def fits_one_node(self) -> bool:
        """ONNX Runtime's SAME ignores dilation, and crops when the kernel is below the stride.

        It also refuses padding as large as the kernel, however far dilation spreads that.
        """
        if self.same:
            covers = all(axis.kernel >= axis.stride for axis in self.axes)
            return self.allows_auto_pad and covers and not self.is_dilated
        return all(max(a.before, a.after + a.overhang) < a.kernel for a in self.axes)

    def attributes(self) -> dict[str, Any]:
        """Those of a node that does not pad."""
        dilations = {"dilations": self.each("dilation")} if self.is_dilated else {}
        return {"kernel_shape": self.each("kernel"), "strides": self.each("stride"), **dilations}

    def padding_attributes(self) -> dict[str, Any]:
        if self.same:
            return {"auto_pad": self.same}
        return {"pads": self.each("before") + [axis.after + axis.overhang for axis in self.axes]}

    def padding(self, input: Value) -> tuple[Value, Value]:
        """The amounts before and after each spatial axis, less the overhang, at run time."""
        if not self.same:
            return ints(*self.each("before")), ints(*self.each("after"))
        last_cells = op.Sub(op.Shape(input, start=-self.rank), 1)
        covered = op.Add(op.Mod(last_cells, ints(*self.each("stride"))), 1)
        total = op.Max(op.Sub(ints(*self.each("extent")), covered), ints(0))
        before = op.Div(op.Add(total, int(self.same == "SAME_LOWER")), 2)
        return before, op.Sub(total, before)

    def _pad(self, input: Value, amounts: Value, value: float) -> Value:
        return op.Pad(input, amounts, value, ints(*range(2, 2 + self.rank)))

    def pad_without_overhang(self, input: Value, value: float) -> Value:
        return self._pad(input, op.Concat(*self.padding(input), axis=0), value)

    def pad(self, input: Value, value: float, overhang_value: float) -> Value:
        """Pads a batched tensor, so that a node without padding sees every window."""
        padded = self.pad_without_overhang(input, value)
        if not any(self.each("overhang")):
            return padded
        return self._pad(padded, ints(*[0] * self.rank, *self.each("overhang")), overhang_value)

    def batched(self, input: Value) -> Value:
        return input if self.is_batched else op.Unsqueeze(input, ints(0))

    def unbatched(self, result: Value) -> Value:
        return result if self.is_batched else op.Squeeze(result, ints(0))


def _max_pool_type(dtype: DataType, keeps_8_bits: bool) -> DataType:
    if dtype == DataType.INT64:
        refuse("max_pool", "ONNX's MaxPool has no type that holds every int64; cast to int32")
    if dtype in (DataType.INT32, DataType.DOUBLE):
        return DataType.DOUBLE
    is_8_bit = dtype in (DataType.INT8, DataType.UINT8)
    return dtype if dtype == DataType.FLOAT16 or (is_8_bit and keeps_8_bits) else DataType.FLOAT


def _plane_indices(window: _Window, indices: Value, input: Value, padded: Value) -> Value:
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


def _max_pool(input: Value, window: _Window, with_indices: bool) -> list[Value]:
    # ONNX Runtime finds no index in a window of an integer type's lowest value.
    dtype = _max_pool_type(input.dtype, keeps_8_bits=window.fits_one_node and not with_indices)
    planes = window.batched(cast(input, input.dtype, dtype))
    if window.fits_one_node:
        padded, padding = planes, window.padding_attributes()
    else:
        padded, padding = window.pad(planes, -math.inf, -math.inf), {}
    values, indices = op.MaxPool(padded, **window.attributes(), **padding)
    results = [cast(values, dtype, input.dtype)]
    if with_indices:
        results.append(_plane_indices(window, indices, planes, padded))
    return [window.unbatched(result) for result in results]


def max_pool(input: Value, **window: Any) -> Value:
    return _max_pool(input, _Window(input, **window), with_indices=False)[0]


def max_pool_with_indices(input: Value, **window: Any) -> list[Value]:
    # OpenVINO's indices are wrong under auto_pad if the size is dynamic.
    return _max_pool(input, _Window(input, **window, allows_auto_pad=False), with_indices=True)


def depthwise_max_pool(input: Value, kernel_size: int, dim: int) -> Value:
    dim %= len(input.shape)
    dtype = computing_type(input.dtype)
    groups = reshape(
        cast(input, input.dtype, dtype),
        op.Shape(input, end=dim),
        op.Div(size(input, dim), kernel_size),
        ints(kernel_size),
        op.Shape(input, start=dim + 1),
    )
    return cast(op.ReduceMax(groups, ints(dim + 1), keepdims=0), dtype, input.dtype)


class _Average(_Window):
    """A window with its divisor. The methods take batched float32 tensors."""

    def __init__(
        self,
        input: Value,
        count_include_pad: bool | None,
        divisor_override: int | None,
        **window: Any,
    ) -> None:
        super().__init__(input, **window)
        self.divisor_override = divisor_override
        counts = self.counts_padding_by_default if count_include_pad is None else count_include_pad
        self.counts_padding = counts and any([self.same, *self.each("before"), *self.each("after")])

    @property
    def has_node(self) -> bool:
        """Whether an AveragePool computes it."""
        lacks_dilation = self.is_dilated and op.version < _FIRST_OPSET_WITH_DILATED_AVERAGE
        return self.fits_one_node and not self.divisor_override and not lacks_dilation

    def node(self, input: Value) -> Value:
        padding, counts = self.padding_attributes(), self.counts_padding
        if counts and any(self.each("overhang")):
            # Runtimes disagree on what ceil_mode adds to the divisor. So the padding that counts
            # becomes cells, and the overhang is the node's padding, which does not count.
            input = self.pad_without_overhang(input, 0.0)
            padding, counts = {"pads": [0] * self.rank + self.each("overhang")}, False
        return op.AveragePool(input, **self.attributes(), **padding, count_include_pad=int(counts))

    def _add_windows(self, padded: Value) -> Value:
        ones = ir.tensor(np.ones((1, 1, *self.each("kernel")), np.float32))
        return op.Conv(padded, op.Constant(value=ones), **self.attributes())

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
    average = _Average(input, **arguments)
    dtype = input.dtype if average.has_node and input.dtype == DataType.FLOAT16 else DataType.FLOAT
    planes = average.batched(cast(input, input.dtype, dtype))
    if average.has_node:
        means = average.node(planes)
    else:
        means = op.Div(average.sums(planes), average.divisors(planes))
    return average.unbatched(cast(means, dtype, input.dtype))


def quantized_avg_pool(
    input: Value,
    scale: float,
    zero_point: int,
    output_scale: float,
    output_zero_point: int,
    **arguments: Any,
) -> Value:
    """The kernel's own steps, since dequantizing around an AveragePool rounds ties differently."""
    average = _Average(input, **arguments)
    if math.prod(average.each("kernel")) * 255 > _LARGEST_EXACT_FLOAT32:
        refuse("quantized_avg_pool", "float32 cannot add a window this large exactly")
    codes = average.batched(op.Sub(op.Cast(input, to=DataType.FLOAT), float(zero_point)))
    ratio = op.Constant(value_float=float(np.float32(scale) / np.float32(output_scale)))
    means = op.Mul(average.sums(codes), op.Div(ratio, average.divisors(codes)))
    rounded = op.Round(op.Add(means, float(output_zero_point)))
    limits = np.iinfo(input.dtype.numpy())
    saturated = op.Clip(rounded, float(limits.min), float(limits.max))
    return average.unbatched(op.Cast(saturated, to=input.dtype))
