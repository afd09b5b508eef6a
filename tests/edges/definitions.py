"""Each operator on edges in naive NumPy, written from its definition, and sample calls of it."""

import numpy as np
import torch

from tests.index import definitions as index
from tests.index.definitions import ASSERTING, SKIPPING, reduction
from tests.support.helpers import FLOATS, small_integers
from tests.support.sample import Sample, indices


def _positions(given, size, **rule):
    """With -1 for nowhere."""
    return index.gather(np.arange(1, size + 1), given, **rule) - 1


def _message_groups(params, sources, targets, size, axis=0, reduce="sum", **rule):
    axis %= params.ndim
    is_real = _positions(sources, params.shape[axis], **rule) >= 0
    bins = np.where(is_real, _positions(targets, size, **rule), -1)
    messages = index.gather(params, sources, axis, **rule)
    return messages, index.scatter_groups(messages, bins, size, axis, 0, reduce, **SKIPPING)


def gather_scatter(*arguments, **options):
    messages, groups = _message_groups(*arguments, **options)
    return groups.values(messages)


def gather_scatter_with_indices(params, sources, targets, size, axis=0, reduce="max", **rule):
    messages, groups = _message_groups(params, sources, targets, size, axis, reduce, **rule)
    lookups = index.numbers_along(messages.shape, axis % params.ndim, sources.ndim)
    return groups.values(messages), groups.winners(messages, lookups)


def gather_dot(a, a_indices, b, b_indices, axis=0, **rule):
    return (
        index.gather(a, a_indices, axis, **rule) * index.gather(b, b_indices, axis, **rule)
    ).sum(-1) + 0


def scatter_softmax(values, given, size, axis=0, log=False, **rule):
    logs = np.full(values.shape, -np.inf)
    for members in index.scatter_groups(values, given, size, axis, **rule).members:
        kept = [member for member in members if values.flat[member] != -np.inf]
        logs.flat[kept] = values.flat[kept] - np.logaddexp.reduce(values.flat[kept])
    return logs if log else np.exp(logs)


def group(given, size, **rule):
    bins = _positions(given, size, **rule)
    return np.argsort(bins, kind="stable"), np.r_[0, np.bincount(bins, minlength=size).cumsum()]


def _targets(shape, low, high, dtype=torch.int64):
    return lambda: indices(shape, low, high, dtype)().flip(0)


def _table(*shape):
    """Of integers, so that the data decide the result's dtype."""
    return lambda: small_integers(shape, torch.int32, seed=3, limit=3)


SAMPLES = [
    reduction("gather_scatter", (5, 3), (indices((7,), 0, 5), _targets((7,), 0, 4), 4), "sum"),
    reduction(
        "gather_scatter",
        (2, 4, 3),
        (indices((8,), -1, 5), _targets((8,), -1, 3, torch.int32), 3, 1),
        "mean",
        **SKIPPING,
    ),
    reduction(
        "gather_scatter_with_indices",
        (4, 2),
        (indices((6,), -4, 4), _targets((6,), -3, 3), 3),
        "min",
        **ASSERTING,
    ),
    Sample(
        "gather_dot",
        (4, 2, 3),
        (indices((5,), -1, 4), _table(3, 2, 3), _targets((5,), 0, 4)),
        SKIPPING,
        saves_values=True,
    ),
    Sample(
        "scatter_softmax",
        (6, 2),
        (indices((6,), -1, 3), 3),
        SKIPPING,
        rounds=True,
        saves_values=True,
        only=FLOATS,
    ),
    Sample("group", (7,), (5,), {"out_of_range": "clamp"}),
]
