"""The kernels that only these functions use, at sizes that take several blocks and threads."""

import numpy as np
import pytest
import torch

from tests.support.helpers import assert_same, ops, threads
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
    ("lists", "segments", "rows"), [(1, 3, 70_000), (3, 900, 2000), (2, 9000, 50)]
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
