"""A float32 sum of any length stays within 1e-5 of the sum of its terms' magnitudes."""

import math

import pytest
import torch

from tests.support.helpers import LAYOUTS, ops

# Added to 1 in float32, this is lost whole: the worst that an addition can do.
LOST = 0.99 * 2**-24


def tenths(shape, device):
    return torch.full(shape, 0.1, device=device)


def one_then_crumbs(shape, device):
    """Each plane starts with a 1."""
    x = torch.full(shape, LOST, device=device)
    x.flatten(2)[:, :, 0] = 1
    return x


def large(*values):
    return pytest.param(*values, marks=pytest.mark.too_large_to_interpret)


each_filling = pytest.mark.parametrize("fill", [tenths, one_then_crumbs])


def assert_accurate(actual, exact):
    """The terms are positive, so the exact sum is that of their magnitudes."""
    assert (actual.dtype, actual.shape) == (torch.float32, exact.shape)
    assert ((actual.cpu().double() - exact).abs() <= 1e-5 * exact).all()


def check_average(name, window, shape, layout, fill, device):
    """The values and the gradient, against stock's of one plane in float64."""
    x = layout(fill(shape, device)).requires_grad_()
    plane = x.detach()[:, :1].cpu().double().requires_grad_()
    actual = getattr(ops, name)(x, *window)
    exact = getattr(torch.nn.functional, f"{name}{x.dim() - 2}d")(plane, *window)
    assert_accurate(actual, exact.expand(actual.shape))

    grad = fill(actual.shape, device)
    (spread,) = torch.autograd.grad(exact, plane, grad[:, :1].cpu().double())
    assert_accurate(torch.autograd.grad(actual, x, layout(grad))[0], spread.expand(x.shape))


# Sizes, kernel, stride and padding.
LONG_WINDOWS = [
    large(((512, 512), [256, 256], [256, 256], [0, 0])),
    large(((300, 300), [300, 300], [1, 1], [0, 0])),
    ((130, 130), [130, 130], [1, 1], [0, 0]),
    ((28, 28), [14, 14], [14, 14], [0, 0]),
    ((40, 40), [31, 31], [1, 1], [15, 15]),
    large(((900, 40), [800, 2], [50, 2], [0, 0])),
    large(((200, 200), [190, 190], [5, 5], [3, 3])),
    large(((200_000,), [200_000], [1], [0])),
    ((450,), [300], [1], [0]),
    large(((3000,), [2000], [1], [0])),
    large(((2**16 + 3,), [2**16], [1], [0])),
    large(((12, 12, 12), [9, 9, 9], [1, 1, 1], [4, 4, 4])),
]


@each_filling
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("channels", [1, 3, 17])
@pytest.mark.parametrize("window", LONG_WINDOWS, ids=str)
def test_averages_and_their_gradients(device, window, channels, layout, fill):
    sizes, *window = window
    check_average("avg_pool", window, (1, channels, *sizes), layout, fill, device)


@each_filling
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("channels", [1, 17])
@pytest.mark.parametrize(
    ("sizes", "output_size"),
    [
        ((2001,), [2]),
        ((2,), [2001]),
        ((131, 129), [2, 2]),
        ((3, 2), [100, 101]),
        large((200_001,), [2]),
        large((81, 83, 85), [2, 2, 2]),
        large((2, 2, 2), [81, 83, 85]),
    ],
    ids=str,
)
def test_adaptive_averages_and_their_gradients(device, sizes, output_size, channels, layout, fill):
    check_average("adaptive_avg_pool", [output_size], (1, channels, *sizes), layout, fill, device)


@each_filling
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_gradient_of_a_cell_that_adaptive_windows_repeat(device, layout, fill):
    x = layout(torch.zeros(1, 17, 1, 1, device=device)).requires_grad_()
    grad = fill((1, 17, 50, 60), device)
    (total,) = torch.autograd.grad(ops.adaptive_max_pool(x, [50, 60]), x, layout(grad))
    assert_accurate(total, grad.cpu().double().sum((2, 3), keepdim=True))


@pytest.mark.too_large_to_interpret
def test_the_average_of_a_plane_of_many_pieces(device):
    x = one_then_crumbs((1, 1, 2**24), device)
    x[..., 1:] /= 2**14
    assert_accurate(ops.avg_pool(x, [2**24]), x.cpu().double().mean(2, keepdim=True))


@each_filling
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("channels", [1, 17])
@pytest.mark.parametrize(
    "kernel", [[13, 13], [16, 16], [250], [300], large([60, 60]), large([5000])], ids=str
)
def test_the_gradient_of_a_maximum_that_every_window_picks(device, kernel, channels, layout, fill):
    x = torch.zeros(1, channels, *[2 * size - 1 for size in kernel], device=device)
    middle = (..., *[size - 1 for size in kernel])
    x[middle] = 1
    x = layout(x).requires_grad_()
    output = ops.max_pool(x, kernel, [1] * len(kernel))
    grad = fill(output.shape, device)
    exact = torch.zeros(x.shape, dtype=torch.float64)
    exact[middle] = grad.cpu().double().flatten(2).sum(2)
    assert_accurate(torch.autograd.grad(output, x, layout(grad))[0], exact)


@pytest.mark.parametrize("first", [0.1, 1.0])
@pytest.mark.parametrize(
    ("shape", "axis", "count"),
    [
        ((64, 2), 1, 2**16),
        ((2,), 0, 2**22),
        ((5,), 0, 250),
        ((100_000,), 0, 2**17),
        ((3000, 3), 0, 2**18),
        ((300, 64), 0, 2**15),
        ((2, 5000), 0, 1000),
    ],
    ids=str,
)
def test_the_gradient_of_a_row_that_is_gathered_often(device, shape, axis, count, first):
    params = torch.zeros(shape, device=device, requires_grad=True)
    output = ops.gather(params, torch.ones(count, dtype=torch.int64, device=device), axis)
    grad = torch.full_like(output, 0.1 if first == 0.1 else LOST)
    grad.select(axis, 0).fill_(first)
    exact = torch.zeros(shape, dtype=torch.float64)
    exact.select(axis, 1).copy_(grad.cpu().double().sum(axis))
    assert_accurate(torch.autograd.grad(output, params, grad)[0], exact)


@pytest.mark.too_large_to_interpret
def test_a_million_tenths_for_each_of_many_tables(device):
    params = torch.zeros(64, 2, device=device, requires_grad=True)
    output = ops.gather(params, torch.zeros(2**20, dtype=torch.int64, device=device), 1)
    (gradient,) = torch.autograd.grad(output, params, torch.full_like(output, 0.1))
    assert_accurate(gradient, torch.tensor([104857.6, 0], dtype=torch.float64).expand(64, 2))


@pytest.mark.parametrize("special", [math.inf, math.nan])
def test_a_special_value_survives_a_long_sum(device, special):
    x = tenths((1, 17, 3000), device)
    x[..., 5] = special
    for layout in LAYOUTS:
        for kernel in (2000, 3000):
            first = ops.avg_pool(layout(x), [kernel], [10])[..., 0]
            torch.testing.assert_close(first, torch.full_like(first, special), equal_nan=True)
