"""Naive NumPy versions of the operators, written from their definitions."""

import itertools
import math

import numpy as np


class Refused(Exception):
    """The definition gives these arguments no result."""


def axis_windows(size, k, s, d, before, after, ceil_mode, auto_pad):
    """For each window of one axis: its real positions, and how many taps it has with padding."""
    extent = (k - 1) * d + 1
    if auto_pad.startswith("same"):
        count = -(-size // s)
        total = max((count - 1) * s + extent - size, 0)
        before = total - total // 2 if auto_pad == "same_lower" else total // 2
        after = total - before
    else:
        room = size + before + after - extent
        count = room // s + 1
        if ceil_mode and auto_pad == "explicit":
            count = -(-room // s) + 1
            if (count - 1) * s >= size + before:
                count -= 1
        if count < 1 or max(before, after) >= extent:
            raise Refused
    windows = []
    for i in range(count):
        taps = [i * s - before + j * d for j in range(k)]
        real = [tap for tap in taps if 0 <= tap < size]
        if not real:
            raise Refused
        windows.append((real, sum(tap < size + after for tap in taps)))
    return windows


def windows(
    spatial, kernel_size, stride=(), padding=(), dilation=(), ceil_mode=False, auto_pad="explicit"
):
    """The output's spatial shape, and each window's flat cells and padded cell count."""
    rank = len(kernel_size)
    padding = list(padding) or [0] * rank
    pairs = np.reshape(padding, (rank, -1))
    axes = [
        axis_windows(size, k, s, d, int(pair[0]), int(pair[-1]), ceil_mode, auto_pad)
        for size, k, s, d, pair in zip(
            spatial, kernel_size, stride or kernel_size, dilation or [1] * rank, pairs, strict=True
        )
    ]
    flat = np.arange(math.prod(spatial)).reshape(spatial)
    found = [
        (flat[np.ix_(*[real for real, _ in window])].ravel(), math.prod(n for _, n in window))
        for window in itertools.product(*axes)
    ]
    return tuple(len(axis) for axis in axes), found


def planes(x, rank):
    return x.reshape(math.prod(x.shape[:-rank]), math.prod(x.shape[-rank:]))


def max_pool_with_indices(x, kernel_size, *window, **options):
    rank = len(kernel_size)
    shape, found = windows(x.shape[-rank:], kernel_size, *window, **options)
    flat = planes(x, rank)
    indices = np.zeros((len(flat), len(found)), np.int64)
    for i, (cells, _) in enumerate(found):
        indices[:, i] = cells[flat[:, cells].argmax(1)]  # the first maximum, or the first NaN
    shape = x.shape[:-rank] + shape
    return np.take_along_axis(flat, indices, 1).reshape(shape), indices.reshape(shape)


def max_pool(x, *window, **options):
    return max_pool_with_indices(x, *window, **options)[0]


def averaged_windows(spatial, *window, count_include_pad=None, divisor_override=None, **options):
    """As windows(), with each window's divisor."""
    if count_include_pad is None:
        count_include_pad = not options.get("auto_pad", "").startswith("same")
    shape, found = windows(spatial, *window, **options)
    return shape, [
        (cells, divisor_override or (padded if count_include_pad else len(cells)))
        for cells, padded in found
    ]


def avg_pool(x, kernel_size, *window, **options):
    rank = len(kernel_size)
    shape, found = averaged_windows(x.shape[-rank:], kernel_size, *window, **options)
    flat = planes(x, rank)
    result = np.zeros((len(flat), len(found)))
    for i, (cells, divisor) in enumerate(found):
        result[:, i] = flat[:, cells].sum(1) / divisor
    return result.reshape(x.shape[:-rank] + shape)


def quantized_avg_pool(
    x, scale, zero_point, output_scale, output_zero_point, kernel_size, *window, **options
):
    rank = len(kernel_size)
    shape, found = averaged_windows(x.shape[-rank:], kernel_size, *window, **options)
    flat = planes(x, rank).astype(np.int64) - zero_point
    result = np.zeros((len(flat), len(found)), np.float32)
    ratio = np.float32(scale) / np.float32(output_scale)
    for i, (cells, divisor) in enumerate(found):
        result[:, i] = flat[:, cells].sum(1).astype(np.float32) * (ratio / np.float32(divisor))
    limits = np.iinfo(x.dtype)
    codes = np.rint(result + np.float32(output_zero_point)).clip(limits.min, limits.max)
    return codes.astype(x.dtype).reshape(x.shape[:-rank] + shape)


def avg_pool_grad(grad, input_shape, kernel_size, *window, **options):
    rank = len(kernel_size)
    _, found = averaged_windows(input_shape[-rank:], kernel_size, *window, **options)
    result = planes(np.zeros(input_shape), rank)
    for column, (cells, divisor) in zip(planes(grad, rank).T, found, strict=True):
        result[:, cells] += column[:, None] / divisor
    return result.reshape(input_shape)


def max_pool_grad(grad, indices, x, rank=None):
    rank = rank or x.ndim - 2
    result = planes(np.zeros(x.shape, grad.dtype), rank)
    np.add.at(result, (np.arange(len(result))[:, None], planes(indices, rank)), planes(grad, rank))
    return result.reshape(x.shape)


def max_pool_grad_grad(grad, indices, rank=None):
    rank = rank or grad.ndim - 2
    return np.take_along_axis(planes(grad, rank), planes(indices, rank), 1).reshape(indices.shape)


def depthwise_max_pool(x, kernel_size, dim=1):
    dim %= x.ndim
    groups = (x.shape[dim] // kernel_size, kernel_size)
    return x.reshape(x.shape[:dim] + groups + x.shape[dim + 1 :]).max(dim + 1)


def position(index, size, out_of_range="error", wrap_negative=False):
    """Where an index points, or None for nowhere."""
    if wrap_negative and -size <= index < 0:
        index += size
    if 0 <= index < size:
        return index
    if out_of_range == "zero":
        return None
    if out_of_range == "clamp" and size > 0:
        return min(max(index, 0), size - 1)
    raise IndexError


def take_tuples(params, tuples, axis, batch_dims, **rule):
    count = tuples.shape[-1]
    shape = params.shape[:axis] + tuples.shape[batch_dims:-1] + params.shape[axis + count :]
    result = np.zeros(shape, params.dtype)
    outer = (slice(None),) * (axis - batch_dims)
    for where in np.ndindex(tuples.shape[:-1]):
        batch, rest = where[:batch_dims], where[batch_dims:]
        found = tuple(
            position(int(index), params.shape[axis + i], **rule)
            for i, index in enumerate(tuples[where])
        )
        if None not in found:
            result[batch + outer + rest] = params[batch + outer + found]
    return result


def gather(params, indices, axis=None, batch_dims=0, sparse_grad=False, **rule):
    axis = (batch_dims if axis is None else axis) % params.ndim
    batch_dims += indices.ndim if batch_dims < 0 else 0
    return take_tuples(params, indices[..., None], axis, batch_dims, **rule)


def gather_nd(params, indices, batch_dims=0, **rule):
    return take_tuples(params, indices, batch_dims, batch_dims, **rule)


def gradient_of_moving(move, grad, input_shape):
    """The gradient of an operator that only moves elements, found by moving their numbers."""
    numbers = move(np.arange(1, math.prod(input_shape) + 1).reshape(input_shape))
    result = np.zeros(math.prod(input_shape) + 1, grad.dtype)
    np.add.at(result, numbers.ravel(), grad.ravel())
    return result[1:].reshape(input_shape)


def block_parts(channels, blocks, mode):
    """Pairs of (depth-form channels, space-form cells) that hold the same elements."""
    cells = math.prod(blocks)
    every = slice(None)
    for number, cell in enumerate(np.ndindex(*blocks)):
        depth = (
            slice(number * channels, (number + 1) * channels)
            if mode == "DCR"
            else slice(number, None, cells)
        )
        yield (
            (every, depth),
            (every, every, *(slice(i, None, b) for i, b in zip(cell, blocks, strict=True))),
        )


def depth_to_space(x, block_size, mode="DCR"):
    blocks = np.broadcast_to(block_size, x.ndim - 2)
    channels = x.shape[1] // math.prod(blocks)
    result = np.zeros((len(x), channels, *(x.shape[2:] * blocks)), x.dtype)
    for depth, space in block_parts(channels, blocks, mode):
        result[space] = x[depth]
    return result


def space_to_depth(x, block_size, mode="DCR"):
    blocks = np.broadcast_to(block_size, x.ndim - 2)
    result = np.zeros((len(x), x.shape[1] * math.prod(blocks), *(x.shape[2:] // blocks)), x.dtype)
    for depth, space in block_parts(x.shape[1], blocks, mode):
        result[depth] = x[space]
    return result
