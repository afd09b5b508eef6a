"""Reductions over adaptive windows, one axis at a time, that are right at every size.

They take batched tensors. ``sizes`` has the output's size on each spatial axis, or None to keep it.
A product with a matrix of weights would be shorter, but would spread a NaN to every window.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from onnxscript.ir import DataType

from torch_ops.onnx._graph import Value, counting, ints, op, reshape, size, unsqueeze

Sizes: TypeAlias = Sequence[Value | int | None]


class _Windows(NamedTuple):
    """Those of one axis. Short windows repeat their last cell."""

    axis: int
    positions: Value  # [windows, taps]
    is_real: Value  # the same shape
    lengths: Value  # [windows, 1]

    def cells(self, planes: Value) -> Value:
        return op.Gather(planes, self.positions, axis=self.axis)


def _innermost_first(planes: Value, sizes: Sizes) -> Iterator[_Windows]:
    """This order keeps the first of tied cells."""
    for axis, wanted in reversed(list(enumerate(sizes, start=2))):
        if wanted is None:
            continue
        cells, count = size(planes, axis), ints(wanted)
        steps = op.Mul(op.Unsqueeze(counting(count), ints(1)), cells)
        divisor = op.Max(count, 1)  # ONNX Runtime refuses 0, even with nothing to divide
        begins = op.Div(steps, divisor)
        lasts = op.Div(op.Add(steps, op.Sub(cells, 1)), divisor)
        lengths = op.Add(op.Sub(lasts, begins), 1)
        longest = op.ReduceMax(op.Concat(lengths, op.Unsqueeze(ints(1), ints(1)), axis=0))
        positions = op.Add(begins, counting(longest))
        yield _Windows(axis, op.Min(positions, lasts), op.LessOrEqual(positions, lasts), lengths)


def means(planes: Value, sizes: Sizes, dtype: DataType) -> Value:
    sums, divisors = planes, ints(1)
    for windows in _innermost_first(planes, sizes):
        inner = len(sizes) + 1 - windows.axis
        zero = op.Cast(ints(0), to=dtype)
        terms = op.Where(unsqueeze(windows.is_real, range(-inner, 0)), windows.cells(sums), zero)
        sums = op.ReduceSum(terms, ints(windows.axis + 1), keepdims=0)
        divisors = op.Mul(divisors, op.Reshape(windows.lengths, ints(-1, *[1] * inner)))
    return op.Div(sums, op.Cast(divisors, to=dtype))


def maxima(planes: Value, sizes: Sizes, with_indices: bool) -> list[Value]:
    """The second result, if it is wanted, has positions within a plane."""
    values, indices = planes, None
    if with_indices:
        spatial = op.Shape(planes, start=2)
        indices = op.Expand(reshape(counting(op.ReduceProd(spatial)), spatial), op.Shape(planes))
    for windows in _innermost_first(planes, sizes):
        taps = windows.axis + 1
        cells = windows.cells(values)
        values = op.ReduceMax(cells, ints(taps), keepdims=0)
        if with_indices:
            chosen = op.GatherElements(
                windows.cells(indices), op.ArgMax(cells, axis=taps), axis=taps
            )
            indices = op.Squeeze(chosen, ints(taps))
    return [values, indices] if with_indices else [values]
