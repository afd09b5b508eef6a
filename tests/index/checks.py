"""Indices and data to try, and the check of an operator that reduces."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

from tests.index.definitions import GROUPS, REDUCED_DTYPES
from tests.support.helpers import (
    ANY_STRIDES,
    assert_rounded,
    assert_same,
    ops,
    plain,
    small_integers,
    to_numpy,
)

INDEX_DTYPES = [torch.int64, torch.int32, torch.int16]
SPECIALS = [float("nan"), float("inf"), -float("inf"), -float("inf"), -0.0]
rules = st.fixed_dictionaries(
    {"out_of_range": st.sampled_from(["error", "zero", "clamp"]), "wrap_negative": st.booleans()}
)


def shapes(most):
    return st.lists(st.sampled_from([1, 2, 2, 3, 3, 4, 5, 9, 0]), max_size=most)


def draw_indices(data, shape, sizes, device):
    """Mostly valid for axes of these sizes, and sometimes far out on both sides."""
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    low, high = data.draw(st.sampled_from([(0, 1), (0, 1), (-1, 1), (-3, 3)]))
    values = np.floor(rng.uniform(low, high, shape) * sizes)
    indices = torch.as_tensor(values).to(device, data.draw(st.sampled_from(INDEX_DTYPES)))
    return data.draw(st.sampled_from(ANY_STRIDES))(indices)


def draw_data(data, shape, reduce, device):
    """With many ties, and for a selection sometimes with NaNs and infinities."""
    dtype = data.draw(st.sampled_from(REDUCED_DTYPES[reduce]))
    values = small_integers(shape, dtype, seed=data.draw(st.integers(0, 9)), limit=3)
    if reduce in ("max", "min") and dtype.is_floating_point and data.draw(st.booleans()):
        specials = torch.tensor(SPECIALS, dtype=dtype) * (1 if reduce == "max" else -1)
        values = torch.where(torch.rand(shape) < 0.6, specials[torch.randint(5, shape)], values)
    values = values.to(device)
    return data.draw(st.sampled_from(ANY_STRIDES))(values) if values.numel() < 500 else values


def skewed(count, size):
    return torch.as_tensor(np.random.default_rng(0).zipf(1.2, count) % size)


# params' shape, indices, axis and batch_dims
LARGE_GATHERS = {
    "many buckets": ((30_000, 16), lambda: torch.randint(30_000, (70_000,)), 0, 0),
    "skewed": ((30_000, 16), lambda: skewed(70_000, 30_000), 0, 0),
    "all equal": ((9_000, 20), lambda: torch.full((70_000,), 8_999), 0, 0),
    "crowded scalars": ((50,), lambda: torch.randint(50, (300_000,)), 0, 0),
    "crowded, with outer rows": ((3, 7, 40), lambda: torch.randint(7, (9_000,)), 1, 0),
    "last axis": ((70, 900), lambda: torch.randint(900, (500,)), 1, 0),
    "batched": ((3, 5_000, 33), lambda: torch.randint(5_000, (3, 2_500)), 1, 1),
    "rows wider than a strip": ((5, 9_001), lambda: torch.randint(5, (90,)), 0, 0),
    "rows wider than a piece": ((3, 140_001), lambda: torch.tensor([2, 0, 2]), 0, 0),
}


def check_reduction(name, x, *arguments, **options):
    """The values with and without a derivative, and for floats the gradient."""

    def compare(actual, exact, magnitude):
        assert (actual.dtype, actual.is_contiguous()) == (x.dtype, True)
        if options["reduce"] == "mean":
            assert_rounded(actual, exact, magnitude)
        else:
            assert_same(actual, torch.as_tensor(exact).to(x.dtype))

    operator, data = getattr(ops, name), to_numpy(x)
    try:
        groups = GROUPS[name](
            data, *map(plain, arguments), **{k: plain(v) for k, v in options.items()}
        )
    except IndexError:
        with pytest.raises(IndexError, match=name):
            operator(x, *arguments, **options)
        return
    expected = groups.values(data)
    compare(operator(x, *arguments, **options), expected, None)
    if x.is_floating_point() or x.is_complex():
        x = x.detach().requires_grad_()
        result = operator(x, *arguments, **options)
        compare(result, expected, None)
        grad = small_integers(result.shape, x.dtype, x.device, seed=1)
        exact, magnitude = (groups.gradient(data, g) for g in (to_numpy(grad), abs(to_numpy(grad))))
        compare(torch.autograd.grad(result, x, grad)[0], exact, magnitude)
