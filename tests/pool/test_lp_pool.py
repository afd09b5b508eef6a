"""Lp pooling: worked examples, the reference, and the ends of each dtype's range."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck

import torch_ops
from tests.pool.checks import fits, pooling_cases
from tests.support import reference
from tests.support.helpers import (
    FLOATS,
    assert_rounded,
    assert_same,
    ops,
    small_integers,
    threads,
    to_numpy,
)

INF, NAN = math.inf, math.nan
POWERS = [0.5, 1, 2, 2.3, 3, 7, 8, INF]
each_power = pytest.mark.parametrize("p", POWERS)
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


@pytest.mark.parametrize(
    ("cells", "dtype", "p", "norm"),
    [
        ([-3, 4], torch.float32, 2.3, 4.793),
        ([-3, 4], torch.float32, 1, 7),
        ([3, -4], torch.float32, INF, 4),
        ([300, 400], torch.float16, 2, 500),
    ],
)
def test_worked_examples(device, cells, dtype, p, norm):
    x = torch.tensor([cells], dtype=dtype, device=device)
    assert torch_ops.lp_pool1d(x, p, 2).item() == pytest.approx(norm, abs=5e-4)


def test_only_real_cells_count(device):
    x = torch.tensor([[3.0, 4, 12]], device=device)
    assert torch_ops.lp_pool1d(x, 2, 2, ceil_mode=True).tolist() == [[5, 12]]
    assert torch_ops.lp_pool1d(x, 1, 2, 1, padding=1, dilation=2).tolist() == [[4, 15, 4]]


@settings(max_examples=60)  # the reference is slow
@given(pooling_cases(), st.sampled_from(FLOATS), st.sampled_from(POWERS))
def test_lp_pool_matches_reference(device, case, dtype, p):
    shape, window, layout = case
    leading = len(shape) - len(window["kernel_size"])
    shape = [min(size, 2 if axis < leading else 9) for axis, size in enumerate(shape)]
    x = layout(small_integers(shape, dtype, device) / 8)
    if fits(lambda x, **window: ops.lp_pool(x, p, **window), x, window):
        assert_rounded(ops.lp_pool(x, p, **window), reference.lp_pool(to_numpy(x), p, **window))


@each_float
@pytest.mark.parametrize("p", [1, 1.5, 2, 6, 7, 8, 50])
def test_no_power_overflows_or_underflows(device, dtype, p):
    info = torch.finfo(dtype)
    large, small = info.max / 4, info.smallest_normal
    rows = [[large, -large / 2, small, -small * 3, large, small, 0, small * info.eps]]
    x = torch.tensor(rows, dtype=dtype, device=device, requires_grad=True)
    output = ops.lp_pool(x, p, [2])
    exact = reference.lp_pool(to_numpy(x), p, [2])
    assert_rounded(output, exact)
    shares = to_numpy(x) / exact.repeat(2, 1)
    slopes = np.sign(to_numpy(x)) * abs(shares) ** (p - 1)
    (gradient,) = torch.autograd.grad(output.sum(), x)
    np.testing.assert_allclose(to_numpy(gradient), slopes, rtol=p * 4 * info.eps, atol=info.eps)


@each_float
@each_power
def test_a_window_of_zeros_has_a_gradient_of_zero(device, dtype, p):
    x = torch.tensor([[0, 0, 0, -2]], dtype=dtype, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad(ops.lp_pool(x, p, [2]).sum(), x, create_graph=True)
    torch.testing.assert_close(gradient, x.detach() / 2)
    assert torch.autograd.grad(gradient.sum() + x.sum(), x)[0].isfinite().all()


@each_float
@each_power
def test_special_values_reach_only_their_own_windows(device, dtype, p):
    x = torch.tensor([[1, -INF, NAN, 1, INF, NAN, 0, 1]], dtype=dtype, device=device)
    assert_same(ops.lp_pool(x, p, [2]), [[INF, NAN, NAN, 1]])


@each_power
@pytest.mark.parametrize("unread", [1e20, INF, NAN])
@pytest.mark.parametrize("is_eager", [True, False])
def test_a_cell_that_no_window_reads_has_no_gradient(device, p, unread, is_eager):
    x = torch.tensor([[1, 2, unread]], device=device, requires_grad=True)
    pool = partial(torch_ops.lp_pool1d, norm_type=p, kernel_size=2)
    result = pool(x) if is_eager else torch.vmap(pool)(x[None])
    assert torch.autograd.grad(result.sum(), x)[0][0, 2] == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("p", [1.5, 2, 8, 12])
@pytest.mark.parametrize("is_eager", [True, False])
@pytest.mark.parametrize("share", [0.02, 1])
def test_overlapping_windows_of_every_magnitude(device, dtype, p, is_eager, share):
    """Some rows, or all, lie far from 1."""
    most = math.log2(torch.finfo(dtype).max) - 8
    exponents = (torch.rand(200, 1, dtype=dtype) * 2 - 1) * most
    exponents = exponents if share == 1 else -exponents.abs() * (torch.rand(200, 1) < share)
    x = (torch.randn(200, 20, dtype=dtype) * exponents.exp2()).to(device).requires_grad_()
    pool = partial(ops.lp_pool, p=p, kernel_size=[16], stride=[1])
    result = pool(x) if is_eager else torch.vmap(pool)(x[None])[0]
    exact = reference.lp_pool(to_numpy(x), p, [16], [1])
    np.testing.assert_allclose(to_numpy(result), exact, rtol=max(8 * torch.finfo(dtype).eps, 1e-13))
    cells = to_numpy(x)[:, :16]
    slopes = np.sign(cells) * abs(cells / exact[:, :1]) ** (p - 1)
    gradient = to_numpy(torch.autograd.grad(result[:, 0].sum(), x)[0])[:, :16]
    np.testing.assert_allclose(gradient, slopes, atol=8 * p * torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("p", [1.5, 2, 3, 8, 70])
def test_any_number_of_threads_gives_the_same_bits(dtype, p):
    x = (torch.rand(3, 7, 101, 103, dtype=dtype) + 0.1).requires_grad_()

    def results(count):
        with threads(count):
            norms = torch_ops.lp_pool2d(x, p, 2, 1)
            (slope,) = torch.autograd.grad(norms, x, torch.ones_like(norms), create_graph=True)
            return norms, slope, *torch.autograd.grad(slope, x, x.detach())

    expected = results(1)
    for count in (3, 5):
        assert all(map(torch.equal, results(count), expected))


@each_power
def test_derivatives(device, p):
    x = (torch.randperm(24, device=device).double().view(1, 2, 3, 4) - 11.3).requires_grad_()

    def pool(x):
        return torch_ops.lp_pool2d(x, p, 2, 1, padding="same", dilation=(1, 2))

    assert gradcheck(pool, x, check_forward_ad=True)
    assert gradgradcheck(pool, x)


@pytest.mark.parametrize("p", [1.5, 2, 7, 8])
def test_derivatives_of_the_general_way(device, p):
    x = (torch.randperm(24, device=device).double().view(1, 2, 3, 4) - 11.3).requires_grad_()
    pool = partial(ops._scaled_lp_pool, p=p, kernel_size=[2, 3], stride=[1, 2], auto_pad="same")
    assert_rounded(pool(x), reference.lp_pool(to_numpy(x), **pool.keywords))
    assert gradcheck(pool, x, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(pool, x, check_fwd_over_rev=True)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
@pytest.mark.parametrize("small", [0, 5e-324])
def test_the_curvature_at_a_vanishing_cell(device, scale, small):
    """The 2-norm's second derivatives are (1 - u u') / norm, where u is the unit vector."""
    x = torch.tensor([[3 * scale, small, -4 * scale]], dtype=torch.float64, device=device)
    unit = np.array([0.6, 0, -0.8])
    slope = torch.func.grad(lambda x: ops.lp_pool(x, 2, [3]).sum())
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        found = to_numpy(jacobian(slope)(x)).reshape(3, 3) * 5 * scale
        np.testing.assert_allclose(found, np.eye(3) - np.outer(unit, unit), atol=1e-14)


@pytest.mark.parametrize("p", [0, -1, -INF, NAN])
def test_other_powers_are_refused(p):
    with pytest.raises(ValueError, match="lp_pool: p, the norm_type, must be positive or inf"):
        torch_ops.lp_pool1d(torch.ones(1, 4), p, 2)


@pytest.mark.parametrize("p", [2, np.float32(2), np.array(2.0), torch.tensor(2)], ids=repr)
def test_every_way_to_write_the_power(p):
    x = torch.tensor([[3.0, 4]])
    assert torch_ops.lp_pool1d(x, p, 2).item() == torch_ops.nn.LPPool1d(p, 2)(x).item() == 5


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ("2", "must be a number, but got '2'"),
        (torch.tensor(2.0).requires_grad_(), "cannot be learned"),
    ],
)
def test_a_power_that_is_no_constant_is_refused(p, message):
    with pytest.raises(TypeError, match=f"lp_pool1d: norm_type {message}"):
        torch_ops.lp_pool1d(torch.ones(1, 4), p, 2)


@pytest.mark.parametrize("p", [2, 9.5])
@pytest.mark.may_launch_nothing
def test_an_empty_batch_needs_no_memory_for_its_long_axis(device, p):
    x = torch.empty(0, 1, 2**40, device=device, requires_grad=True)
    y = torch_ops.lp_pool1d(x, p, 2)
    assert y.shape == (0, 1, 2**39)
    assert torch.autograd.grad(y.sum(), x)[0].shape == x.shape
