"""Scatters, and gathers that reduce, as ONNX nodes. Those on edges do hold their messages."""

from typing import Any, NamedTuple

from onnxscript.ir import DataType

from torch_ops.onnx._graph import (
    INT64_MAX,
    Value,
    all_along_last_axis,
    cast,
    computing_type,
    described,
    ints,
    op,
    promoted_type,
    required,
    reshape,
    scalar,
    summing_type,
    unsqueeze,
)
from torch_ops.onnx._groups import AlongAxis, Groups, Scattered, ones_like
from torch_ops.onnx._index import gather_axes, gather_slices, resolve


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


def _into_bins(
    updates: Value, bins: Value, sizes: list[Value | int], axes: range, shared: int | None
) -> tuple[Value, Scattered]:
    """The updates with their lookups on one axis, and their groups.

    ``axes`` are those of the lookups in the updates. ``bins`` has the first ``shared`` axes too,
    and lacks the others, unless ``shared`` is None: then it has them all.
    """
    axis, slice_dims = axes.start, len(updates.shape) - axes.stop
    before, after = op.Shape(updates, end=axis), op.Shape(updates, start=axes.stop)
    lookups = op.ReduceProd(
        op.Concat(ints(1), op.Shape(updates, start=axis, end=axes.stop), axis=0)
    )
    terms = updates if len(axes) == 1 else reshape(updates, before, lookups, after)
    if shared is not None:
        batch = op.Shape(updates, end=shared)
        bins = reshape(bins, batch, ints(*[1] * (axis - shared), lookups, *[1] * slice_dims))
    return terms, Scattered(bins, _product(sizes), axis, slice_dims)


def _grouped_slices(
    updates: Value,
    indices: Value,
    size: Value | int,
    axis: int | None,
    batch_dims: int,
    **rule: Any,
) -> tuple[Value, Scattered]:
    shared = batch_dims + (len(indices.shape) if batch_dims < 0 else 0)
    picked = len(indices.shape) - shared
    axis = (batch_dims if axis is None else axis) % (len(updates.shape) - picked + 1)
    bins = _bins(indices, [size], False, **rule)
    return _into_bins(updates, bins, [size], range(axis, axis + picked), shared)


def _grouped_elements(
    updates: Value, indices: Value, size: Value | int, axis: int, **rule: Any
) -> tuple[Value, Scattered]:
    rank = len(updates.shape)
    axis %= max(rank, 1)
    bins = _bins(indices, [size], False, **rule)
    return _into_bins(updates, bins, [size], range(axis, min(axis + 1, rank)), None if rank else 0)


def scatter(updates: Value, reduce: str, **where: Any) -> Value:
    terms, groups = _grouped_slices(updates, **where)
    return groups.statistic(reduce, terms, updates.dtype)


def scatter_with_indices(updates: Value, reduce: str, **where: Any) -> tuple[Value, Value]:
    terms, groups = _grouped_slices(updates, **where)
    return groups.selection(reduce, terms, updates.dtype)


def scatter_elements(updates: Value, reduce: str, **where: Any) -> Value:
    terms, groups = _grouped_elements(updates, **where)
    return groups.statistic(reduce, terms, updates.dtype)


def scatter_elements_with_indices(updates: Value, reduce: str, **where: Any) -> tuple[Value, Value]:
    terms, groups = _grouped_elements(updates, **where)
    return groups.selection(reduce, terms, updates.dtype)


def _scatter_product(
    updates: Value,
    indices: Value,
    axis: int,
    batch_dims: int,
    inner_dims: int,
    axis_sizes: list[Value | int],
    **rule: bool,
) -> Value:
    """As torch_ops.torch_scatter calls it: with checked indices, for slices or for elements."""
    bins = cast(indices, indices.dtype, DataType.INT64)
    shared = None if inner_dims > 0 else batch_dims
    terms, groups = _into_bins(updates, bins, axis_sizes, range(axis, axis + 1), shared)
    return groups.statistic("product", terms, updates.dtype)


def _checked_segments(indptr: Value, rows: Value | int, **names: Any) -> Value:
    given, axis = cast(indptr, indptr.dtype, DataType.INT64), len(indptr.shape) - 1
    one_each = op.Concat(op.Shape(indptr, end=-1), ints(1), axis=0)
    first, last = (op.Expand(ints(end), one_each) for end in (0, rows))
    steps = op.Sub(op.Concat(given, last, axis=axis), op.Concat(first, given, axis=axis))
    is_valid = all_along_last_axis(op.Reshape(op.GreaterOrEqual(steps, 0), ints(-1)))
    starts = Scattered(required(is_valid, given), ints(rows), axis, 0).counts()
    return op.Sub(op.CumSum(starts, axis), 1)


def scatter_softmax(values: Value, log: bool, **where: Any) -> Value:
    terms, groups = _grouped_slices(values, batch_dims=0, **where)
    return groups.softmax(terms, values.dtype, log)


def group(indices: Value, size: Value | int, **rule: Any) -> tuple[Value, Value]:
    """Of equal values, TopK takes the earlier first."""
    bins = _bins(indices, [size], False, **rule)
    counts = Scattered(bins, ints(size), 0, 0).counts()
    keys = required(op.Less(bins, INT64_MAX), bins)
    _, order = op.TopK(keys, op.Shape(keys), largest=0)
    return order, op.Concat(ints(0), op.CumSum(counts, 0), axis=0)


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
    terms, groups = _into_bins(updates, bins, size, axes, batch_dims)
    result = groups.statistic(reduce, terms, updates.dtype)
    if len(size) == 1:
        return result
    return reshape(
        result,
        op.Shape(updates, end=batch_dims),
        *map(ints, size),
        op.Shape(updates, start=axes.stop),
    )


def max_unpool(input: Value, indices: Value, output_size: list[Value | int]) -> Value:
    """MaxUnpool would want a window, indices into the whole batch, and a floating type."""
    leading = len(input.shape) - len(output_size)
    planes = op.Flatten(input, axis=leading)
    bins = op.Flatten(_bins(indices, [_product(output_size)], False, "error", False), axis=leading)
    result = Scattered(bins, _product(output_size), 1, 0).statistic("last", planes, input.dtype)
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
    starts = op.ScatterElements(zeros, bounds, ones_like(bounds), reduction="add")
    return op.Sub(op.Slice(op.CumSum(starts, 0), ints(0), count), 1)


class _Messages(NamedTuple):
    terms: Value  # in the type `wide`, since only a maximum rounds its products
    wide: DataType
    dtype: DataType  # of the result
    groups: Groups

    def reduced(self, reduce: str) -> Value:
        if reduce.lower() in ("max", "min"):
            return self.groups.statistic(
                reduce, cast(self.terms, self.wide, self.dtype), self.dtype
            )
        return cast(self.groups.statistic(reduce, self.terms, self.wide), self.wide, self.dtype)

    def selected(self, reduce: str) -> tuple[Value, Value]:
        return self.groups.selection(reduce, cast(self.terms, self.wide, self.dtype), self.dtype)


def _weighed(
    terms: Value, params: Value, weights: Value | None, outer_axes: range, rank: int
) -> tuple[Value, DataType, DataType]:
    """The first fields of their messages, for slices of ``params`` that have this rank."""
    if weights is None:
        return described(terms, params.dtype, rank), params.dtype, params.dtype
    dtype = promoted_type(params.dtype, weights.dtype)
    wide = computing_type(dtype)
    missing = [*outer_axes, *range(len(weights.shape) + len(outer_axes), rank)]
    factors = unsqueeze(cast(weights, weights.dtype, wide), missing)
    return described(op.Mul(cast(terms, params.dtype, wide), factors), wide, rank), wide, dtype


def _grouped_bags(
    params: Value,
    indices: Value,
    axis: int | None,
    batch_dims: int,
    offsets: Value | None,
    out_of_range: str,
    wrap_negative: bool,
    weights: Value | None,
    sparse_grad: bool,
) -> _Messages:
    axis, batch_dims = gather_axes(params, indices, axis, batch_dims)
    rule = (out_of_range, wrap_negative)
    slices, is_real = gather_slices("gather_reduce", params, indices, axis, batch_dims, rule)
    reduced, slice_dims = axis + len(indices.shape) - batch_dims - 1, len(params.shape) - axis - 1
    weighed = _weighed(slices, params, weights, range(batch_dims, axis), reduced + 1 + slice_dims)
    along = ints(*[1] * reduced, op.Shape(indices, start=-1), *[1] * slice_dims)
    if offsets is None:
        return _Messages(*weighed, AlongAxis(along, is_real, reduced, slice_dims))
    count = op.Sub(op.Shape(offsets), 1)
    bins = reshape(_bag_numbers(offsets, op.Shape(indices)), along)
    bins = bins if is_real is None else op.Where(is_real, bins, count)
    return _Messages(*weighed, Scattered(bins, count, reduced, slice_dims))


def gather_reduce(params: Value, reduce: str, **where: Any) -> Value:
    return _grouped_bags(params, **where).reduced(reduce)


def gather_reduce_with_indices(params: Value, reduce: str, **where: Any) -> tuple[Value, Value]:
    return _grouped_bags(params, **where).selected(reduce)


def _grouped_edges(
    params: Value,
    sources: Value,
    targets: Value,
    size: Value | int,
    axis: int,
    weights: Value | None,
    out_of_range: str,
    wrap_negative: bool,
) -> _Messages:
    axis, rule = axis % len(params.shape), (out_of_range, wrap_negative)
    slices, is_real = gather_slices("gather_scatter", params, sources, axis, 0, rule)
    rank = len(params.shape) - 1 + len(sources.shape)
    terms, wide, dtype = _weighed(slices, params, weights, range(axis), rank)
    bins = _bins(targets, [size], False, *rule)
    if is_real is not None:
        bins = op.Where(reshape(is_real, op.Shape(bins)), bins, op.Squeeze(ints(size)))
    flat, groups = _into_bins(terms, bins, [size], range(axis, axis + len(sources.shape)), 0)
    return _Messages(flat, wide, dtype, groups)


def gather_scatter(params: Value, reduce: str, **where: Any) -> Value:
    return _grouped_edges(params, **where).reduced(reduce)


def gather_scatter_with_indices(params: Value, reduce: str, **where: Any) -> tuple[Value, Value]:
    return _grouped_edges(params, **where).selected(reduce)


def gather_dot(
    a: Value,
    a_indices: Value,
    b: Value,
    b_indices: Value,
    axis: int,
    out_of_range: str,
    wrap_negative: bool,
) -> Value:
    axis, rule = axis % len(a.shape), (out_of_range, wrap_negative)
    dtype = promoted_type(a.dtype, b.dtype)
    wide = summing_type(dtype)
    left, left_is_real = gather_slices("gather_dot", a, a_indices, axis, 0, rule)
    right, right_is_real = gather_slices("gather_dot", b, b_indices, axis, 0, rule)
    products = op.Mul(cast(left, a.dtype, wide), cast(right, b.dtype, wide))
    is_real = None if left_is_real is None else op.And(left_is_real, right_is_real)
    last = len(a.shape) - 2 + len(a_indices.shape)
    along = ints(*[1] * last, op.Shape(a, start=-1))
    return cast(AlongAxis(along, is_real, last, 0).statistic("sum", products, wide), wide, dtype)
