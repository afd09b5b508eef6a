"""Pooling cases with known results: worked examples, TensorFlow's own, and stock PyTorch's."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck

import torch_ops
from tests.support.helpers import FLOATS, LAYOUTS, assert_same, channels_last, ops, small_integers

NAN, INF = math.nan, math.inf
SAME, LOWER = {"auto_pad": "same"}, {"auto_pad": "same_lower"}

# op, input, (kernel, stride, padding, dilation), options, result
ROWS = {
    "padding never wins": ("max_pool", [-1, -2, -3, -4], (3, 2), SAME, [-1, -3]),
    "uneven padding is not averaged": ("avg_pool", [1, 2, 3, 4], (3, 2), SAME, [2, 3.5]),
    "nor when it comes first": ("avg_pool", [1, 2, 3, 4], (3, 2), LOWER, [1.5, 3]),
    "unless asked": ("avg_pool", [1, 2, 3, 3], (3, 2), {**SAME, "count_include_pad": True}, [2, 2]),
    "explicit padding counts": ("avg_pool", [2, 4], (2, 1, 1), {}, [1, 3, 2]),
    "ceil_mode's overhang never counts": (
        "avg_pool",
        [1, 2, 3, 4, 5],
        (2, 2),
        {"ceil_mode": True},
        [1.5, 3.5, 5],
    ),
    "ceil_mode starts no window in padding": (
        "max_pool",
        [1, 2, 3],
        (2, 2, 1),
        {"ceil_mode": True},
        [1, 3],
    ),
    "valid ignores ceil_mode": (
        "max_pool",
        [1, 2, 3],
        (2, 2),
        {"ceil_mode": True, "auto_pad": "VALID"},
        [2],
    ),
    "dilated average": ("avg_pool", [1, 2, 3, 4, 5], (2, 1, 0, 2), {}, [2, 3, 4]),
    "same with dilation": ("max_pool", [1, 2, 3, 4, 5], (2, 1, 0, 2), SAME, [2, 3, 4, 5, 4]),
    "same with a window below its stride": ("max_pool", [1, 2, 3, 4, 5, 6], (1, 3), SAME, [1, 4]),
    "an input smaller than its window": ("avg_pool", [2, 4], (3, 1, 1), {}, [2, 2]),
    "NaN is not hidden": ("max_pool", [1, NAN, 3], (3, 3), {}, [NAN]),
    "a window of -inf": ("max_pool", [-INF, -INF], (3, 2), LOWER, [-INF]),
    "the first zero keeps its sign": ("max_pool", [-0.0, 0.0, 0.0, -0.0], (2, 2), {}, [-0.0, 0.0]),
}


def along_each_axis(values, window, device, dtype):
    """The row along each axis of each rank, in both layouts and with few and many channels."""
    row = torch.tensor(values, dtype=dtype, device=device)
    for rank, layout, channels in itertools.product([1, 2, 3], LAYOUTS, [1, 70]):
        for axis in range(rank):
            x = row.expand(2, channels, *[2] * (rank - 1), -1).movedim(-1, 2 + axis)
            lists = [
                [value if a == axis else neutral for a in range(rank)]
                for value, neutral in zip(window, (1, 1, 0, 1), strict=False)
            ]
            yield layout(x), lists, 2 + axis


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ROWS)
def test_worked_rows(device, name, dtype):
    op, values, window, options, expected = ROWS[name]
    for x, lists, axis in along_each_axis(values, window, device, dtype):
        result = getattr(ops, op)(x, *lists, **options).movedim(axis, -1)
        assert_same(result, torch.tensor(expected, dtype=dtype).expand(*result.shape[:-1], -1))


# input, window, options, incoming gradient, indices, the input's gradient
GRADIENTS = {
    "a tie pays its first cell": ([1, 1, 1, 1], (2, 1), {}, [1, 2, 3], [0, 1, 2], [1, 2, 3, 0]),
    "overlaps add": ([1, 3, 3, 2], (2, 1), {}, [1, 2, 4], [1, 1, 2], [0, 3, 4, 0]),
    "the first NaN owns a window": ([1, NAN, NAN], (3, 3), {}, [5], [1], [0, 5, 0]),
    "all NaN": ([NAN] * 3, (2, 1), {}, [1, 2], [0, 1], [1, 2, 0]),
    "padding gets nothing": ([-INF, -INF], (3, 1, 1), {}, [1, 2], [0, 0], [3, 0]),
    "a NaN gradient stays in its cell": (
        [1, 2, 3, 4],
        (2, 1),
        {},
        [1, NAN, 3],
        [1, 2, 3],
        [0, 1, NAN, 3],
    ),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", GRADIENTS)
def test_worked_gradients(device, name, dtype):
    values, window, options, grad, indices, expected = GRADIENTS[name]
    for x, lists, axis in along_each_axis(values, window, device, dtype):
        output, found = ops.max_pool_with_indices(x.requires_grad_(), *lists, **options)
        output = output.movedim(axis, -1)
        output.backward(output.new_tensor(grad).expand_as(output))
        actual = x.grad.movedim(axis, -1)
        assert_same(actual, actual.new_tensor(expected).expand_as(actual))
        if x.dim() == 3:
            assert found[1, -1].tolist() == indices


def ramp(*nhwc, dtype=torch.float32, device="cpu"):
    """1, 2, 3, ... in TensorFlow's axis order."""
    return torch.arange(1, math.prod(nhwc) + 1, device=device).to(dtype).view(nhwc).movedim(-1, 1)


# op, NHWC shape, kernel, stride, padding, the result in NHWC order
RAMPS = [
    ("max_pool", (1, 3, 3, 3), [2, 2], [2, 2], "valid", [13, 14, 15]),
    ("avg_pool", (1, 3, 3, 3), [2, 2], [2, 2], "valid", [7, 8, 9]),
    ("max_pool", (1, 2, 3, 3), [2, 2], [2, 2], "same", [13, 14, 15, 16, 17, 18]),
    ("avg_pool", (1, 2, 3, 3), [2, 2], [2, 2], "same", [7, 8, 9, 11.5, 12.5, 13.5]),
    ("max_pool", (1, 2, 2, 1), [1, 2], [1, 1], "same", [2, 2, 4, 4]),
    ("avg_pool", (1, 2, 2, 1), [2, 1], [1, 1], "same", [2, 3, 3, 4]),
    ("max_pool", (1, 4, 4, 1), [2, 2], [1, 2], "valid", [6, 8, 10, 12, 14, 16]),
    ("avg_pool", (1, 3, 3, 1), [2, 2], [2, 1], "valid", [3, 4]),
    ("max_pool", (1, 3, 3, 1), [2, 2], [2, 2], [1, 0, 0, 1], [2, 3, 8, 9]),
    *[
        pytest.param(
            op, (0, 3, 3, 1), [2, 2], [2, 2], pad, [], marks=pytest.mark.may_launch_nothing
        )
        for op, pad in [("max_pool", "same"), ("avg_pool", "valid")]
    ],
    ("max_pool", (1, 7, 7, 1), [2, 2], [3, 3], "valid", [9, 12, 30, 33]),
    ("avg_pool", (1, 7, 7, 1), [2, 2], [3, 3], "valid", [5, 8, 26, 29]),
    *[(op, (1, 3, 3, 1), [1, 1], [2, 2], "same", [1, 3, 7, 9]) for op in ("max_pool", "avg_pool")],
    *[(op, (1, 4, 4, 1), [1, 1], [2, 2], "same", [1, 3, 9, 11]) for op in ("max_pool", "avg_pool")],
]


def padded(padding):
    return {"auto_pad" if isinstance(padding, str) else "padding": padding}


@pytest.mark.parametrize(("op", "shape", "kernel", "stride", "padding", "expected"), RAMPS)
def test_ramps(device, op, shape, kernel, stride, padding, expected):
    for dtype, layout in itertools.product(FLOATS, LAYOUTS):
        result = getattr(ops, op)(
            layout(ramp(*shape, dtype=dtype, device=device)), kernel, stride, **padded(padding)
        )
        assert result.movedim(1, -1).flatten().tolist() == expected


def test_explicit_padding_never_beats_negative_inputs(device):
    assert ops.max_pool(
        -ramp(1, 3, 3, 1, device=device), [2, 2], [2, 2], [1, 0, 0, 1]
    ).flatten().tolist() == [-1, -3, -4, -6]


def test_indices_ignore_padding(device):
    _, indices = ops.max_pool_with_indices(ramp(1, 4, 4, 1, device=device), [3, 3], [2, 2], **SAME)
    assert indices.flatten().tolist() == [10, 11, 14, 15]


def test_second_derivative(device):
    x = torch.tensor([[1.0, 3, 2]], device=device, requires_grad=True)
    (first,) = torch.autograd.grad(ops.max_pool(x, [2], [1]).square().sum(), x, create_graph=True)
    assert first.tolist() == [[0, 12, 0]]
    assert torch.autograd.grad(first.square().sum(), x)[0].tolist() == [[0, 96, 0]]


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("padding", ["valid", "same", "explicit"])
def test_finite_differences(device, size, stride, padding):
    options = padded([size - 1, 0, size // 2, size - 1] if padding == "explicit" else padding)
    x = torch.randperm(40, device=device).double().view(1, 2, 4, 5).requires_grad_()
    for op in (ops.max_pool, ops.avg_pool):

        def pool(x, op=op):
            return op(x, [size] * 2, [stride] * 2, **options)

        assert gradcheck(pool, x)
        assert gradgradcheck(lambda x, pool=pool: pool(x) ** 2, x)


def test_depthwise(device):
    pooled = ops.depthwise_max_pool(ramp(1, 1, 1, 10, device=device), 2)
    assert pooled.flatten().tolist() == [2, 4, 6, 8, 10]
    pooled = ops.depthwise_max_pool(ramp(1, 2, 2, 6, device=device), 3)
    assert pooled.movedim(1, -1).flatten().tolist() == list(range(3, 25, 3))


@pytest.mark.parametrize(
    ("channels", "maxima", "gradient"),
    [
        ([1, 7, 3, 2, 9, 4], [7, 9], [0, 1, 0, 0, 1, 0]),
        ([2, 2, 2, 9, NAN, NAN], [2, NAN], [1, 0, 0, 0, 1, 0]),
    ],
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_depthwise_gradient(device, channels, maxima, gradient, layout):
    x = layout(
        torch.tensor(channels, dtype=torch.float32, device=device)
        .view(1, 6, 1, 1)
        .repeat(1, 1, 5, 5)
    ).requires_grad_()
    output = ops.depthwise_max_pool(x, 3)
    output.sum().backward()
    assert_same(output[0, :, 4, 4], maxima)
    assert x.grad[0, :, 4, 4].tolist() == gradient


def test_scattering_to_and_reading_at_indices(device):
    x = torch.tensor([[[1.0, 3, 3, 2]]], device=device)
    _, indices = ops.max_pool_with_indices(x, [2], [1])
    assert ops.max_pool_grad_grad(x.new_tensor([[[10, 20, 30, 40]]]), indices).tolist() == [
        [[20, 20, 30]]
    ]
    assert ops.max_pool_grad(x.new_tensor([[[1, 2, 4]]]), indices, x * NAN).tolist() == [
        [[0, 3, 4, 0]]
    ]
    for layout in LAYOUTS:
        like = layout(x.repeat(2, 3, 1))
        assert (
            ops.max_pool_grad(like[..., :3], indices.expand(2, 3, 3), like).stride()
            == like.stride()
        )


@pytest.mark.parametrize(
    ("size", "channels", "stride", "padding"),
    [(71, 6, 2, 0), (35, 9, 2, 0), (17, 41, 2, 0), (8, 68, 1, 1)],
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_inception_layers_with_many_ties(device, size, channels, stride, padding, layout):
    plain = torch.randint(4, (32, channels, size, size)).float().requires_grad_()
    x = layout(plain.detach().to(device)).requires_grad_()
    window = ([3, 3], [stride] * 2, [padding] * 2)
    ours, stock = (
        ops.max_pool_with_indices(x, *window),
        F.max_pool2d(plain, *window, return_indices=True),
    )
    assert_same(ops.max_pool(x.detach(), *window), stock[0])
    assert_same(ours[1], stock[1])
    derivatives = []
    for output, source in [(ours[0], x), (stock[0], plain)]:
        (first,) = torch.autograd.grad(output.square().sum(), source, create_graph=True)
        derivatives.append((output, first, *torch.autograd.grad(first.square().sum(), source)))
    for actual, expected in zip(*derivatives, strict=True):
        assert_same(actual, expected)


def test_integer_and_mask_pooling(device):
    x = torch.tensor([[1, 2, 3, 4]], device=device)
    assert ops.max_pool(x.to(torch.int8), [2]).tolist() == [[2, 4]]
    assert ops.max_pool(x == 3, [2]).tolist() == [[False, True]]
    assert ops.max_pool(x + 2**62, [2]).tolist() == [[2**62 + 2, 2**62 + 4]]


def test_large_uint8_channels_last(device):
    x = torch.randint(256, (16, 64, 112, 112), dtype=torch.uint8)
    expected = F.max_pool2d(x, 3, 2, 1)
    assert torch.equal(
        ops.max_pool(channels_last(x.to(device)), [3, 3], [2, 2], [1, 1]).cpu(), expected
    )


@pytest.mark.parametrize(
    ("dtype", "channels", "cells"),
    [
        (torch.bfloat16, 8, 320),
        pytest.param(torch.bfloat16, 20, 4096, marks=pytest.mark.too_large_to_interpret),
        pytest.param(torch.float16, 20, 4096, marks=pytest.mark.too_large_to_interpret),
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_half_precision_sums_are_rounded_once(device, dtype, channels, cells, layout):
    ones = layout(torch.ones(1, channels, cells, dtype=dtype, device=device))
    assert (ops.avg_pool(ones, [cells], divisor_override=1) == cells).all()
    peak = layout(torch.zeros_like(ones))
    peak[..., 0] = 1
    for op, options in [(ops.max_pool, {}), (ops.avg_pool, {"divisor_override": 1})]:
        output = op(peak.requires_grad_(), [cells], [1], [cells - 1, 0], **options)
        assert (torch.autograd.grad(output, peak, ones)[0][..., 0] == cells).all()


@given(st.integers(1, 3), st.sampled_from(LAYOUTS), st.booleans(), st.booleans(), st.data())
def test_agrees_with_stock_pytorch(device, rank, layout, ceil_mode, count_include_pad, data):
    def per_axis(low, high):
        return data.draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    kernel, stride, dilation = per_axis(1, 4), per_axis(1, 4), per_axis(1, 2)
    padding = [data.draw(st.integers(0, k // 2)) for k in kernel]
    sizes = per_axis(2, 12)
    assume(all(n >= (k - 1) * d + 1 for n, k, d in zip(sizes, kernel, dilation, strict=True)))
    x = layout(small_integers((2, 18, *sizes), torch.float64, device)).requires_grad_()
    window = (kernel, stride, padding)
    ours, indices = ops.max_pool_with_indices(x, *window, dilation, ceil_mode)
    host = x.cpu()  # on a GPU, PyTorch 2.11's padded channels-last average has a wrong gradient
    stock, stock_indices = getattr(F, f"max_pool{rank}d")(host, *window, dilation, ceil_mode, True)
    assert_same(indices, stock_indices)
    for pair in [
        (ours, stock),
        (
            ops.avg_pool(x, *window, [], ceil_mode, count_include_pad=count_include_pad),
            getattr(F, f"avg_pool{rank}d")(host, *window, ceil_mode, count_include_pad),
        ),
    ]:
        grad = torch.randn_like(pair[1])
        torch.testing.assert_close(
            *[(y.cpu(), torch.autograd.grad(y.cpu(), x, grad)) for y in pair]
        )


def test_the_quantized_average_takes_named_padding_and_wants_a_size_for_each_axis(device):
    codes = torch.tensor([[[2, 4, 9]]], dtype=torch.uint8, device=device)
    pool = partial(torch_ops.quantized_avg_pool, codes, 1, 0, 1, 0)
    assert pool([2], padding="same").tolist() == pool([2], padding="SAME").tolist() == [[[3, 9]]]
    assert torch_ops.quantized_avg_pool(codes[0], 1, 0, 1, 0, 2).tolist() == [[3]]
    for size in (2, np.int64(2)):
        with pytest.raises(ValueError, match=r"a size for each spatial axis.*such as \[2, 2\]"):
            pool(size)
    with pytest.raises(ValueError, match="padding 'same' contradicts auto_pad 'valid'"):
        pool([2], padding="same", auto_pad="valid")
    with pytest.raises(TypeError, match="quantized_avg_pool averages uint8"):
        torch_ops.avg_pool1d(codes, 2)


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32], ids=str)
def test_the_maximum_of_unsigned_integers_beyond_the_signed_range(device, dtype):
    top = torch.iinfo(dtype).max
    x = torch.tensor([[1, top, top // 2 + 1, top // 2]]).to(device, dtype)
    values, indices = torch_ops.max_pool1d(x, 2, return_indices=True)
    assert (values.dtype, values.tolist(), indices.tolist()) == (
        dtype,
        [[top, top // 2 + 1]],
        [[1, 2]],
    )
