"""The check of an operator that only moves elements."""

import pytest
import torch

from tests.support import reference
from tests.support.helpers import assert_same, ops, plain, small_integers, to_numpy


def check_moves(name, x, *arguments, **options):
    """The values, and for floats the gradient, which is exact until it is rounded once."""

    def move(values):
        return getattr(reference, name)(values, *map(plain, arguments), **options)

    try:
        expected = move(to_numpy(x))
    except IndexError:
        with pytest.raises(IndexError, match=name):
            getattr(ops, name)(x, *arguments, **options)
        return
    x = x.detach().requires_grad_(x.is_floating_point() or x.is_complex())
    result = getattr(ops, name)(x, *arguments, **options)
    assert result.dtype == x.dtype
    assert_same(result, expected)
    if x.requires_grad:
        grad = small_integers(result.shape, x.dtype, x.device, seed=1)
        exact = reference.gradient_of_moving(move, to_numpy(grad), x.shape)
        assert_same(torch.autograd.grad(result, x, grad)[0], torch.as_tensor(exact).to(x.dtype))
