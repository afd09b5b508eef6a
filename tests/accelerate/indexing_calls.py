"""A stock call for each stand-in for indexing."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from tests.support.helpers import small_integers

# Large enough for accelerate() to take each.
ROWS, WIDTH, SIZE = 8192, 64, 100
X = small_integers((ROWS, WIDTH), torch.float64)
INDEX = torch.arange(ROWS) * 7 % (SIZE - 1)
EXPANDED = INDEX[:, None].expand_as(X)
OFFSETS = torch.arange(SIZE + 1) * ROWS // SIZE
SHUFFLED = torch.arange(ROWS) * 5 % ROWS


def zeros(x):
    return x.new_zeros(SIZE, WIDTH)


def bags(x, **options):
    return F.embedding_bag(INDEX, x[:SIZE], OFFSETS, include_last_offset=True, **options)


DIFFERENTIABLE_TWICE = {
    "index": lambda x: x[:SIZE][INDEX],
    "gather": lambda x: x[:SIZE].gather(0, EXPANDED),
    "assignment": lambda x: torch.zeros_like(x).index_put_((SHUFFLED,), x),
    "index_put": lambda x: zeros(x).index_put((INDEX,), x, accumulate=True),
    "index_add": lambda x: x[:SIZE].index_add(0, INDEX, x, alpha=2),
    "index_add_ of a view": lambda x: x.clone()[:SIZE].index_add_(0, INDEX, x),
    "scatter_add_": lambda x: zeros(x).scatter_add_(0, EXPANDED, x),
    "scatter_reduce_": lambda x: zeros(x).scatter_reduce_(
        0, EXPANDED, x, "amax", include_self=False
    ),
    "scatter_reduce": lambda x: x[:SIZE].scatter_reduce(0, EXPANDED, x, "mean"),
    "embedding": lambda x: F.embedding(INDEX, x[:SIZE]),
}
CALLS = DIFFERENTIABLE_TWICE | {
    "index_reduce": lambda x: x[:SIZE].index_reduce(0, INDEX, x, "amin"),
    "segment_reduce": lambda x: torch.segment_reduce(x, "mean", offsets=OFFSETS),
    "weighted bags": lambda x: bags(x, mode="sum", per_sample_weights=x[:, 0].contiguous()),
    "padded bags": partial(bags, mode="mean", padding_idx=3),
    "maxima of bags": partial(bags, mode="max"),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
each_smooth_call = pytest.mark.parametrize(
    "call", DIFFERENTIABLE_TWICE.values(), ids=DIFFERENTIABLE_TWICE
)


def loss_of(call, x):
    return call(x).square().sum()


def gradient(call):
    x = X.clone().requires_grad_()
    return torch.autograd.grad(loss_of(call, x), x)


UPDATES = {
    "index_put_": lambda x, i, source: x.index_put_((i,), source),
    "index_put_ that adds": lambda x, i, source: x.index_put_((i,), source, accumulate=True),
    "index_add_": lambda x, i, source: x.index_add_(0, i, source, alpha=-2),
    "index_reduce_": lambda x, i, source: x.index_reduce_(0, i, source, "amax", include_self=False),
    "scatter_add_": lambda x, i, source: x.scatter_add_(0, i[:, None].expand_as(source), source),
    "scatter_reduce_": lambda x, i, source: x.scatter_reduce_(
        0, i[:, None].expand_as(source), source, "mean"
    ),
}
each_update = pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
