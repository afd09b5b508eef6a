"""Worked examples of the operators on edges, their special values, and their errors."""

import math
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.multiprocessing.reductions import StorageWeakRef
from torch.testing import assert_close

import torch_ops
from tests.edges.checks import REDUCTIONS, messages_of
from tests.support.helpers import assert_same, ops, small_integers

INF, NAN = math.inf, math.nan


@pytest.fixture
def tensor(device):
    return partial(torch.tensor, device=device)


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


def test_masked_edges_have_no_second_derivative_in_logsumexp(tensor):
    x, weights = tensor([1.0, 2, -INF]).requires_grad_(), tensor([NAN, 3, -INF, 1]).requires_grad_()
    result = torch_ops.gather_reduce(
        x, tensor([-1, 1, 0, 2]), weights=weights, reduce="logsumexp", out_of_range="zero"
    )
    first = torch.autograd.grad(result, (x, weights), create_graph=True)
    second = torch.autograd.grad(first[0].sum() + first[1].sum(), (x, weights))
    assert [part.tolist() for part in (*first, *second)] == [
        [0, 3, 0],
        [0, 2, 0, 0],
        [0, 1, 0],
        [0, 1, 0, 0],
    ]


def logsumexps(values, indices, size):
    edges = torch.arange(len(values), device=values.device)
    return [
        torch_ops.scatter(values, indices, size, reduce="logsumexp"),
        torch_ops.scatter_nd(values, indices[:, None], [size], reduce="logsumexp"),
        torch_ops.gather_scatter(values, edges, indices, size, reduce="logsumexp"),
        torch_ops.gather_scatter(
            values / 2, edges, indices, size, weights=torch.full_like(values, 2), reduce="logsumexp"
        ),
    ]


def test_logsumexp_of_special_values(tensor):
    values = tensor([900, 901, -INF, -INF, 3, -INF, INF, 5, NAN, 1]).requires_grad_()
    for result in logsumexps(values, tensor([0, 0, 1, 1, 2, 2, 4, 4, 5, 5]), 6):
        assert_close(result, tensor([901.31326, -INF, 3, -INF, INF, NAN]), equal_nan=True)
        (gradient,) = torch.autograd.grad(result, values, torch.ones_like(result))
        assert_close(gradient[:6], tensor([0.26894142, 0.73105858, 0, 0, 1, 0]))


@pytest.mark.parametrize(("dtype", "lowest"), [(torch.float32, -86), (torch.float64, -707)])
def test_the_exponential_is_accurate_down_to_the_least_normal_number(device, dtype, lowest):
    """A gradient of logsumexp([x, 0]) is exp(x) / (1 + exp(x))."""
    x = torch.linspace(lowest, 0, 500, dtype=dtype)
    pairs = torch.stack([x, 0 * x]).to(device).requires_grad_()
    result = torch_ops.gather_reduce(pairs, torch.tensor([0, 1], device=device), reduce="logsumexp")
    actual = torch.autograd.grad(result.sum(), pairs)[0][0].cpu()
    assert_close(actual, x.double().sigmoid().to(dtype), rtol=5 * torch.finfo(dtype).eps, atol=0)


def test_softmax_of_special_values(tensor):
    values = tensor([3e38, 3e38, -INF, -INF, -INF, 7, 9, NAN, 1, INF, 1]).requires_grad_()
    call = partial(
        torch_ops.scatter_softmax,
        values,
        tensor([0, 0, 1, 1, 2, 2, -1, 3, 3, 4, 4]),
        5,
        out_of_range="zero",
    )
    expected = tensor([0.5, 0.5, 0, 0, 0, 1, 0, NAN, NAN, NAN, NAN])
    grad = torch.arange(11.0, device=values.device)
    for result, wanted, first in [(call(), expected, 0.25), (call(log=True), expected.log(), 0.5)]:
        assert_close(result, wanted, equal_nan=True)
        assert_close(
            torch.autograd.grad(result, values, grad)[0][:7], tensor([-first, first, 0, 0, 0, 0, 0])
        )


def test_softmax_saves_only_its_result_and_ignores_the_gradients_of_masked_values(tensor):
    values, saved = tensor([1.0, 1, -INF]).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        result = torch_ops.scatter_softmax(values, tensor([0, 0, 0]), 1)
    assert [t.tolist() for t in saved] == [[0.5, 0.5, 0], [0, 0, 0]]
    assert torch.autograd.grad(result, values, tensor([0, 4, NAN]))[0].tolist() == [-1, 1, 0]


def test_a_saved_result_is_guarded_and_freed():
    result = torch_ops.scatter_softmax(torch.ones(2, requires_grad=True), torch.tensor([0, 0]), 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        (result.mul_(2)).sum().backward()
    result = torch_ops.scatter_softmax(torch.ones(2, requires_grad=True), torch.tensor([0, 0]), 1)
    storage = StorageWeakRef(result.untyped_storage())
    del result
    assert storage.expired()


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


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_sparse_gradient_has_an_entry_for_each_real_index(reduce, dtype):
    table, weights = (
        torch.randn(9, 4).to(dtype).requires_grad_(),
        torch.randn(2, 3).requires_grad_(),
    )
    indices = torch.tensor([[3, -1, 3], [8, 0, 20]])

    def gradients(sparse_grad):
        result = torch_ops.gather_reduce(
            table,
            indices,
            reduce=reduce,
            weights=weights,
            out_of_range="zero",
            sparse_grad=sparse_grad,
        )
        return torch.autograd.grad(result.square().sum(), (table, weights))

    sparse, of_weights = gradients(sparse_grad=True)
    assert (sparse.dtype, sparse._indices().tolist()) == (dtype, [[3, 3, 8, 0]])
    assert_close((sparse.to_dense(), of_weights), gradients(sparse_grad=False))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_sparse_gradient_costs_only_its_rows(reduce):
    table = torch.ones(1, 2).expand(2**40, 2).requires_grad_()
    result = torch_ops.gather_reduce(
        table,
        torch.tensor([2**39, 5]),
        reduce=reduce,
        offsets=torch.tensor([0, 1, 2]),
        sparse_grad=True,
    )
    assert torch.autograd.grad(result.sum(), table)[0]._values().tolist() == [[1, 1], [1, 1]]


def test_vmap_does_not_copy_a_shared_table():
    table, weights = (
        torch.ones(1, 2).expand(2**40, 2).requires_grad_(),
        torch.tensor([[1.0, 2], [3, 4]]),
    )

    def bag(indices, weights, offsets=None):
        return torch_ops.gather_reduce(
            table, indices, offsets=offsets, weights=weights, sparse_grad=True
        )

    ragged = torch.vmap(bag, (None, 0, None))(torch.tensor([5, 7]), weights, torch.tensor([0, 2]))
    assert ragged.tolist() == [[[3, 3]], [[7, 7]]]
    (gradient,) = torch.autograd.grad(
        torch.vmap(bag)(torch.tensor([[5, 7], [9, 5]]), weights).sum(), table
    )
    assert (gradient._indices().tolist(), gradient._values()[:, 0].tolist()) == (
        [[5, 7, 9, 5]],
        [1, 2, 3, 4],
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


X, PAIR = torch.ones(3, 2, 4), torch.tensor([0, 2])
EDGES = partial(torch_ops.gather_scatter, X, PAIR, PAIR, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: torch_ops.gather_scatter(X, PAIR + 1, PAIR, 3),
            IndexError,
            r"gather_scatter: sources\[1\] = 3 is out of range \[0, 3\)",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR, 2),
            IndexError,
            r"targets\[1\] = 2 is out of range \[0, 2\)",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR[:1], 3),
            ValueError,
            "sources and targets must have the same shape",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR.float(), 3),
            TypeError,
            "dtype of targets must be an integer",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR, -1),
            ValueError,
            "size must not be negative",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR, 2.5),
            TypeError,
            "size must consist of integers",
        ),
        (
            lambda: torch_ops.gather_scatter(X, [0, 2], PAIR, 3),
            TypeError,
            "sources must be a tensor",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR, 0, out_of_range="clamp"),
            IndexError,
            "needs a valid index to clamp to",
        ),
        (lambda: EDGES(3), ValueError, "axis 3 is out of range for params"),
        (
            lambda: EDGES(weights=torch.ones(3)),
            ValueError,
            r"weights must have the shape of sources, which is \[2\]",
        ),
        (
            lambda: EDGES(weights=torch.ones(2, 4)),
            ValueError,
            r"leading axes of the slice \[2, 4\].* but have shape \[2, 4\]",
        ),
        (lambda: EDGES(weights=torch.ones(2, 2, 4, 1)), ValueError, "weights must have the shape"),
        (lambda: EDGES(weights=torch.ones(())), ValueError, "weights must have the shape"),
        (lambda: EDGES(weights=2.0), TypeError, "weights must be a tensor"),
        (
            lambda: EDGES(weights=torch.ones(2) * 1j, reduce="max"),
            TypeError,
            'with reduce="max" .* but is torch.complex64',
        ),
        (
            lambda: EDGES(return_indices=True),
            ValueError,
            'return_indices needs reduce="max" or "min", but got "sum"',
        ),
        (
            lambda: torch_ops.gather_reduce(X.byte(), PAIR, weights=PAIR.byte(), reduce="max"),
            TypeError,
            "needs a signed dtype",
        ),
        (lambda: EDGES(reduce="last"), ValueError, "reduce must be one of"),
        (
            lambda: torch_ops.scatter(X[:2], PAIR, 3, reduce="mean", return_indices=True),
            ValueError,
            "return_indices needs",
        ),
        (
            lambda: torch_ops.gather_reduce(X, PAIR * 0, 1, sparse_grad=True),
            ValueError,
            "sparse_grad needs axis 0",
        ),
        (
            lambda: torch_ops.gather_reduce(X * 1j, PAIR, sparse_grad=True),
            TypeError,
            "sparse_grad needs real",
        ),
        (
            lambda: torch_ops.gather_dot(X, PAIR, X[:2], PAIR),
            IndexError,
            r"gather_dot: b_indices\[1\] = 2",
        ),
        (
            lambda: torch_ops.gather_dot(X, PAIR, X[..., :3], PAIR),
            ValueError,
            "same size on every axis but axis 0",
        ),
        (
            lambda: torch_ops.gather_dot(X, PAIR, X, PAIR, -1),
            ValueError,
            "axis must not be the last",
        ),
        (
            lambda: torch_ops.scatter_softmax(X, PAIR, 3),
            ValueError,
            r"scatter_softmax: values must have shape \[2, 2, 4\]",
        ),
        (
            lambda: torch_ops.scatter_softmax(X, PAIR[None], 3),
            ValueError,
            "indices must be a vector",
        ),
        (lambda: torch_ops.group(PAIR, 2), IndexError, r"group: indices\[1\] = 2"),
        (
            lambda: torch_ops.group(PAIR, 3, out_of_range="zero"),
            ValueError,
            "ask for one more group",
        ),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
