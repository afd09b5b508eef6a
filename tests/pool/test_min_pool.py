"""Min pooling shares max pooling's code, so these test what reversing the order could break."""

import math

import pytest
import torch
import torch.nn.functional as F

import torch_ops
from tests.support import reference
from tests.support.helpers import (
    INTEGERS,
    assert_same,
    needs_torchscript,
    ops,
    small_integers,
    to_numpy,
)


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int8, torch.uint16, torch.uint32, torch.int64], ids=str
)
def test_the_ends_of_an_integer_type(device, dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    x = torch.tensor([[high, high, low, 1, high]], dtype=dtype, device=device)
    values, indices = torch_ops.min_pool1d(x, 2, 2, "same", return_indices=True)
    assert (values.tolist(), indices.tolist()) == ([[high, low, high]], [[0, 2, 4]])


def test_erosion_of_a_mask(device):
    mask = torch.tensor([[1, 1, 1, 0, 1, 1]], dtype=torch.bool, device=device)
    assert torch_ops.nn.MinPool1d(3, 1, "same")(mask).int().tolist() == [[1, 1, 0, 0, 0, 1]]


def test_nan_wins_and_so_does_the_first_zero(device):
    x = torch.tensor([[-math.inf, math.nan, 0.0, -0.0, -0.0, 0.0, math.inf]], device=device)
    assert_same(ops.min_pool(x, [2], ceil_mode=True), [[math.nan, 0.0, -0.0, math.inf]])


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_a_quantized_tensor():
    x = torch.quantize_per_tensor(torch.tensor([[-1.0, 2, 3, 1]]), 0.5, 7, torch.quint8)
    assert torch_ops.min_pool1d(x, 2).dequantize().tolist() == [[-1, 1]]


def ends_of(dtype):
    """Every pair of the two lowest and two highest values, which a float could not tell apart."""
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    values = [high, high - 1, low + 1, low]
    pairs = [value for first in values for second in values for value in (first, second)]
    return torch.tensor([[[*pairs, high]]], dtype=dtype)


@pytest.mark.parametrize("dtype", [*INTEGERS, torch.uint16, torch.uint32], ids=str)
def test_the_decomposition_at_the_ends_of_an_integer_type(dtype):
    lowered, x = torch_ops.decompositions()[ops.min_pool_with_indices.default], ends_of(dtype)
    for window in [([2],), ([3], [1], [1]), ([2], [1], [0, 2], [2]), ([33],)]:
        values, indices = lowered(x, *window)
        expected = reference.min_pool_with_indices(to_numpy(x), *window)
        assert (values.dtype, values.tolist()) == (dtype, expected[0].tolist())
        assert_same(indices, expected[1])


def test_in_the_decomposition_nan_wins_and_padding_does_not():
    x = torch.tensor([[math.inf, -math.inf, math.nan, 0.0, -0.0, math.nan, math.nan]])
    values, indices = torch_ops.decompositions()[ops.min_pool_with_indices.default](
        x, [2], [2], [1]
    )
    assert_same(values, [[math.inf, math.nan, 0.0, math.nan]])
    assert indices.tolist() == [[0, 2, 3, 5]]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"stride": 2, "padding": 1, "ceil_mode": True}, {"stride": 1, "dilation": 2}],
    ids=str,
)
def test_functions_and_modules_mirror_stock_max_pools(device, rank, options):
    function = getattr(torch_ops, f"min_pool{rank}d")
    module = getattr(torch_ops.nn, f"MinPool{rank}d")
    batch = small_integers((2, 3, 6, 7, 8)[: rank + 2], torch.float32, device).requires_grad_()
    for x in (batch, batch[0]):
        opposite, indices = getattr(F, f"max_pool{rank}d")(-x, 3, **options, return_indices=True)
        for results in (
            function(x, [3] * rank, **options, return_indices=True),
            module(3, **options, return_indices=True)(x),
        ):
            assert_same(results[0], -opposite)
            assert_same(results[1], indices)
        expected = torch.autograd.grad(-opposite.sum(), x)[0] + 0.0  # negation left zeros negative
        for values in (function(x, 3, **options), module(3, **options)(x)):
            assert_same(values, -opposite)
            assert_same(torch.autograd.grad(values.sum(), x)[0], expected)


@needs_torchscript
def test_a_scripted_or_traced_call_is_no_max_pool():
    def whole(x):
        return torch_ops.min_pool1d(x, x.shape[1:])

    x = torch.tensor([[3.0, 1, 2, 4]])
    assert torch.jit.trace(whole, x[:, :3])(x).tolist() == [[1]]
    assert torch.jit.script(torch_ops.nn.MinPool1d(2))(x).tolist() == [[1, 2]]
    results = torch.jit.script(torch_ops.nn.MinPool1d(2, return_indices=True))(x)
    assert [result.tolist() for result in results] == [[[1, 2]], [[1, 2]]]


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x: torch_ops.min_pool2d(x, (2, 2, 2)), "min_pool2d"),
        (lambda x: torch_ops.min_pool2d(x, 5), "min_pool"),
        (lambda x: torch_ops.min_pool2d(x.cfloat(), 2), "min_pool"),
        (lambda x: torch_ops.min_pool2d(x.requires_grad_(), 0), "min_pool"),
        (lambda x: torch_ops.nn.MinPool2d(2, padding="full")(x), "min_pool2d|MinPool2d"),
    ],
)
def test_errors_name_the_min_pool(call, name):
    with pytest.raises((RuntimeError, ValueError, TypeError), match=name) as caught:
        call(torch.zeros(1, 1, 4, 4))
    assert "max_pool" not in str(caught.value)
