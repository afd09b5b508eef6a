"""Scatters, and gathers that reduce, as ONNX nodes.

Every scatter is a ``ScatterElements`` with a reduction. Without one, ONNX leaves equal indices to
the runtime, and ONNX Runtime's ``ScatterND`` may reduce them in several threads at once.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from onnxscript.ir import DataType

from torch_ops.onnx._graph import (
    INT64_MAX,
    Value,
    all_along_last_axis,
    cast,
    computing_type,
    counting,
    ints,
    op,
    required,
    reshape,
    scalar,
    summing_type,
)
from torch_ops.onnx._index import gather_axes, gather_slices, resolve

# Takes terms, "add", "max" or "min", and the total of no terms.
Combine: TypeAlias = Callable[[Value, str, Value], Value]


def _statistic(reduce: str, terms: Value, dtype: DataType, ones: Value, combine: Combine) -> Value:
    """``ones`` are int64, one for each lookup, and broadcast against the terms."""
    wide = summing_type(dtype) if reduce in ("sum", "mean") else computing_type(dtype)
    terms, zero = cast(terms, dtype, wide), scalar(0, wide)
    if reduce == "sum":
        return cast(combine(terms, "add", zero), wide, dtype)
    counts = combine(ones, "add", scalar(0, DataType.INT64))
    if reduce == "mean":
        means = op.Div(combine(terms, "add", zero), op.Cast(op.Max(counts, 1), to=wide))
        return cast(means, wide, dtype)

    lowest, highest = (-math.inf, math.inf) if wide.is_floating_point() else (wide.min, wide.max)
    best = combine(terms, reduce, scalar(lowest if reduce == "max" else highest, wide))
    if wide.is_floating_point():  # ONNX Runtime drops a NaN from a maximum, but not from a sum
        nans = combine(op.Where(op.IsNaN(terms), terms, zero), "add", zero)
        best = op.Where(op.IsNaN(nans), nans, best)
    return cast(op.Where(op.Greater(counts, 0), best, zero), wide, dtype)


def _with_size(value: Value, axis: int, size: Value) -> Value:
    return op.Concat(op.Shape(value, end=axis), size, op.Shape(value, start=axis + 1), axis=0)


def _into_bins(bins: Value, count: Value, axis: int, terms: Value, how: str, start: Value) -> Value:
    """There is one bin beyond ``count``, for what is skipped."""
    totals = op.Expand(start, _with_size(terms, axis, op.Add(count, 1)))
    places = op.Expand(bins, op.Shape(terms))
    totals = op.ScatterElements(totals, places, terms, axis=axis, reduction=how)
    return op.Slice(totals, ints(0), count, ints(axis))


def _ones_like(value: Value) -> Value:
    return op.Expand(scalar(1, DataType.INT64), op.Shape(value))


def _last(updates: Value, dtype: DataType, axis: int, numbers: Value, combine: Combine) -> Value:
    """An empty bin's owner is -1, which counts from the end, where a slice of zeros is added."""
    wide = computing_type(dtype)
    owners = combine(numbers, "max", scalar(-1, DataType.INT64))
    zeros = op.Expand(scalar(0, wide), _with_size(updates, axis, ints(1)))
    padded = op.Concat(cast(updates, dtype, wide), zeros, axis=axis)
    places = op.Expand(owners, op.Shape(zeros))
    return cast(op.GatherElements(padded, places, axis=axis), wide, dtype)


def _bins(
    indices: Value,
    sizes: list[Value | int],
    has_tuples: bool,
    out_of_range: str,
    wrap_negative: bool,
) -> Value:
    """In row-major order. A skipped lookup gets the bin after the last, and a bad one no bin."""
    out_of_range = out_of_range.lower()
    positions, in_range = resolve(
        indices,
        ints(*sizes) if has_tuples else op.Squeeze(ints(*sizes)),
        "clamp" if out_of_range == "clamp" else "zero",
        wrap_negative,
    )
    if has_tuples:
        strides = [_product(sizes[axis + 1 :]) for axis in range(len(sizes))]
        positions = op.ReduceSum(
            op.Mul(positions, op.Concat(*strides, axis=0)), ints(-1), keepdims=0
        )
    if in_range is None:
        return positions
    if has_tuples:
        in_range = all_along_last_axis(in_range)
    elsewhere = op.Squeeze(_product(sizes)) if out_of_range == "zero" else INT64_MAX
    return op.Where(in_range, positions, elsewhere)


def _product(sizes: list[Value | int]) -> Value:
    return op.ReduceProd(ints(1, *sizes))


def _scatter(
    updates: Value,
    bins: Value,
    sizes: list[Value | int],
    axes: range,
    shared: int | None,
    reduce: str,
) -> Value:
    """``axes`` are those of the lookups in the updates. ``bins`` has the first ``shared`` axes too,
    and lacks the others, unless ``shared`` is None: then it has them all."""
    axis, rank = axes.start, len(updates.shape) - len(axes) + 1
    before, after = op.Shape(updates, end=axis), op.Shape(updates, start=axes.stop)
    lookups = op.ReduceProd(
        op.Concat(ints(1), op.Shape(updates, start=axis, end=axes.stop), axis=0)
    )
    slice_ones = [1] * (rank - axis - 1)
    terms = updates if len(axes) == 1 else reshape(updates, before, lookups, after)
    if shared is not None:
        batch = op.Shape(updates, end=shared)
        bins = reshape(bins, batch, ints(*[1] * (axis - shared), lookups, *slice_ones))
    combine = partial(_into_bins, bins, _product(sizes), axis)

    if reduce.lower() == "last":
        numbers = op.Expand(reshape(counting(lookups), ints(lookups, *slice_ones)), op.Shape(bins))
        result = _last(terms, updates.dtype, axis, numbers, combine)
    else:
        result = _statistic(reduce.lower(), terms, updates.dtype, _ones_like(bins), combine)
    return result if len(sizes) == 1 else reshape(result, before, *map(ints, sizes), after)


def scatter(
    updates: Value,
    indices: Value,
    size: Value | int,
    axis: int | None,
    batch_dims: int,
    reduce: str,
    out_of_range: str,
    wrap_negative: bool,
) -> Value:
    shared = batch_dims + (len(indices.shape) if batch_dims < 0 else 0)
    picked = len(indices.shape) - shared
    axis = (batch_dims if axis is None else axis) % (len(updates.shape) - picked + 1)
    bins = _bins(indices, [size], False, out_of_range, wrap_negative)
    return _scatter(updates, bins, [size], range(axis, axis + picked), shared, reduce)


def scatter_nd(
    updates: Value,
    indices: Value,
    size: list[Value | int],
    batch_dims: int,
    reduce: str,
    out_of_range: str,
    wrap_negative: bool,
) -> Value:
    if size:
        bins = _bins(indices, size, True, out_of_range, wrap_negative)
    else:
        bins = op.Expand(scalar(0, DataType.INT64), op.Shape(indices, end=-1))
    axes = range(batch_dims, len(indices.shape) - 1)
    return _scatter(updates, bins, size, axes, batch_dims, reduce)


def scatter_elements(
    updates: Value,
    indices: Value,
    size: Value | int,
    axis: int,
    reduce: str,
    out_of_range: str,
    wrap_negative: bool,
) -> Value:
    rank = len(updates.shape)
    axis %= max(rank, 1)
    bins = _bins(indices, [size], False, out_of_range, wrap_negative)
    return _scatter(
        updates, bins, [size], range(axis, min(axis + 1, rank)), None if rank else 0, reduce
    )


def max_unpool(input: Value, indices: Value, output_size: list[Value | int]) -> Value:
    """MaxUnpool would want a window, indices into the whole batch, and a floating type."""
    leading = len(input.shape) - len(output_size)
    planes = op.Flatten(input, axis=leading)
    bins = op.Flatten(_bins(indices, [_product(output_size)], False, "error", False), axis=leading)
    numbers = op.Expand(counting(op.Shape(bins, start=1)), op.Shape(bins))
    combine = partial(_into_bins, bins, _product(output_size), 1)
    result = _last(planes, input.dtype, 1, numbers, combine)
    return reshape(result, op.Shape(input, end=leading), ints(*output_size))


def _bag_numbers(offsets: Value, count: Value) -> Value:
    """Each lookup's bag. Bad offsets are an error."""
    given = op.Cast(offsets, to=DataType.INT64)
    # Between 0 and the count, they must never fall, and must repeat both ends.
    steps = op.Sub(op.Concat(given, count, axis=0), op.Concat(ints(0), given, axis=0))
    ends = op.Equal(op.Gather(steps, ints(0, -1)), 0)
    is_valid = all_along_last_axis(op.Concat(op.GreaterOrEqual(steps, 0), ends, axis=0))
    bounds = required(is_valid, given)
    zeros = op.Expand(scalar(0, DataType.INT64), op.Add(count, 1))
    starts = op.ScatterElements(zeros, bounds, _ones_like(bounds), reduction="add")
    return op.Sub(op.Slice(op.CumSum(starts, 0), ints(0), count), 1)


def gather_reduce(
    params: Value,
    indices: Value,
    axis: int | None,
    batch_dims: int,
    reduce: str,
    offsets: Value | None,
    out_of_range: str,
    wrap_negative: bool,
) -> Value:
    axis, batch_dims = gather_axes(params, indices, axis, batch_dims)
    rule = (out_of_range, wrap_negative)
    terms, is_real = gather_slices("gather_reduce", params, indices, axis, batch_dims, rule)
    reduced = axis + len(indices.shape) - batch_dims - 1
    along = ints(op.Shape(indices, start=-1), *[1] * (len(params.shape) - axis - 1))
    along = op.Concat(ints(*[1] * reduced), along, axis=0) if reduced else along

    # ONNX Runtime's reductions take integers through float64, so those are scattered too.
    if offsets is not None or not params.dtype.is_floating_point():
        if offsets is None:
            count, bins = ints(1), op.Expand(scalar(0, DataType.INT64), along)
        else:
            count = op.Sub(op.Shape(offsets), 1)
            bins = reshape(_bag_numbers(offsets, op.Shape(indices)), along)
        bins = bins if is_real is None else op.Where(is_real, bins, count)
        combine = partial(_into_bins, bins, count, reduced)
        result = _statistic(reduce.lower(), terms, params.dtype, _ones_like(bins), combine)
        return result if offsets is not None else op.Squeeze(result, ints(reduced))

    def along_last_axis(values: Value, how: str, start: Value) -> Value:
        node = {"add": op.ReduceSum, "max": op.ReduceMax, "min": op.ReduceMin}[how]
        real = values if is_real is None else op.Where(is_real, values, start)
        return node(real, ints(reduced), keepdims=0)

    ones = op.Expand(scalar(1, DataType.INT64), along)
    return _statistic(reduce.lower(), terms, params.dtype, ones, along_last_axis)
