"""Ties, bags and sparse gradients under acceleration, which follow stock's own rules."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tests.accelerate.indexing import compare_indexing, forced
from tests.accelerate.indexing_calls import (
    INDEX,
    OFFSETS,
    SIZE,
    X,
)
from tests.support.helpers import assert_same, small_integers
from torch_ops._explain.trial import trial

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
aten = torch.ops.aten


@pytest.mark.parametrize("by_slices", [False, True])
@pytest.mark.parametrize(
    ("includes_self", "of_destination"), [(False, [0, 0, 12]), (True, [4, 12, 12])]
)
def test_tied_maxima_share_with_the_destination(device, by_slices, includes_self, of_destination):
    """In bin 0 two zeros tie with the destination's. In bin 1 it is larger than its update."""
    destination = torch.tensor([[0.0], [5], [7]], device=device, requires_grad=True)
    source = torch.tensor([[0.0], [-1], [0], [3]], device=device, requires_grad=True)
    index = torch.tensor([0, 0, 0, 1], device=device)
    reduce = destination.index_reduce if by_slices else destination.scatter_reduce
    with forced(device) as calls:
        result = reduce(
            0, index if by_slices else index[:, None], source, "amax", include_self=includes_self
        )
        result.backward(torch.full_like(result, 12))
    assert [call.reason for call in calls] == ["", ""]
    assert result.flatten().tolist() == [0, 5 if includes_self else 3, 7]
    assert destination.grad.flatten().tolist() == of_destination
    assert source.grad.flatten().tolist() == [4, 0, 4, 0 if includes_self else 12]


def test_an_infinite_gradient_spoils_the_losers_as_in_stock():
    source = torch.tensor([[1.0], [2], [3]], requires_grad=True)
    with trial("forced") as calls:
        result = torch.zeros(2, 1).index_reduce(0, torch.tensor([0, 0, 1]), source, "amax")
        result.backward(torch.tensor([[math.inf], [1]]))
    assert [call.reason for call in calls] == ["", "its arguments"]
    assert_same(source.grad.flatten(), [math.nan, math.inf, 1])


def test_in_a_bag_the_first_maximum_wins_and_a_nan_only_if_it_is_first(device):
    table = torch.tensor([[1.0], [math.nan], [4], [4], [9]], device=device, requires_grad=True)
    indices = torch.tensor([[0, 1, 3, 2], [1, 2, 0, 0], [4, 1, 0, 4], [4, 4, 4, 4]], device=device)
    with forced(device) as calls:
        result = F.embedding_bag(indices, table, mode="max", padding_idx=4)
        result.sum().backward()
    assert calls[0].reason == ""
    assert_same(result.flatten(), [4, math.nan, math.nan, 0])
    assert table.grad.flatten().tolist() == [0, 2, 0, 1, 0]


@pytest.mark.parametrize("op", [aten._embedding_bag, aten._embedding_bag_forward_only])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("mode", [0, 1, 2])
@pytest.mark.parametrize("has_end", [False, True])
@pytest.mark.parametrize("padding", [-1, 1])
def test_the_other_results_of_bags(op, dtype, mode, has_end, padding):
    indices = torch.tensor([0, 1, 2, 1, 4], dtype=torch.int32)
    offsets = indices.new_tensor([0, 3, 3, 4] + [5] * has_end)
    arguments = (
        small_integers((5, 3), dtype),
        indices,
        offsets,
        False,
        mode,
        False,
        None,
        has_end,
        padding,
    )
    assert compare_indexing(op, *arguments)["embedding_bag"] == ""


@pytest.mark.parametrize(
    "call",
    [
        partial(F.embedding, INDEX),
        partial(F.embedding_bag, INDEX, offsets=OFFSETS[:-1], padding_idx=3),
    ],
)
def test_sparse_gradients_have_stocks_entries(call):
    def entries():
        table = X[:SIZE].clone().requires_grad_()
        (sparse,) = torch.autograd.grad(call(table, sparse=True).square().sum(), table)
        return sparse._indices(), sparse._values()

    expected = entries()
    with trial("usual") as calls:
        assert_close(entries(), expected)
    assert calls[0].reason == ""
