"""Unpooling: worked examples, and the reference over indices, dtypes and strides."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import torch_ops
from tests.pool.checks import check_unpool
from tests.support.helpers import (
    ANY_STRIDES,
    FLOATS,
    INTEGERS,
    LAYOUTS,
    assert_same,
    channels_last,
    ops,
    small_integers,
    threads,
)


def test_a_cell_that_two_windows_pick_counts_once(device):
    x = torch.tensor([[1.0, 3, 2]], device=device, requires_grad=True)
    output = torch_ops.max_unpool1d(*torch_ops.max_pool1d(x, 2, 1, return_indices=True), 2, 1)
    assert output.tolist() == [[0, 3, 0]]
    assert torch.autograd.grad(output.sum(), x)[0].tolist() == [[0, 1, 0]]


def test_the_last_of_equal_indices_wins(device):
    x = torch.tensor([[math.nan, 5, -0.0, 7]], device=device, requires_grad=True)
    output = ops.max_unpool(x, torch.tensor([[2, 0, 2, 0]], device=device), [3])
    assert_same(output, [[7, 0, -0.0]])
    grad = torch.tensor([[math.inf, 1, 2]], device=device)
    assert_same(torch.autograd.grad(output, x, grad)[0], [[0, 0, 2, math.inf]])


@given(
    st.integers(1, 3),
    st.sampled_from([(2, 3), (1, 17), (3, 70), (5,)]),
    st.sampled_from(FLOATS * 2 + INTEGERS),
    st.sampled_from([torch.int64, torch.int32, torch.int16]),
    st.data(),
)
def test_unpool_matches_reference(device, rank, leading, dtype, index_dtype, data):
    sizes = st.lists(st.integers(1, [40, 9, 4][rank - 1]), min_size=rank, max_size=rank)
    shape, output_size = (*leading, *data.draw(sizes)), data.draw(sizes)
    layouts = st.sampled_from(ANY_STRIDES + [channels_last] * 3 * (len(leading) - 1))
    x = data.draw(layouts)(small_integers(shape, dtype, device))
    indices = torch.randint(math.prod(output_size), shape).to(device, index_dtype)
    check_unpool(x, data.draw(layouts)(indices), output_size)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.uint8], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("order", ["pooled", "reversed", "shuffled", "sparse"])
def test_large_planes(device, order, layout, dtype):
    _, indices = F.max_pool2d(torch.randn(2, 3, 61, 75), 3, 2, return_indices=True)
    indices = {
        "pooled": indices,
        "reversed": indices.flip(2, 3),
        "shuffled": torch.randint(61 * 75, indices.shape),
        "sparse": indices[..., -1:, :3],
    }[order]
    x = layout(small_integers(indices.shape, dtype, device))
    check_unpool(x, layout(indices.to(device)), [61, 75])


def test_threads_that_share_a_plane():
    x = channels_last(small_integers((1, 100, 20, 20), torch.float32))
    with threads(5):
        check_unpool(x, channels_last(torch.randint(900, x.shape)), [30, 30])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("bad", [-1, 12, 2**32, -(2**63)])
def test_a_bad_index_is_named(device, layout, bad):
    indices = torch.zeros(2, 3, 700, 2, dtype=torch.int64, device=device)
    indices[1, 1:, 650:, 1] = bad
    x = layout(torch.ones(indices.shape, device=device))
    with pytest.raises(IndexError, match=rf"max_unpool: indices\[1, 1, 650, 1\] = {bad} is out"):
        ops.max_unpool(x, layout(indices), [3, 4])


def test_indices_that_change_before_the_backward_pass_do_no_harm(device):
    grad = torch.tensor([[1.0, 2, 3]], device=device)
    indices = torch.tensor([[2, -1, 3, 0, 2**40]], device=device)
    assert_same(ops._unpool_adjoint(grad, indices, [3]), [[3, 0, 0, 1, 0]])


def test_empty_planes(device):
    nothing = torch.zeros(2, 0, device=device)
    assert_same(ops.max_unpool(nothing, nothing.long(), [3]), np.zeros((2, 3)))
    assert ops.max_unpool(nothing, nothing.long(), [0]).shape == (2, 0)
    one = torch.zeros(2, 1, device=device)
    with pytest.raises(IndexError, match=r"indices\[0, 0\] = 0"):
        ops.max_unpool(one, one.long(), [0])


@pytest.mark.parametrize("size", [7, 8])
@pytest.mark.parametrize("padding", ["same", "same_lower", "valid", 1, [(0, 2)]], ids=str)
def test_it_undoes_a_pool_with_any_padding(device, padding, size):
    x = torch.randperm(2 * size, device=device).float().view(2, size) + 1
    values, indices = torch_ops.max_pool1d(x, 3, 2, padding, return_indices=True)
    winners = torch.zeros_like(x).scatter(1, indices, values)
    assert_same(torch_ops.max_unpool1d(values, indices, 3, 2, padding, x.shape), winners)
    assert_same(torch_ops.nn.MaxUnpool1d(3, 2, padding)(values, indices, [size]), winners)


@pytest.mark.parametrize("window", [(3, 3, 2), (2, 2, 1)])
def test_the_least_size_is_one_cell(window):
    pooled = torch_ops.max_pool1d(torch.tensor([[7.0]]), *window, return_indices=True)
    assert torch_ops.max_unpool1d(*pooled, *window).tolist() == [[7]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, 2, "same"), "padding 'same' needs an output_size"),
        ((2, 2, 0, [9]), "output_size must be from 3 to 5 on spatial axis 0"),
        ((2, 2, 0, [1, 1, 1, 4]), "output_size must have 1 values"),
        ((2, 2, 0, [1, 4]), "output_size must have 1 values"),
        ((0,), "kernel_size and stride must be at least 1"),
        ((2, 2, -1), "padding must not be negative"),
    ],
)
def test_a_window_that_gives_no_size_is_refused(arguments, message):
    x = torch.zeros(1, 1, 2)
    with pytest.raises(ValueError, match=f"max_unpool1d: {message}"):
        torch_ops.max_unpool1d(x, x.long(), *arguments)


def test_padding_that_leaves_no_result_is_refused():
    with pytest.raises(ValueError, match=r"max_unpool1d: padding \[9\] leaves a size of -10"):
        torch_ops.max_unpool1d(torch.ones(1, 1, 4), torch.zeros(1, 1, 4).long(), 2, padding=9)
