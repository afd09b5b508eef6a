"""Softmax and logsumexp: their special values, their accuracy, and what they save."""

import math
from functools import partial

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.testing import assert_close

import torch_ops

INF, NAN = math.inf, math.nan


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
