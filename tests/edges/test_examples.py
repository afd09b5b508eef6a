"""Worked examples of the operators on edges."""

import math
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import torch_ops
from tests.edges.checks import REDUCTIONS, messages_of
from tests.support.helpers import assert_same, ops, small_integers

INF, NAN = math.inf, math.nan


def test_weights_align_from_the_left(tensor):
    """With as many edges as components, broadcasting would weigh the components."""
    x, ends = tensor([[1.0, 10], [2, 20]]), (tensor([0, 1]), tensor([0, 0]), 1)
    assert torch_ops.gather_scatter(x, *ends, weights=tensor([1.0, 3])).tolist() == [[7, 70]]
    mean = torch_ops.gather_scatter(x, *ends, weights=tensor([1.0, 3]), reduce="MEAN")
    assert mean.tolist() == [[3.5, 35]]
    assert torch_ops.gather_scatter(
        x.T, *ends[:2], np.int64(1), -1, weights=tensor([1, 3])
    ).tolist() == [[7], [70]]


def test_a_skipped_edge_takes_no_part(tensor):
    x, weights = tensor([INF, 2.0]).requires_grad_(), tensor([NAN, 3.0, NAN]).requires_grad_()
    for reduce in REDUCTIONS:
        result = torch_ops.gather_scatter(
            x,
            tensor([0, 1, 7]),
            tensor([-1, 0, 0]),
            1,
            weights=weights,
            reduce=reduce,
            out_of_range="zero",
        )
        gradients = torch.autograd.grad(result, (x, weights), tensor([1.0]))
        assert [result.tolist(), *(g.tolist() for g in gradients)] == [[6], [0, 3], [0, 2, 0]], (
            reduce
        )
    dots = torch_ops.gather_dot(
        x[:, None], tensor([0, 1, 7]), x[:, None], tensor([-1, 1, 0]), out_of_range="zero"
    )
    assert dots.tolist() == [0, 4, 0]


def test_maxima_compare_rounded_products(tensor):
    """In bfloat16, 17 * 17 = 289 rounds to 18 * 16 = 288, so the first wins."""
    x, weights = tensor([18.0, 17]).bfloat16(), tensor([16.0, 17])
    call = partial(
        torch_ops.gather_scatter,
        x,
        tensor([0, 1]),
        tensor([0, 0]),
        2,
        reduce="max",
        return_indices=True,
    )
    assert [part.tolist() for part in call(weights=weights.bfloat16())] == [[288, 0], [0, -1]]
    values, winners = call(weights=weights)
    assert (values.dtype, values.tolist(), winners.tolist()) == (torch.float32, [289, 0], [1, -1])


def test_the_first_nan_wins_and_losers_get_no_gradient(tensor):
    x, weights = (
        tensor([1.0, NAN, -INF]).requires_grad_(),
        tensor([1.0, 1, 1, 1, 2]).requires_grad_(),
    )
    values, winners = torch_ops.gather_scatter(
        x,
        tensor([0, 1, 1, 2, 0]),
        tensor([0, 0, 0, 1, 1]),
        2,
        weights=weights,
        reduce="max",
        return_indices=True,
    )
    assert_same(values, [NAN, 2])
    assert winners.tolist() == [1, 4]
    assert_same(torch.autograd.grad(values.sum(), weights)[0], [0, NAN, 0, 0, 1])


def test_winners_of_integers_are_exact(tensor):
    x = tensor([2**62, 2**62 + 1, -5])
    for values, winners in [
        torch_ops.scatter(
            x[:, None].expand(3, 20), tensor([0, 0, 2]), 3, reduce="max", return_indices=True
        ),
        torch_ops.gather_reduce(
            x[:, None],
            tensor([0, 1, 2]),
            offsets=tensor([0, 2, 2, 3]),
            reduce="max",
            return_indices=True,
        ),
    ]:
        assert (values[:, 0].tolist(), winners[:, 0].tolist()) == ([2**62 + 1, 0, -5], [1, -1, 2])


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64], ids=str)
def test_maxima_compare_integer_products_that_have_wrapped(tensor, dtype):
    x, weights = tensor([torch.iinfo(dtype).max, 1], dtype=dtype), tensor([2, 1], dtype=dtype)
    call = partial(torch_ops.gather_reduce, x, tensor([0, 1]), weights=weights, return_indices=True)
    assert [[part.item() for part in call(reduce=reduce)] for reduce in ("max", "min")] == [
        [1, 1],
        [-2, 0],
    ]


def test_nothing_is_conjugated(tensor):
    a, one = tensor([[1 + 2j, 3j]]), tensor([0])
    assert torch_ops.gather_dot(a, one, a, one).tolist() == [-12 + 4j]
    assert torch_ops.gather_scatter(a.real, one, one, 1, weights=tensor([2j])).tolist() == [[2j, 0]]


@pytest.mark.parametrize("reduce", ["max", "min"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_ties_can_be_shared_as_stock_shares_them(device, reduce, is_weighted):
    x = small_integers((6, 2, 3), torch.float64, device, limit=2).relu()
    x[5, 0, 0] = NAN
    sources, targets = torch.randint(6, (2, 25), device=device)
    weights = small_integers((25, 2), torch.float64, device, seed=1, limit=1).requires_grad_()
    learned = (x.requires_grad_(), weights)[: 1 + is_weighted]
    own = weights if is_weighted else None
    messages = messages_of(x, sources, own)
    places = targets.view(-1, 1, 1).expand_as(messages)
    stock = x.new_zeros(7, 2, 3).scatter_reduce(
        0, places, messages, f"a{reduce}", include_self=False
    )
    ours = ops._gather_scatter_sharing_ties(x, sources, targets, 7, weights=own, reduce=reduce)
    grad = small_integers(ours.shape, torch.float64, device, seed=2)
    assert_close(
        *[(y, torch.autograd.grad(y, learned, grad)) for y in (ours, stock)], equal_nan=True
    )


def test_weighted_bags_are_those_of_embedding_bag(tensor):
    table, weights = torch.randn(9, 5).requires_grad_(), torch.randn(7).requires_grad_()
    indices, offsets = [3, 3, 0, 8, 2, 3, 1], [0, 2, 2, 7]
    stock = F.embedding_bag(
        torch.tensor(indices),
        table,
        torch.tensor(offsets),
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )
    device = tensor(0).device
    ours = torch_ops.gather_reduce(
        table.to(device), tensor(indices), offsets=tensor(offsets), weights=weights.to(device)
    ).cpu()
    assert_close(
        *[(y, torch.autograd.grad(y.square().sum(), (table, weights))) for y in (ours, stock)]
    )


@pytest.mark.may_launch_nothing
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_no_edges_and_no_nodes(device, reduce):
    none, nowhere = (
        torch.zeros(0, dtype=torch.long, device=device),
        torch.zeros(2, dtype=torch.long, device=device),
    )
    for nodes, ends, size in [(3, none, 2), (0, nowhere, 2), (3, nowhere, 0)]:
        x, weights = (
            torch.ones(shape, device=device, requires_grad=True)
            for shape in [(nodes, 2), ends.shape]
        )
        result = torch_ops.gather_scatter(
            x, ends, ends, size, weights=weights, reduce=reduce, out_of_range="zero"
        )
        assert_same(result, np.full((size, 2), -INF if reduce == "logsumexp" else 0.0))
        assert not any(
            g.any() for g in torch.autograd.grad(result, (x, weights), torch.ones_like(result))
        )
    assert [part.tolist() for part in torch_ops.group(none, 2)] == [[], [0, 0, 0]]


def test_indices_may_change_before_the_backward_pass(tensor):
    for learned in range(2):
        tensors = [tensor([[1.0], [2]]), tensor([[3.0], [4]])]
        tensors[learned].requires_grad_()
        ends, offsets = tensor([1, 0]), tensor([0, 2])
        results = [
            torch_ops.gather_scatter(tensors[0], ends, ends, 2, weights=tensors[1]).sum(),
            torch_ops.gather_reduce(tensors[0], ends, offsets=offsets, weights=tensors[1]).sum(),
            torch_ops.gather_dot(tensors[0], ends, tensors[1], ends.flip(0)).sum(),
        ]
        ends.zero_()
        offsets.zero_()
        for result in results:
            assert (
                torch.autograd.grad(result, tensors[learned])[0].tolist()
                == [[[4], [3]], [[2], [1]]][learned]
            )
