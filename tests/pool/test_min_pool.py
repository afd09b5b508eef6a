"""Min pooling shares max pooling's kernels, so these test only what reversing the order could break."""

import math

import pytest
import torch

import torch_ops
from tests.pool.checks import check_max_pool, with_special_values
from tests.pool.test_strategies import CASES, FORWARD, SHAPE
from tests.support.helpers import FLOATS, assert_same, ops, small_integers
from tests.support.strategies import forcing, skip_unless_among


def mirrored(x):
    """Whole windows of the highest value, where with_special_values() has the lowest."""
    return -x if x.is_floating_point() else ~x


@pytest.mark.parametrize(
    ("strategy", "builds", "layout", "window"),
    [case[:4] for case in CASES if FORWARD in case[4] and "kernel_size" in case[3]],
)
def test_every_strategy(device, strategy, builds, layout, window):
    skip_unless_among(builds, device)
    with forcing(strategy):
        for seed, dtype in enumerate([*FLOATS, torch.uint8, torch.int8, torch.int64]):
            x = with_special_values(small_integers((1, *SHAPE[1:]), dtype, device), seed)
            check_max_pool(layout(mirrored(x)), window, "min_pool")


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
