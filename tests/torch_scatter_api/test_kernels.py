"""The kernels that only these functions use, at sizes that take several blocks and threads."""

import math

import numpy as np
import pytest
import torch

from tests.support.helpers import assert_same, operators_run_by, ops, small_integers, threads
from tests.support.strategies import probe
from torch_ops import torch_scatter

SHAPES = [
    ((1100,), (1100,), 0),
    ((2, 600, 3), (2, 600), 1),
    ((3, 40, 270), (40,), 1),
    ((90, 7), (90, 7), 0),
]


def product_in_order(src, index, dim, size):
    """NumPy's unbuffered product takes the elements one by one."""
    where = list(np.indices(src.shape))
    where[dim] = torch_scatter.utils.broadcast(index, src, dim).numpy()
    result = np.ones((*src.shape[:dim], size, *src.shape[dim + 1 :]), src.numpy().dtype)
    with np.errstate(over="ignore"):
        np.multiply.at(result, tuple(where), src.numpy())
    return result


@pytest.mark.parametrize(("shape", "index_shape", "dim"), SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64], ids=str)
def test_a_product_is_taken_in_order_on_every_device(device, shape, index_shape, dim, dtype):
    src = (
        torch.rand(shape, dtype=dtype) + 0.5
        if dtype.is_floating_point
        else torch.randint(99, shape) * 2 + 1
    )
    index = torch.randint(12, index_shape)
    for count in (1, 3):
        with threads(count):
            result = torch_scatter.scatter_mul(src.to(device), index.to(device), dim, dim_size=13)
        assert_same(result, product_in_order(src, index, dim, 13))


@pytest.mark.parametrize(("shape", "index_shape", "dim"), SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_two_derivatives_of_a_long_product(device, shape, index_shape, dim, dtype):
    """Without zeros, the product is the exponential of a sum. Powers of two keep it exact."""
    exponents, index = torch.randint(-1, 2, shape).double(), torch.randint(12, index_shape)
    each = torch_scatter.utils.broadcast(index, exponents, dim)

    def derivatives(x, product):
        x = x.requires_grad_()
        (first,) = torch.autograd.grad(product(x).sum(), x, create_graph=True)
        return first.detach().cpu().double(), torch.autograd.grad(first.sum(), x)[0].cpu().double()

    zeros = torch.zeros(*shape[:dim], 12, *shape[dim + 1 :], dtype=torch.float64)
    torch.testing.assert_close(
        derivatives(
            exponents.exp2().to(device, dtype),
            lambda x: torch_scatter.scatter_mul(x, index.to(device), dim, None, 12),
        ),
        derivatives(exponents.exp2(), lambda x: zeros.scatter_add(dim, each, x.log()).exp()),
        rtol=1e-5,
        atol=0,
    )


def test_a_product_that_underflows_has_a_gradient(device):
    src = torch.tensor([1e-30, 1e-30, 0, 5], device=device, requires_grad=True)
    result = torch_scatter.scatter_mul(src, torch.tensor([0, 0, 1, 1], device=device))
    assert result.tolist() == [0, 0]
    assert_same(torch.autograd.grad(result.sum(), src)[0], torch.tensor([1e-30, 1e-30, 5, 0]))


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        ([0] + [2] * 199, [math.inf] + [0] * 199),
        ([1, 0] + [2] * 199, [0, math.inf] + [0] * 199),
        ([2**-100, 3, 2**100, 2**100], [math.inf, 2**100, 3, 3]),
        ([2**-100, 3, 2**100, 2**100, 0], [0, 0, 0, 0, 3 * 2**100]),
    ],
)
def test_an_overflow_of_some_factors_does_not_spoil_the_gradient(device, factors, expected):
    src = torch.tensor([float(factor) for factor in factors], device=device, requires_grad=True)
    result = torch_scatter.scatter_mul(src, torch.zeros_like(src, dtype=torch.int64))
    assert torch.autograd.grad(result.sum(), src)[0].tolist() == expected


@pytest.mark.parametrize("width", [1, 3])
def test_an_ungrouped_mean_has_totals_wider_than_float32(width):
    src = torch.full((2, width), torch.finfo(torch.float32).min)
    with probe() as ran:
        means = torch_scatter.scatter_mean(src, torch.tensor([0, 0]), 0)
    assert ran == {"unsorted"}
    assert_same(means, src[:1])


@pytest.mark.parametrize(
    ("rows", "width", "is_grouped"), [(2**16, 1, True), (2**16, 3, True), (2**20, 1, False)]
)
def test_a_mean_keeps_no_totals_for_a_large_table_of_empty_bins(rows, width, is_grouped):
    bins = 2**20 + 1
    src, index = small_integers((rows, width), torch.float32), torch.randint(bins, (rows,))
    sums = np.zeros((bins, width))
    np.add.at(sums, index.numpy(), src.numpy())
    with probe() as ran:
        means = torch_scatter.scatter_mean(src, index, 0, dim_size=bins)
    assert ran == {"sparse" if is_grouped else "unsorted"}
    assert_same(
        means, torch.tensor(sums / np.bincount(index, minlength=bins).clip(1)[:, None]).float()
    )


@pytest.mark.parametrize(("dtype", "limit"), [(torch.int32, 2**31), (torch.int64, 2**57)], ids=str)
@pytest.mark.parametrize("width", [1, 3, 21])
@pytest.mark.parametrize("has_out", [False, True])
def test_means_of_large_integers_are_exact(dtype, limit, width, has_out):
    src, start = (torch.randint(-limit, limit, (n, width), dtype=dtype) for n in (300, 40))
    src[::2] >>= 20
    index = torch.randint(39, (300,))
    counts = np.bincount(index, minlength=40).clip(1)[:, None]
    sums = start.numpy().astype(np.int64) * has_out
    np.add.at(sums, index.numpy(), src.numpy())
    for mean, expected in [
        (lambda out: torch_scatter.scatter_mean(src, index, 0, out, 40), sums // counts),
        (
            lambda out: torch_scatter.segment_mean_coo(src, index, out, 40),
            np.sign(sums) * (abs(sums) // counts),
        ),
    ]:
        assert_same(mean(start.clone() if has_out else None), torch.tensor(expected).to(dtype))
        assert "aten::div" not in operators_run_by(lambda: mean(start.clone() if has_out else None))  # noqa: B023


def extremes_in_order(src, index, out, sign):
    """The first NaN wins, or else the first of the extremes. `out` may hold None."""
    values, args = list(out), [len(src)] * len(out)
    for row, (value, bin_) in enumerate(zip(src, index, strict=True)):
        held = values[bin_]
        if held is None or (held == held and not sign * value <= sign * held):
            values[bin_], args[bin_] = value, row
    return [0 if value is None else value for value in values], args


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int32], ids=str
)
@pytest.mark.parametrize(("rows", "bins"), [(300, 211), (40_000, 50), (40_000, 3000)])
@pytest.mark.parametrize("has_out", [False, True])
def test_packed_extremes_keep_ties_and_special_values(dtype, rows, bins, has_out):
    info = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    odd = [-0.0, math.inf, -math.inf, math.nan, -math.nan] if dtype.is_floating_point else []
    choices = torch.tensor([-1, 0, 1, info.min, info.max, *odd], dtype=dtype)
    chances = torch.tensor([1.0, 1, bins / rows] + [bins / rows / 4] * (len(choices) - 3))
    chances[5:6] = 1
    src, start = (choices[chances.multinomial(n, replacement=True)] for n in (rows, bins))
    shuffled = torch.randint(bins - 1, (rows,))
    for function, sign, index, count in [
        (torch_scatter.scatter_max, 1, shuffled, 1),
        (torch_scatter.scatter_min, -1, shuffled, 3),
        (torch_scatter.scatter_max, 1, shuffled.sort().values, 3),
    ]:
        held = start.tolist() if has_out else [None] * bins
        expected = extremes_in_order(src.tolist(), index.tolist(), held, sign)
        with threads(count), probe() as ran:
            values, args = function(src, index, 0, start.clone() if has_out else None, bins)
        assert ran == {"packed"}
        assert_same(values, torch.tensor(expected[0], dtype=dtype))
        assert args.tolist() == expected[1]


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (1, 3), (1, 4), (2, 1), (3, 1), (9, 1)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32], ids=str)
def test_sums_by_an_index_with_long_runs(shape, dtype):
    src = small_integers((shape[0], 5000, shape[1]), dtype)
    index = torch.randint(40, (5000,)).sort().values
    index[100::97] = 3  # each of which interrupts a run
    with probe() as ran:
        sums = torch_scatter.scatter_sum(src, index, 1, dim_size=40)
    assert ran == {"unsorted"}
    assert_same(sums, torch.zeros_like(sums).index_add(1, index, src))


@pytest.mark.parametrize("bins", [2, 30_000])
def test_a_long_chain_into_out_does_not_drift(bins):
    """In float32 each of the ones would be lost."""
    out = torch.full((bins, 8), 2.0**24)
    index = torch.ones(1000, 8, dtype=torch.int64)
    with probe() as ran:
        torch_scatter.scatter_sum(torch.ones(1000, 8), index, 0, out)
    assert ran == {"unsorted"}
    assert out[:2].tolist() == [[2**24] * 8, [2**24 + 1000] * 8]


@pytest.mark.parametrize(
    ("lists", "segments", "rows"),
    [(1, 3, 70_000), (3, 900, 2000), (2, 9000, 50), (2, 9000, 4096), (700, 3, 5)],
)
def test_each_row_gets_its_segment(device, lists, segments, rows):
    indptr = torch.randint(rows + 1, (lists, segments + 1)).sort().values
    expected = [np.searchsorted(one, np.arange(rows), side="right") - 1 for one in indptr.numpy()]
    for count in (1, 3):
        with threads(count):
            assert_same(
                ops._checked_segments(indptr.to(device), rows, "test", False), np.array(expected)
            )


@pytest.mark.parametrize(
    "function",
    ["scatter_sum", "scatter_mean", "scatter_std", "scatter_logsumexp", "scatter_softmax"],
)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_results_do_not_depend_on_the_threads(function, is_sorted):
    for shape, dim, bins in [((90_000,), 0, 70_000), ((90_000, 3), 0, 50), ((8, 30_000), 1, 900)]:
        src, index = torch.randn(shape), torch.randint(bins, (shape[dim],))
        index = index.sort().values if is_sorted else index
        found = []
        for count in (1, 2, 5):
            with threads(count):
                found.append(getattr(torch_scatter, function)(src, index, dim))
        for other in found[1:]:
            assert_same(other, found[0])
