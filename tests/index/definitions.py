"""Each gather and scatter in naive NumPy, written from its definition, and sample calls of it."""

import math

import numpy as np
import torch

from tests.support.helpers import COMPLEX, FLOATS, MOVABLE, ORDERED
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


def gather_elements(params, indices, axis=0, **rule):
    params, result = np.atleast_1d(params), np.zeros(indices.shape, params.dtype)
    for where in np.ndindex(indices.shape):
        at = list(where or [0])
        at[axis] = position(int(indices[where]), params.shape[axis], **rule)
        if at[axis] is not None:
            result[where] = params[tuple(at)]
    return result


def winner(values, reduce):
    """Which of the values a selection takes."""
    if reduce == "last":
        return len(values) - 1
    nans = [number for number, value in enumerate(values) if value != value]
    return nans[0] if nans else values.index({"max": max, "min": min}[reduce](values))


class Groups:
    """For each element of a result, the elements of the data that reach it, in order."""

    def __init__(self, shape, reduce):
        self.shape, self.reduce = shape, reduce.lower()
        self.members = [[] for _ in range(math.prod(shape))]

    def weights(self, data):
        """Yields an element of the result, some of the data, and what to divide their sum by."""
        for target, members in enumerate(self.members):
            if members and self.reduce in ("sum", "mean"):
                yield target, members, len(members) if self.reduce == "mean" else 1
            elif members:
                yield target, [members[winner(data.flat[members].tolist(), self.reduce)]], 1

    def values(self, data):
        if self.reduce == "logsumexp":
            totals = [np.logaddexp.reduce(data.flat[members]) for members in self.members]
            return np.array(totals).reshape(self.shape)
        result = np.zeros(self.shape, data.dtype)
        for target, members, count in self.weights(data):
            terms = data.flat[members]
            total = terms.sum(initial=0) if self.reduce in ("sum", "mean") else terms[0]
            result.flat[target] = total / count if count > 1 else total
        return result

    def winners(self, data, labels):
        result = np.full(self.shape, -1)
        for target, (member,), _ in self.weights(data):
            result.flat[target] = labels.flat[member]
        return result

    def gradient(self, data, grad):
        shares = [[] for _ in range(data.size)]
        for target, members, count in self.weights(data):
            for member in members:
                shares[member].append(grad.flat[target] / count)
        total = sum if np.iscomplexobj(grad) else math.fsum
        return np.array([total(some) for some in shares], grad.dtype).reshape(data.shape)


def numbered(shape):
    """From 1, so that a gather's 0 means nowhere."""
    return np.arange(1, math.prod(shape) + 1).reshape(shape)


def numbers_along(shape, first, count=1):
    """Each element's row-major position over `count` axes."""
    own = shape[first : first + count]
    return np.broadcast_to(
        (numbered(own) - 1).reshape(*own, *[1] * (len(shape) - first - count)), shape
    )


def bag_groups(params, indices, axis=None, batch_dims=0, reduce="sum", offsets=None, **rule):
    numbers = gather(numbered(params.shape), indices, axis, batch_dims, **rule)
    axis = (batch_dims if axis is None else axis) % params.ndim
    last = axis + indices.ndim - batch_dims % max(indices.ndim, 1) - 1
    lists = np.moveaxis(numbers, last, -1)
    shape, bounds = lists.shape[:-1], [0, indices.shape[-1]]
    if offsets is not None:
        bounds = np.asarray(offsets)
        shape = (*shape[:axis], len(bounds) - 1, *shape[axis:])
    groups = Groups(shape, reduce)
    for members, where in zip(groups.members, np.ndindex(shape), strict=True):
        bag, rest = (
            (0, where) if offsets is None else (where[axis], where[:axis] + where[axis + 1 :])
        )
        members += [n - 1 for n in lists[rest][bounds[bag] : bounds[bag + 1]] if n]
    return groups


def mirrored_groups(gather_from, shape, reduce):
    """Each update goes to the element that the gather would have read for it."""
    groups = Groups(shape, reduce)
    for update, number in enumerate(gather_from(numbered(shape)).flat):
        if number:
            groups.members[number - 1].append(update)
    return groups


def scatter_groups(updates, indices, size, axis=None, batch_dims=0, reduce="sum", **rule):
    picked = indices.ndim - batch_dims if batch_dims >= 0 else -batch_dims
    axis = (batch_dims if axis is None else axis) % (updates.ndim - picked + 1)
    shape = (*updates.shape[:axis], size, *updates.shape[axis + picked :])
    return mirrored_groups(lambda x: gather(x, indices, axis, batch_dims, **rule), shape, reduce)


def scatter_nd_groups(updates, indices, size, batch_dims=0, reduce="sum", **rule):
    shape = (*updates.shape[:batch_dims], *size, *updates.shape[indices.ndim - 1 :])
    return mirrored_groups(lambda x: gather_nd(x, indices, batch_dims, **rule), shape, reduce)


def scatter_elements_groups(updates, indices, size, axis=0, reduce="sum", **rule):
    shape = list(updates.shape or [1])
    shape[axis] = size
    return mirrored_groups(lambda x: gather_elements(x, indices, axis, **rule), shape, reduce)


GROUPS = {
    "gather_reduce": bag_groups,
    "scatter": scatter_groups,
    "scatter_nd": scatter_nd_groups,
    "scatter_elements": scatter_elements_groups,
}


def reducing(groups):
    return lambda data, *arguments, **options: groups(data, *arguments, **options).values(data)


gather_reduce, scatter, scatter_nd, scatter_elements = map(reducing, GROUPS.values())


def scatter_with_indices(updates, indices, size, axis=None, batch_dims=0, reduce="max", **rule):
    groups = scatter_groups(updates, indices, size, axis, batch_dims, reduce, **rule)
    first = (batch_dims if axis is None else axis) % len(groups.shape)
    lookups = numbers_along(updates.shape, first, updates.ndim - len(groups.shape) + 1)
    return groups.values(updates), groups.winners(updates, lookups)


def scatter_elements_with_indices(updates, indices, size, axis=0, reduce="max", **rule):
    groups = scatter_elements_groups(updates, indices, size, axis, reduce, **rule)
    lookups = numbers_along(updates.shape, axis % updates.ndim)
    return groups.values(updates), groups.winners(updates, lookups)


def gather_reduce_with_indices(
    params, indices, axis=None, batch_dims=0, reduce="max", offsets=None, **rule
):
    """Of the gathered slices, each of which is in one bag."""
    gathered = gather(params, indices, axis, batch_dims, **rule)
    is_real = gather(np.ones(params.shape, bool), indices, axis, batch_dims, **rule)
    last = (batch_dims if axis is None else axis) % params.ndim + indices.ndim - batch_dims - 1
    count = indices.shape[-1]
    groups = bag_groups(gathered, np.arange(count), last, 0, reduce, offsets)
    groups.members = [[m for m in members if is_real.flat[m]] for members in groups.members]
    return groups.values(gathered), groups.winners(gathered, numbers_along(gathered.shape, last))


def gradient_of_moving(move, grad, input_shape):
    """The gradient of an operator that only moves elements, found by moving their numbers."""
    numbers = move(numbered(input_shape))
    result = np.zeros(math.prod(input_shape) + 1, grad.dtype)
    np.add.at(result, numbers.ravel(), grad.ravel())
    return result[1:].reshape(input_shape)


REDUCED_DTYPES = {
    "sum": [*FLOATS, torch.int32, torch.int64, *COMPLEX],
    "mean": FLOATS,
    "max": ORDERED,
    "min": ORDERED,
    "last": MOVABLE,
}


def reduction(op, shape, arguments, reduce, **options):
    return Sample(
        op,
        shape,
        arguments,
        {"reduce": reduce, **options},
        rounds=reduce in ("mean", "logsumexp"),
        saves_values=reduce == "logsumexp",
        saves_winners=reduce in ("max", "min"),
        only=FLOATS if reduce == "logsumexp" else REDUCED_DTYPES[reduce],
    )


ASSERTING = {"out_of_range": "assert", "wrap_negative": True}
SKIPPING = {"out_of_range": "zero"}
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
    Sample("gather", (4, 2), (indices((6,), -4, 4),), ASSERTING),
    Sample("gather_nd", (4, 3, 2), (indices((5, 2), 0, 3),)),
    Sample("gather_nd", (2, 3, 4, 2), (indices((2, 3, 2), -1, 4), 1), SKIPPING),
    Sample("gather_elements", (2, 5, 3), (indices((2, 4, 3), 0, 5), 1)),
    Sample("gather_elements", (3, 4), (indices((2, 6), -5, 5, torch.int32), -1), SKIPPING),
    reduction("gather_reduce", (5, 3), (indices((2, 4), 0, 5),), "sum"),
    reduction("gather_reduce", (3, 4, 2), (indices((5, 3), -2, 5), 1), "mean", **SKIPPING),
    reduction("gather_reduce", (2, 5, 3), (indices((2, 4, 2), -3, 5), 1, 1), "max", **SKIPPING),
    reduction("scatter", (6, 3), (indices((6,), 0, 4), 4), "sum"),
    reduction("scatter", (2, 3, 5), (indices((2, 5), -1, 4), 3, -1, 1), "mean", **SKIPPING),
    reduction("scatter", (3, 2, 4), (indices((3, 2), 0, 5, torch.int16), 5), "min"),
    reduction("scatter", (7, 2), (indices((7,), -3, 3), 3), "max", **ASSERTING),
    reduction("scatter_nd", (5, 2), (indices((5, 2), -2, 2), [2, 3]), "last", wrap_negative=True),
    reduction("scatter_elements", (2, 5, 3), (indices((2, 5, 3), -1, 4), 4, 1), "max", **SKIPPING),
    reduction("scatter_elements", (4, 3), (indices((4, 3), 0, 3), 3), "last"),
    reduction("gather_reduce", (4, 2), (indices((3, 3), 0, 4),), "logsumexp"),
    reduction("scatter", (9, 2), (indices((9,), -1, 2), 2), "logsumexp", **SKIPPING),
    reduction(
        "gather_reduce_with_indices", (3, 4, 2), (indices((4, 2), -3, 4), 1), "max", **SKIPPING
    ),
    reduction("scatter_with_indices", (3, 2, 2), (indices((3, 2), 0, 4), 5), "min"),
    reduction("scatter_elements_with_indices", (3, 4), (indices((3, 4), 0, 3), 3, 1), "max"),
]
