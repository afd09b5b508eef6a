"""Reductions of terms that are grouped along one axis, as ONNX nodes."""

import math
from abc import ABC, abstractmethod

from onnxscript.ir import DataType

from torch_ops.onnx._graph import (
    INT64_MAX,
    Value,
    cast,
    computing_type,
    counting,
    ints,
    op,
    reshape,
    scalar,
    size,
    summing_type,
)


def ones_like(value: Value) -> Value:
    return op.Expand(scalar(1, DataType.INT64), op.Shape(value))


def _with_size(value: Value, axis: int, count: Value) -> Value:
    return op.Concat(op.Shape(value, end=axis), count, op.Shape(value, start=axis + 1), axis=0)


class Groups(ABC):
    """Totals keep the axis, until ``_finished``."""

    def __init__(self, ones: Value, axis: int, slice_dims: int) -> None:
        self.ones = ones  # int64, one for each lookup, which broadcast against the terms
        self.axis, self.slice_dims = axis, slice_dims

    @abstractmethod
    def _combine(self, terms: Value, dtype: DataType, how: str, start: float) -> Value:
        """By "add", "mul", "max" or "min", where ``start`` is the total of no terms."""

    @abstractmethod
    def _spread(self, totals: Value, terms: Value) -> Value:
        """For each term, the total of its group. A skipped term gets any value."""

    def _finished(self, totals: Value) -> Value:
        return totals

    def counts(self) -> Value:
        return self._combine(self.ones, DataType.INT64, "add", 0)

    def _numbers(self) -> Value:
        count = size(self.ones, self.axis)
        return reshape(counting(count), ints(count, *[1] * self.slice_dims))

    def _extremes(self, reduce: str, terms: Value, dtype: DataType) -> Value:
        if not dtype.is_floating_point():
            return self._combine(
                terms, dtype, reduce, int(dtype.min if reduce == "max" else dtype.max)
            )
        best = self._combine(terms, dtype, reduce, -math.inf if reduce == "max" else math.inf)
        # ONNX Runtime drops a NaN from a maximum, but not from a sum.
        nans = self._combine(op.Where(op.IsNaN(terms), terms, scalar(0, dtype)), dtype, "add", 0)
        return op.Where(op.IsNaN(nans), nans, best)

    def _shifted(self, terms: Value, dtype: DataType) -> tuple[Value, Value, Value]:
        """Each group's maximum, the terms less that, and the sums of those exponentials."""
        maxima = self._extremes("max", terms, dtype)
        shifts = op.Where(op.Equal(maxima, scalar(-math.inf, dtype)), scalar(0, dtype), maxima)
        spoiled = op.Where(
            op.Equal(shifts, scalar(math.inf, dtype)), scalar(math.nan, dtype), shifts
        )
        shifted = op.Sub(terms, self._spread(spoiled, terms))
        return shifts, shifted, self._combine(op.Exp(shifted), dtype, "add", 0)

    def _totals(self, reduce: str, terms: Value, dtype: DataType) -> Value:
        if reduce == "sum":
            return self._combine(terms, dtype, "add", 0)
        if reduce == "product":
            return self._combine(terms, dtype, "mul", 1)
        if reduce == "mean":
            counts = op.Cast(op.Max(self.counts(), 1), to=dtype)
            return op.Div(self._combine(terms, dtype, "add", 0), counts)
        if reduce == "logsumexp":
            shifts, _, sums = self._shifted(terms, dtype)
            is_infinite = op.Equal(shifts, scalar(math.inf, dtype))
            return op.Where(is_infinite, shifts, op.Add(shifts, op.Log(sums)))
        if reduce == "last":
            # An empty bin's owner is -1, which counts from the end, where zeros are added.
            owners = self._combine(op.Mul(self._numbers(), self.ones), DataType.INT64, "max", -1)
            zeros = op.Expand(scalar(0, dtype), _with_size(terms, self.axis, ints(1)))
            padded = op.Concat(terms, zeros, axis=self.axis)
            return op.GatherElements(padded, op.Expand(owners, op.Shape(zeros)), axis=self.axis)
        best = self._extremes(reduce, terms, dtype)
        return op.Where(op.Greater(self.counts(), 0), best, scalar(0, dtype))

    def statistic(self, reduce: str, terms: Value, dtype: DataType) -> Value:
        selects = reduce.lower() in ("max", "min", "last")
        wide = computing_type(dtype) if selects else summing_type(dtype)
        totals = self._totals(reduce.lower(), cast(terms, dtype, wide), wide)
        return cast(self._finished(totals), wide, dtype)

    def selection(self, reduce: str, terms: Value, dtype: DataType) -> tuple[Value, Value]:
        """The extremes, and the number of the first term that is each, or -1."""
        wide = computing_type(dtype)
        terms = cast(terms, dtype, wide)
        best = self._totals(reduce.lower(), terms, wide)
        wins = op.Equal(terms, self._spread(best, terms))
        wins = op.Or(wins, op.IsNaN(terms)) if wide.is_floating_point() else wins
        candidates = op.Where(wins, self._numbers(), INT64_MAX)
        firsts = self._combine(candidates, DataType.INT64, "min", INT64_MAX)
        winners = op.Where(op.Equal(firsts, INT64_MAX), -1, firsts)
        return cast(self._finished(best), wide, dtype), self._finished(winners)


class Scattered(Groups):
    """The terms go to ``count`` bins. One more is for what is skipped.

    This is a ``ScatterElements`` with a reduction. Without one, ONNX leaves equal indices to the
    runtime, and ONNX Runtime's ``ScatterND`` may reduce them in several threads at once.
    """

    def __init__(self, bins: Value, count: Value, axis: int, slice_dims: int) -> None:
        super().__init__(ones_like(bins), axis, slice_dims)
        self.bins, self.count = bins, count

    def _combine(self, terms: Value, dtype: DataType, how: str, start: float) -> Value:
        totals = op.Expand(
            scalar(start, dtype), _with_size(terms, self.axis, op.Add(self.count, 1))
        )
        places = op.Expand(self.bins, op.Shape(terms))
        totals = op.ScatterElements(totals, places, terms, axis=self.axis, reduction=how)
        return op.Slice(totals, ints(0), self.count, ints(self.axis))

    def _spread(self, totals: Value, terms: Value) -> Value:
        zeros = op.Expand(op.CastLike(0, totals), _with_size(totals, self.axis, ints(1)))
        padded = op.Concat(totals, zeros, axis=self.axis)
        return op.GatherElements(padded, op.Expand(self.bins, op.Shape(terms)), axis=self.axis)

    def softmax(self, values: Value, dtype: DataType, log: bool) -> Value:
        wide = summing_type(dtype)
        _, shifted, sums = self._shifted(cast(values, dtype, wide), wide)
        nothing = scalar(-math.inf, wide)
        is_absent = op.Or(op.Equal(self.bins, self.count), op.Equal(shifted, nothing))
        logs = op.Where(is_absent, nothing, op.Sub(shifted, self._spread(op.Log(sums), shifted)))
        return cast(logs if log else op.Exp(logs), wide, dtype)


class AlongAxis(Groups):
    """The whole axis is one group. ``shape`` has its size, and 1 for every other axis."""

    def __init__(self, shape: Value, is_real: Value | None, axis: int, slice_dims: int) -> None:
        super().__init__(op.Expand(scalar(1, DataType.INT64), shape), axis, slice_dims)
        self.is_real = is_real

    def _combine(self, terms: Value, dtype: DataType, how: str, start: float) -> Value:
        real = (
            terms if self.is_real is None else op.Where(self.is_real, terms, scalar(start, dtype))
        )
        # ONNX Runtime's reductions take integers through float64, which only counts survive.
        if not dtype.is_floating_point() and terms is not self.ones:
            whole = Scattered(op.Sub(self.ones, 1), ints(1), self.axis, self.slice_dims)
            return whole._combine(real, dtype, how, start)
        node = {"add": op.ReduceSum, "max": op.ReduceMax, "min": op.ReduceMin}[how]
        return node(real, ints(self.axis))

    def _spread(self, totals: Value, terms: Value) -> Value:
        return totals

    def _finished(self, totals: Value) -> Value:
        return op.Squeeze(totals, ints(self.axis))
