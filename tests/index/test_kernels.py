"""Gather values and gradients against the reference."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.index.checks import LARGE_GATHERS, draw_indices, rules, shapes
from tests.support.helpers import (
    ANY_STRIDES,
    MOVABLE,
    assert_same,
    contiguous,
    ops,
    small_integers,
)
from tests.support.moves import check_moves


@given(shapes(2), shapes(2), shapes(2), shapes(2), st.integers(0, 7), rules, st.data())
def test_gather_matches_reference(device, batch, outer, picked, inner, size, rule, data):
    shape = [*batch, *outer, size, *inner]
    params = small_integers(shape, data.draw(st.sampled_from(MOVABLE)), device)
    params = data.draw(st.sampled_from(ANY_STRIDES if params.numel() < 2000 else [contiguous]))(
        params
    )
    indices = draw_indices(data, batch + picked, size, device)
    axis = len(batch + outer) - len(shape) * data.draw(st.booleans())
    batch_dims = -len(picked) if picked and data.draw(st.booleans()) else len(batch)
    check_moves("gather", params, indices, axis, batch_dims, **rule)


@given(shapes(2), shapes(3), shapes(2), shapes(1), rules, st.data())
def test_gather_nd_matches_reference(device, batch, sizes, picked, inner, rule, data):
    params = small_integers(batch + sizes + inner, data.draw(st.sampled_from(MOVABLE)), device)
    params = data.draw(st.sampled_from(ANY_STRIDES if params.numel() < 2000 else [contiguous]))(
        params
    )
    indices = draw_indices(data, [*batch, *picked, len(sizes)], sizes, device)
    check_moves("gather_nd", params, indices, len(batch), **rule)


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.float16, torch.float32, torch.complex128], ids=str
)
def test_gather_every_narrow_width(device, dtype):
    indices = torch.randint(-1, 12, (75,), device=device)
    for width in [*range(1, 36), 63, 64, 65, 127, 128, 129]:
        check_moves(
            "gather", small_integers((11, width), dtype, device), indices, out_of_range="zero"
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", LARGE_GATHERS)
def test_large_gathers(device, name, dtype):
    shape, make_indices, axis, batch_dims = LARGE_GATHERS[name]
    indices = make_indices()
    params = small_integers(shape, dtype, device).requires_grad_()
    exact = params.detach().cpu().double().requires_grad_()
    if batch_dims:
        expected = torch.stack([p[i] for p, i in zip(exact, indices, strict=True)])
    else:
        expected = exact.index_select(axis, indices)
    result = ops.gather(params, indices.to(device), axis, batch_dims)
    assert_same(result, expected)
    grad = small_integers(result.shape, dtype, seed=1)
    result.backward(grad.to(device))
    expected.backward(grad.double())
    assert_same(params.grad, exact.grad.to(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64], ids=str)
def test_a_gradient_that_is_broadcast_along_any_axes(device, dtype):
    params = torch.zeros(2, 3, 7, 4, dtype=dtype, device=device, requires_grad=True)
    indices = torch.randint(-1, 8, (2, 5, 3), device=device)
    output = ops.gather(params, indices, 2, 1, out_of_range="zero")
    picks = (indices[..., None] == torch.arange(7, device=device)).cpu().to(torch.complex128)
    for shape in itertools.product(*[(1, size) for size in output.shape]):
        grad = small_integers(shape, dtype, device).expand(output.shape)
        expected = torch.einsum("bijr,boijs->bors", picks, grad.cpu().to(picks.dtype))
        (actual,) = torch.autograd.grad(output, params, grad, retain_graph=True)
        assert actual.is_contiguous()
        assert torch.equal(actual.cpu().to(picks.dtype), expected)
