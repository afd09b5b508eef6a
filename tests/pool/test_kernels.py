"""Pooling values and gradients against the reference, over geometry, dtype and strides."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.pool.checks import (
    AROUND_VECTORS,
    LARGE_CASES,
    check_avg_pool,
    check_both,
    check_max_pool,
    fits,
    pooling_cases,
    with_special_values,
)
from tests.support import reference
from tests.support.helpers import (
    ANY_STRIDES,
    FLOATS,
    INTEGERS,
    LAYOUTS,
    assert_same,
    channels_last,
    contiguous,
    ops,
    small_integers,
    to_numpy,
)


@given(pooling_cases(), st.sampled_from(FLOATS * 2 + INTEGERS), st.integers(0, 99))
def test_max_pool_matches_reference(device, case, dtype, seed):
    shape, window, layout = case
    x = layout(with_special_values(small_integers(shape, dtype, device, seed), seed))
    if fits(ops.max_pool, x, window):
        check_max_pool(x, window)


@given(
    pooling_cases(),
    st.sampled_from(FLOATS),
    st.sampled_from([None, True, False]),
    st.sampled_from([None, None, None, 1, 5, -3]),
)
def test_avg_pool_matches_reference(device, case, dtype, count_include_pad, divisor):
    shape, window, layout = case
    x = layout(small_integers(shape, dtype, device))
    if fits(ops.avg_pool, x, window):
        check_avg_pool(
            x, {**window, "count_include_pad": count_include_pad, "divisor_override": divisor}
        )


@pytest.mark.parametrize("dtype", [*FLOATS, torch.uint8, torch.int16], ids=str)
@pytest.mark.parametrize("stride", [1, 2, 3, 4])
def test_sizes_around_vector_widths(device, dtype, stride):
    window = {"kernel_size": [2, 3], "stride": [1, stride], "auto_pad": "same"}
    for size in AROUND_VECTORS:
        check_both((1, 3, 2, size), window, contiguous, dtype, device)
        check_both((2, size, 2, 5), window, channels_last, dtype, device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8], ids=str)
@pytest.mark.parametrize(
    ("kernel", "stride"), [(2, 1), (2, 2), (2, 3), (2, 4), (3, 1), (3, 2), (3, 3), (3, 4), (4, 4)]
)
def test_common_square_windows(device, dtype, kernel, stride):
    for i, outputs in enumerate([3, 4, 5, 7, 8, 9, 10, 16, 17, 19, 31, 33, 64, 66]):
        padding = [(i + side) % kernel for side in (0, 2, 1, i // kernel)]
        window = {"kernel_size": [kernel] * 2, "stride": [stride] * 2, "padding": padding}
        window["ceil_mode"] = i % 2 == 1
        check_both((1, 2, 5, outputs * stride + 1), window, contiguous, dtype, device)
        check_both((1, 2, 5, outputs * stride - 1), window, contiguous, dtype, device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", LARGE_CASES)
def test_large_cases(device, name, layout, dtype):
    shape, *arguments = LARGE_CASES[name]
    window = dict(zip(["kernel_size", "stride", "dilation", "auto_pad"], arguments, strict=True))
    check_both(shape, window, layout, dtype, device)


@given(
    st.lists(st.integers(1, 5), min_size=1, max_size=5),
    st.sampled_from([1, 2, 3, 5, 20]),
    st.sampled_from(FLOATS + INTEGERS),
    st.data(),
)
def test_depthwise_max_pool_matches_reference(device, shape, group, dtype, data):
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    shape[dim] *= group
    layout = data.draw(st.sampled_from(ANY_STRIDES + [channels_last] * (len(shape) > 2)))
    x = layout(small_integers(shape, dtype, device))
    assert_same(
        ops.depthwise_max_pool(x, group, dim), reference.depthwise_max_pool(to_numpy(x), group, dim)
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_converts_and_rounds_exactly(device, dtype):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    x = every.repeat_interleave(2).view(1, 1, -1).to(device)
    assert_same(ops.max_pool(x, [2]).flatten(), every)
    # Neighbours average to a tie. Their plain sum overflows at the top of the range.
    for divisor in (2, 1):
        expected = ((every[:-1].float() + every[1:].float()) / divisor).to(dtype)
        actual = ops.avg_pool(every.view(1, 1, -1).to(device), [2], [1], divisor_override=divisor)
        np.testing.assert_array_equal(to_numpy(actual).ravel(), to_numpy(expected))


@pytest.mark.parametrize(
    ("channels", "spare", "layout"),
    [(1, 0, contiguous), (1, 1, contiguous), (3, 0, channels_last), (16, 0, channels_last)],
)
def test_a_long_sum_does_not_drift(device, channels, spare, layout):
    """Adding 0.1 a million times in float32, one after another, is off by 1%."""
    x = layout(torch.full((1, channels, 2**20 + spare), 0.1, device=device))
    assert (ops.avg_pool(x, [2**20], [1]) / 0.1 - 1).abs().max() < 2e-4


def test_scatter_bands_that_end_within_a_slice(device):
    x = torch.randperm(3 * 800 * 700, device=device).float().view(1, 1, 3, 800, 700)
    x.requires_grad_()
    window = ([3, 10, 10], [1, 7, 7], [1, 0, 0])
    ours, stock = ops.max_pool(x, *window), torch.max_pool3d(x, *window)
    grad = small_integers(stock.shape, x.dtype, device)
    assert_same(*(torch.autograd.grad(y, x, grad)[0] for y in (ours, stock)))


@given(st.integers(1, 12), st.integers(1, 30), st.integers(2, 4), st.integers(1, 9), st.data())
def test_windows_that_step_over_the_input_are_found(size, gap, kernel, stride, data):
    reach = st.integers(0, (kernel - 1) * (size + gap))
    window = {"kernel_size": [kernel], "stride": [stride], "dilation": [size + gap]}
    window["padding"] = [data.draw(reach), data.draw(reach)]
    x = small_integers((1, size), torch.float32)
    if fits(ops.max_pool, x, window):
        check_max_pool(x, window)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("special", [math.nan, math.inf])
def test_a_special_value_reaches_only_its_own_windows(device, layout, special):
    window = {"kernel_size": [5, 5], "stride": [1, 1], "auto_pad": "same"}
    x = torch.zeros(2, 20, 12, 12, device=device)
    x[0, 3, 11, 11] = special
    expected = torch.zeros_like(x)
    expected[0, 3, 9:, 9:] = special
    x = layout(x).requires_grad_()
    output = ops.avg_pool(x, **window)
    assert_same(output, expected)
    assert_same(torch.autograd.grad(output, x, x.detach())[0], expected)
