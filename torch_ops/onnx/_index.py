"""Gathers, and the operators that follow max pool's indices, as ONNX nodes."""

from typing import Any

from onnxscript.ir import DataType

from torch_ops.onnx._graph import (
    INT64_MAX,
    Value,
    all_along_last_axis,
    cast,
    computing_type,
    ints,
    op,
    refuse,
    required,
    reshape,
    size,
    summing_type,
    unsqueeze,
)


def _without_wrapping(indices: Value) -> Value:
    """ONNX counts a negative index from the end. Send it out of range, where it is an error."""
    indices = cast(indices, indices.dtype, DataType.INT64)
    return op.Where(op.Less(indices, 0), INT64_MAX, indices)


def resolve(
    indices: Value, sizes: Value, out_of_range: str, wrap_negative: bool
) -> tuple[Value, Value | None]:
    """The int64 indices to read, and for ``"zero"`` which of the given ones were in range."""
    rule = out_of_range.lower()
    raises = rule in ("error", "assert")
    if raises and not wrap_negative:
        return _without_wrapping(indices), None
    indices = cast(indices, indices.dtype, DataType.INT64)
    if raises:
        return indices, None
    if wrap_negative:
        indices = op.Where(op.Less(indices, 0), op.Add(indices, sizes), indices)
    last = op.Sub(sizes, 1)
    clamped = op.Where(op.Less(indices, 0), 0, op.Where(op.Greater(indices, last), last, indices))
    return clamped, op.Equal(clamped, indices) if rule == "zero" else None


def _zero_unless(in_range: Value, result: Value, dtype: DataType) -> Value:
    wide = computing_type(dtype)
    zero = op.Cast(op.Constant(value_int=0), to=wide)
    return cast(op.Where(in_range, cast(result, dtype, wide), zero), wide, dtype)


def _move_axes(value: Value, rank: int, source: range, destination: int) -> Value:
    order = [axis for axis in range(rank) if axis not in source]
    order[destination:destination] = source
    return value if order == sorted(order) else op.Transpose(value, perm=order)


def _check_not_empty(operator: str, indexed_sizes: list[object], out_of_range: str) -> None:
    if out_of_range.lower() == "zero" and 0 in indexed_sizes:
        refuse(operator, "ONNX cannot read from an empty axis, even to give zeros")


def gather_axes(
    params: Value, indices: Value, axis: int | None, batch_dims: int
) -> tuple[int, int]:
    """A gather's ``axis`` and ``batch_dims``, counted from the front."""
    axis = (batch_dims if axis is None else axis) % len(params.shape)
    return axis, batch_dims + (len(indices.shape) if batch_dims < 0 else 0)


def gather_slices(
    operator: str, params: Value, indices: Value, axis: int, batch_dims: int, rule: tuple[str, bool]
) -> tuple[Value, Value | None]:
    """The slices, and for ``"zero"`` a mask of those that are real. Neither int is negative."""
    rank, indices_rank = len(params.shape), len(indices.shape)
    _check_not_empty(operator, [params.shape[axis]], rule[0])
    positions, in_range = resolve(indices, op.Squeeze(size(params, axis)), *rule)

    picked_axes = indices_rank - batch_dims
    result_rank = rank - 1 + picked_axes
    if batch_dims == 0:
        result = op.Gather(params, positions, axis=axis)
    else:
        # GatherND indexes the axis that follows the batch axes.
        source = _move_axes(params, rank, range(axis, axis + 1), batch_dims)
        result = op.GatherND(source, unsqueeze(positions, [-1]), batch_dims=batch_dims)
        result = _move_axes(result, result_rank, range(batch_dims, indices_rank), axis)
    other_axes = [*range(batch_dims, axis), *range(axis + picked_axes, result_rank)]
    return result, None if in_range is None else unsqueeze(in_range, other_axes)


def gather(
    params: Value,
    indices: Value,
    axis: int | None,
    batch_dims: int,
    out_of_range: str,
    wrap_negative: bool,
    sparse_grad: bool,
) -> Value:
    axis, batch_dims = gather_axes(params, indices, axis, batch_dims)
    rule = (out_of_range, wrap_negative)
    result, is_real = gather_slices("gather", params, indices, axis, batch_dims, rule)
    return result if is_real is None else _zero_unless(is_real, result, params.dtype)


def gather_elements(
    params: Value, indices: Value, axis: int, out_of_range: str, wrap_negative: bool
) -> Value:
    axis %= max(len(params.shape), 1)
    _check_not_empty("gather_elements", params.shape[axis : axis + 1], out_of_range)
    source = unsqueeze(params, [0] * (len(params.shape) == 0))
    positions, in_range = resolve(
        indices, op.Squeeze(size(source, axis)), out_of_range, wrap_negative
    )
    result = op.GatherElements(
        source, unsqueeze(positions, [0] * (len(indices.shape) == 0)), axis=axis
    )
    result = result if len(indices.shape) > 0 else op.Squeeze(result)
    return result if in_range is None else _zero_unless(in_range, result, params.dtype)


def gather_nd(
    params: Value, indices: Value, batch_dims: int, out_of_range: str, wrap_negative: bool
) -> Value:
    coordinates = indices.shape[-1]
    if coordinates == 0:
        # ONNX needs a coordinate, so give it the only one of a new axis.
        zeros = op.Expand(ints(0), op.Concat(op.Shape(indices, end=-1), ints(1), axis=0))
        return op.GatherND(unsqueeze(params, [batch_dims]), zeros, batch_dims=batch_dims)

    end = batch_dims + coordinates
    _check_not_empty("gather_nd", params.shape[batch_dims:end], out_of_range)
    sizes = op.Shape(params, start=batch_dims, end=end)
    positions, in_range = resolve(indices, sizes, out_of_range, wrap_negative)
    result = op.GatherND(params, positions, batch_dims=batch_dims)
    if in_range is None:
        return result
    slice_axes = range(end - len(params.shape), 0)
    mask = unsqueeze(all_along_last_axis(in_range), slice_axes)
    return _zero_unless(mask, result, params.dtype)


def _checked_indices(
    indices: Value, axis_sizes: list[Value | int], wrap_negative: bool, **names: Any
) -> Value:
    sizes = ints(*axis_sizes) if len(axis_sizes) > 1 else op.Squeeze(ints(*axis_sizes))
    _, in_range = resolve(indices, sizes, "zero", wrap_negative)
    checked = required(in_range, cast(indices, indices.dtype, DataType.INT64))
    return cast(checked, DataType.INT64, indices.dtype)


def _flat_planes(value: Value) -> Value:
    return op.Flatten(value, axis=2)


def max_pool_grad(grad: Value, indices: Value, input: Value) -> Value:
    wide = summing_type(grad.dtype)
    zeros = op.Expand(op.Cast(ints(0), to=wide), op.Shape(input))
    sums = op.ScatterElements(
        _flat_planes(zeros),
        _flat_planes(_without_wrapping(indices)),
        _flat_planes(cast(grad, grad.dtype, wide)),
        axis=1,
        reduction="add",
    )
    return cast(reshape(sums, op.Shape(input)), wide, grad.dtype)


def max_pool_grad_grad(grad: Value, indices: Value) -> Value:
    picked = op.GatherElements(_flat_planes(grad), _flat_planes(_without_wrapping(indices)), axis=1)
    return reshape(picked, op.Shape(indices))
