"""Pooling values and gradients against the reference, over geometry, dtype and strides."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import reference
from tests.support.helpers import (
    ANY_STRIDES,
    FLOATS,
    INTEGERS,
    LAYOUTS,
    assert_rounded,
    assert_same,
    channels_last,
    contiguous,
    ops,
    small_integers,
    to_numpy,
)

NAN, INF = math.nan, math.inf

# Both sides of every vector width, from 2 doubles to 4 vectors of 64 bytes.
AROUND_VECTORS = [
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    31,
    32,
    33,
    63,
    64,
    65,
    127,
    129,
    255,
    256,
    257,
]


@st.composite
def pooling_cases(draw):
    """An input shape, window arguments that may or may not fit it, and a way to lay it out."""
    rank = draw(st.integers(1, 3))

    def per_axis(values):
        return draw(st.lists(values, min_size=rank, max_size=rank))

    spatial = per_axis(st.integers(1, [40, 14, 7][rank - 1]))
    leading = [draw(st.integers(1, 3)), draw(st.integers(1, 4))]
    stretched = draw(st.sampled_from(["channels", "width", "nothing"]))
    if stretched == "channels":
        leading[1] = draw(st.sampled_from(AROUND_VECTORS))
    if stretched == "width":
        spatial[-1] = draw(st.sampled_from(AROUND_VECTORS))
    kernel = per_axis(st.integers(1, [12, 6, 3][rank - 1]))
    dilation = per_axis(st.sampled_from([1, 1, 1, 2, 3]))
    window = {
        "kernel_size": kernel,
        "stride": per_axis(st.sampled_from([1, 1, 2, 2, 3, 4, 5, 7])),
        "dilation": dilation,
        "ceil_mode": draw(st.booleans()),
        "auto_pad": draw(st.sampled_from(["explicit", "explicit", "valid", "same", "same_lower"])),
    }
    if window["auto_pad"] == "explicit":
        reaches = np.repeat((np.array(kernel) - 1) * dilation, 2)
        window["padding"] = [draw(st.integers(0, int(reach))) for reach in reaches]
    layout = draw(st.sampled_from([channels_last] * 3 + ANY_STRIDES))
    if layout is not channels_last and draw(st.booleans()):
        leading.pop(0)
    return leading + spatial, window, layout


def with_special_values(x, seed):
    """Many ties, among them zeros of both signs and whole windows of the lowest value."""
    rng = np.random.default_rng(seed)
    if x.dtype == torch.bool:
        return x
    if x.is_floating_point():
        specials = [
            (-0.0, 0.2),
            (INF, 0.02),
            (-INF, rng.choice([0.05, 0.9])),
            (NAN, rng.choice([0, 0.1])),
        ]
        x = x.clamp(max=rng.choice([0, 8]))
    else:
        specials = [
            (torch.iinfo(x.dtype).min, rng.choice([0.05, 0.9])),
            (torch.iinfo(x.dtype).max, 0.02),
        ]
    for value, share in specials:
        x = x.masked_fill(torch.as_tensor(rng.random(x.shape) < share, device=x.device), value)
    return x


def rank_and_versions(window, name):
    """The operator of this name for a fixed window or an adaptive one, and its reference."""
    rank = len(window.get("kernel_size") or window["output_size"])
    name = f"adaptive_{name}" if "output_size" in window else name
    return rank, *(partial(getattr(home, name), **window) for home in (ops, reference))


def check_max_pool(x, window):
    rank, pool, _ = rank_and_versions(window, "max_pool")
    _, with_indices, define = rank_and_versions(window, "max_pool_with_indices")
    values, indices = define(to_numpy(x))
    assert_same(pool(x), values)
    output, found = with_indices(x)
    assert (output.dtype, found.dtype) == (x.dtype, torch.int64)
    assert_same(output, values)
    assert_same(found, indices)
    if not x.is_floating_point():
        return

    x = x.detach().requires_grad_()
    grad = small_integers(values.shape, x.dtype, x.device, seed=1).requires_grad_()
    (grad_input,) = torch.autograd.grad(pool(x), x, grad, create_graph=True)
    exact = reference.max_pool_grad(to_numpy(grad), indices, x, rank)
    assert_same(grad_input, torch.as_tensor(exact).to(x.dtype))
    direction = torch.empty_like(x).copy_(small_integers(x.shape, x.dtype, seed=2))
    (grad_grad,) = torch.autograd.grad(grad_input, grad, direction)
    assert_same(grad_grad, reference.max_pool_grad_grad(to_numpy(direction), indices, rank))


def check_avg_pool(x, window):
    _, pool, define = rank_and_versions(window, "avg_pool")
    output = pool(x := x.detach().requires_grad_())
    assert output.dtype == x.dtype
    assert_rounded(output, define(to_numpy(x)))

    grad = small_integers(output.shape, x.dtype, x.device, seed=1)
    (grad_input,) = torch.autograd.grad(output, x, grad)
    terms = np.stack([to_numpy(grad), abs(to_numpy(grad))])
    spread = (
        reference.adaptive_avg_pool_grad if "output_size" in window else reference.avg_pool_grad
    )
    exact, magnitude = spread(terms, (2, *x.shape), **window)
    assert_rounded(grad_input, exact, abs(magnitude))


def check_both(shape, window, layout, dtype, device):
    x = small_integers(shape, dtype, device)
    check_max_pool(layout(with_special_values(x, seed=len(shape))), window)
    if dtype.is_floating_point:
        check_avg_pool(layout(x), window)


def fits(op, x, window):
    """Whether the reference accepts the window. If it does not, the operator must refuse too."""
    try:
        reference.windows(x.shape[-len(window["kernel_size"]) :], **window)
    except reference.Refused:
        with pytest.raises(ValueError, match="window"):
            op(x, **window)
        return False
    return True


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


# Each is beyond the small random cases in some way that a kernel could get wrong.
LARGE_CASES = {
    "many planes to a tile": ((3, 70, 8, 8), [3, 4], [1, 1], [1, 1], "same"),
    "several tiles to a plane": ((1, 2, 150, 90), [3, 5], [2, 2], [1, 1], "same_lower"),
    "several tiles to a row": ((1, 2, 9000), [5], [1], [2], "same"),
    "tiles on every axis": ((1, 1, 22, 26, 300), [3, 2, 4], [1, 2, 3], [1, 1, 1], "same"),
    "bands of sliding windows": ((1, 2, 300, 70), [3, 3], [1, 1], [1, 1], "same"),
    "one row in pieces": ((1, 1, 34000), [3], [2], [1], "same_lower"),
    "separable passes": ((1, 70, 20, 20), [13, 13], [1, 1], [1, 1], "same"),
    "separable in 3-D": ((1, 35, 9, 10, 11), [5, 4, 6], [1, 2, 1], [1, 1, 1], "same"),
    "exactly 256 offsets": ((1, 17, 20, 20), [16, 16], [1, 2], [1, 1], "same"),
    "32-bit offsets": ((1, 70, 20, 21), [17, 17], [2, 1], [1, 1], "same"),
    "more offsets than are tabled": ((1, 2, 80, 80), [70, 70], [5, 5], [1, 1], "valid"),
    "global": ((2, 33, 7, 7), [7, 7], [1, 1], [1, 1], "valid"),
    "global, large": ((2, 3, 31, 33), [31, 33], [1, 1], [1, 1], "valid"),
    "global, many channels": ((1, 1100, 3, 3), [3, 3], [1, 1], [1, 1], "valid"),
    "global, in pieces": ((1, 17, 181, 183), [181, 183], [1, 1], [1, 1], "valid"),
    "a pyramid": ((2, 270, 16, 24), [8, 12], [8, 12], [1, 1], "valid"),
    "a pyramid in 3-D": ((1, 130, 4, 10, 32), [2, 5, 16], [2, 5, 16], [1, 1, 1], "valid"),
    "whole rows": ((2, 3, 5, 70), [1, 70], [1, 1], [1, 1], "valid"),
    "columns only": ((2, 3, 9, 70), [3, 1], [2, 1], [1, 1], "same"),
    "a lone window in pieces": ((1, 3, 190, 200), [185, 170], [200, 200], [1, 1], "valid"),
    "long windows that overlap": ((1, 2, 60000), [40000], [9000], [1], "same"),
    "a kernel too long to table": ((1, 2, 2, 1500), [2, 600], [1, 400], [1, 1], "same"),
    "sliding in bands": ((1, 20, 70, 60), [5, 7], [1, 1], [1, 1], "same_lower"),
    "a long thin plane": ((1, 1, 2, 150_000), [2, 2], [2, 9], [1, 1], "valid"),
    "wide strides": ((2, 5, 40, 90), [6, 8], [6, 8], [1, 1], "same"),
    "sparse windows": ((1, 5, 70, 700), [2, 2], [30, 50], [1, 1], "valid"),
    "wide dilation": ((1, 18, 700), [3], [6], [250], "same"),
    "scatter in bands": ((1, 1, 300, 250), [9, 9], [4, 4], [1, 1], "same"),
}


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
@pytest.mark.parametrize("special", [NAN, INF])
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
