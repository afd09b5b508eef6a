"""Each gather in naive NumPy, written from its definition, and sample calls of it."""

import math

import numpy as np
import torch

from tests.support.sample import Sample, indices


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


SAMPLES = [
    Sample("gather", (5, 3), (indices((2, 4), 0, 5),)),
    Sample(
        "gather",
        (2, 3, 4, 2),
        (indices((2, 5), -6, 6), 2, 1),
        {"out_of_range": "zero", "wrap_negative": True},
    ),
    Sample("gather", (3, 4), (indices((6,), -2, 7, torch.int32), -1), {"out_of_range": "clamp"}),
    Sample("gather", (3, 4), (indices((), 0, 3),)),
    Sample("gather_nd", (4, 3, 2), (indices((5, 2), 0, 3),)),
    Sample("gather_nd", (2, 3, 4, 2), (indices((2, 3, 2), -4, 5), 1), {"out_of_range": "zero"}),
]
