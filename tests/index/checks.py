"""Drawing indices, and the check of an operator that reduces."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

from tests.index.definitions import GROUPS
from tests.support.helpers import (
    ANY_STRIDES,
    assert_rounded,
    assert_same,
    ops,
    small_integers,
    to_numpy,
)

INDEX_DTYPES = [torch.int64, torch.int32, torch.int16]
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


def skewed(count, size):
    return torch.as_tensor(np.random.default_rng(0).zipf(1.2, count) % size)


def check_reduction(name, x, *arguments, **options):
    """The values with and without a derivative, and for floats the gradient."""

    def plain(value):
        return to_numpy(value) if torch.is_tensor(value) else value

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
