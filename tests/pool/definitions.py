"""Each pooling operator in naive NumPy, written from its definition, and sample calls of it."""

import functools
import itertools
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import torch

from tests.support.helpers import COMPLEX, FLOATS, channels_last
from tests.support.sample import Sample, indices, plane_input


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
    sizes = (spatial, kernel_size, stride, padding, dilation)
    return _windows(*(tuple(map(int, values)) for values in sizes), ceil_mode, auto_pad)


@functools.lru_cache(maxsize=4)  # each check asks for the same ones several times
def _windows(spatial, kernel_size, stride, padding, dilation, ceil_mode, auto_pad):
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


def adaptive_windows(spatial, output_size):
    """As windows()."""
    axes = [
        [
            range(math.floor(Fraction(i * n, m)), math.ceil(Fraction((i + 1) * n, m)))
            for i in range(m)
        ]
        for n, m in zip(spatial, output_size, strict=True)
    ]
    flat = np.arange(math.prod(spatial)).reshape(spatial)
    found = (flat[np.ix_(*window)].ravel() for window in itertools.product(*axes))
    return tuple(output_size), [(cells, len(cells)) for cells in found]


def maxima(x, shape, found, first_best=np.argmax):
    rank = len(shape)
    flat = planes(x, rank)
    indices = np.zeros((len(flat), len(found)), np.int64)
    for i, (cells, _) in enumerate(found):
        indices[:, i] = cells[first_best(flat[:, cells], 1)]  # which is the first NaN, if any
    shape = x.shape[:-rank] + shape
    return np.take_along_axis(flat, indices, 1).reshape(shape), indices.reshape(shape)


def max_pool_with_indices(x, kernel_size, *window, **options):
    return maxima(x, *windows(x.shape[-len(kernel_size) :], kernel_size, *window, **options))


def min_pool_with_indices(x, kernel_size, *window, **options):
    found = windows(x.shape[-len(kernel_size) :], kernel_size, *window, **options)
    return maxima(x, *found, first_best=np.argmin)


def min_pool(x, *window, **options):
    return min_pool_with_indices(x, *window, **options)[0]


def adaptive_max_pool_with_indices(x, output_size):
    return maxima(x, *adaptive_windows(x.shape[-len(output_size) :], output_size))


def adaptive_max_pool(x, output_size):
    return adaptive_max_pool_with_indices(x, output_size)[0]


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


def means(x, shape, found):
    rank = len(shape)
    flat = planes(x, rank)
    result = np.zeros((len(flat), len(found)))
    for i, (cells, divisor) in enumerate(found):
        result[:, i] = flat[:, cells].sum(1) / divisor
    return result.reshape(x.shape[:-rank] + shape)


def avg_pool(x, kernel_size, *window, **options):
    spatial = x.shape[-len(kernel_size) :]
    return means(x, *averaged_windows(spatial, kernel_size, *window, **options))


def adaptive_avg_pool(x, output_size):
    return means(x, *adaptive_windows(x.shape[-len(output_size) :], output_size))


def lp_pool(x, p, kernel_size, *window, **options):
    """In decimals, whose exponents do not run out."""
    rank = len(kernel_size)
    shape, found = windows(x.shape[-rank:], kernel_size, *window, **options)

    @functools.cache
    def power(cell):
        return (+Decimal(cell)) ** Decimal(p)  # the plus rounds off hundreds of slow digits

    def norm(cells):
        if p == math.inf:
            return cells.max()
        return float(sum(map(power, cells.tolist())) ** (1 / Decimal(p)))

    result = [[norm(abs(plane[cells])) for cells, _ in found] for plane in planes(x, rank)]
    return np.array(result, np.float64).reshape(x.shape[:-rank] + shape)


def max_unpool(x, indices, output_size):
    rank = len(output_size)
    result = np.zeros(x.shape[:-rank] + tuple(output_size), x.dtype)
    for plane, values, places in zip(*(planes(a, rank) for a in (result, x, indices)), strict=True):
        for value, place in zip(values, places, strict=True):
            plane[place] = value
    return result


def max_unpool_grad(grad, indices, rank):
    result = np.zeros(indices.shape, grad.dtype)
    arrays = (planes(a, rank) for a in (result, grad, indices))
    for plane, values, places in zip(*arrays, strict=True):
        for place, last in {place: i for i, place in enumerate(places)}.items():
            plane[last] = values[place]
    return result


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
    return spread(grad, input_shape, rank, found)


def adaptive_avg_pool_grad(grad, input_shape, output_size):
    rank = len(output_size)
    return spread(grad, input_shape, rank, adaptive_windows(input_shape[-rank:], output_size)[1])


def spread(grad, input_shape, rank, found):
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


SAMPLES = [
    Sample("max_pool", (2, 2, 7), ([3], [2], [2, 1], [2], True), saves_offsets=True),
    Sample(
        "max_pool",
        (2, 3, 4, 5),
        ([3, 2], [2, 1]),
        {"auto_pad": "same"},
        channels_last,
        saves_offsets=True,
    ),
    Sample(
        "max_pool",
        (2, 3, 4, 3),
        ([2, 2, 2], [1, 2, 1]),
        {"auto_pad": "same_lower"},
        saves_offsets=True,
    ),
    Sample("max_pool_with_indices", (2, 2, 5, 4), ([3, 3], [2, 2], [1, 1]), saves_offsets=True),
    Sample("max_pool_with_indices", (2, 3, 6), ([2], [1]), {}, channels_last, saves_offsets=True),
    Sample("min_pool", (2, 3, 4, 5), ([3, 2], [2, 1]), {"auto_pad": "same"}, saves_offsets=True),
    Sample(
        "min_pool_with_indices", (2, 3, 7), ([3], [2], [1]), {}, channels_last, saves_offsets=True
    ),
    Sample("depthwise_max_pool", (2, 6, 2, 3), (3,), {}, channels_last, saves_offsets=True),
    Sample("depthwise_max_pool", (3, 2, 4), (2, -1), saves_offsets=True),
    Sample("avg_pool", (2, 3, 7), ([3], [2], [2, 1], [2], True), {}, channels_last, rounds=True),
    Sample("avg_pool", (2, 2, 4, 5), ([3, 2], [2, 1]), {"auto_pad": "same"}, rounds=True),
    Sample(
        "avg_pool",
        (2, 3, 4, 3),
        ([2, 3, 2], [1, 2, 1], [1, 1, 0]),
        {"divisor_override": 5},
        rounds=True,
    ),
    Sample(
        "quantized_avg_pool", (2, 3, 5, 4), (0.5, 3, 0.7, 9, [3, 2], [2, 1]), {"auto_pad": "same"}
    ),
    Sample(
        "max_pool_grad",
        (2, 2, 2, 3),
        (indices((2, 2, 2, 3), 0, 12), plane_input(2, 2, 3, 4)),
        only=[*FLOATS, *COMPLEX, torch.int64],
    ),
    Sample("adaptive_avg_pool", (2, 3, 5, 4), ([3, 5],), {}, channels_last, rounds=True),
    Sample("adaptive_avg_pool", (2, 4, 2, 3), ([1, 1, 1],), rounds=True),
    Sample("adaptive_max_pool", (2, 2, 5, 7), ([2, 3],), saves_offsets=True),
    Sample(
        "adaptive_max_pool_with_indices", (2, 3, 7), ([4],), {}, channels_last, saves_offsets=True
    ),
    Sample("max_unpool", (2, 3, 2, 3), (indices((2, 3, 2, 3), 0, 12), [3, 4]), {}, channels_last),
    Sample(
        "lp_pool",
        (2, 3, 3, 5),
        (4.0, [2, 3], [1, 2]),
        {"auto_pad": "same"},
        channels_last,
        rounds=True,
        saves_values=True,
    ),
    Sample("lp_pool", (2, 2, 7), (8.0, [3], [2], [1]), rounds=True, saves_values=True),
    Sample("max_pool_grad_grad", (2, 2, 3, 4), (indices((2, 2, 2, 3), 0, 12),), {}, channels_last),
]
