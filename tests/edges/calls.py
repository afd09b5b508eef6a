"""Calls with two tensors that have derivatives, which a sample cannot describe."""

import pytest
import torch

import torch_ops
from tests.support.helpers import ops

Tensor = torch.Tensor


def heads_summed(x: Tensor, w: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    return torch_ops.gather_scatter(x, sources, targets, x.shape[0], weights=w)


def skipping_mean(x: Tensor, w: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    return torch_ops.gather_scatter(
        x, sources - 1, targets, 4, weights=w[:, 0], reduce="mean", out_of_range="zero"
    )


def maximum_on_a_later_axis(x: Tensor, w: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    values, winners = torch_ops.gather_scatter(
        x.permute(2, 0, 1), sources, targets, 4, 1, weights=w, reduce="max", return_indices=True
    )
    return values + winners


def shared_minimum(x: Tensor, w: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    return ops._gather_scatter_sharing_ties(x, sources, targets, 4, weights=w, reduce="min")


def logsumexp(x: Tensor, w: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    return torch_ops.gather_scatter(
        x.transpose(1, 2), sources, targets, 3, weights=w[:, None], reduce="logsumexp"
    )


def ragged_bags(x: Tensor, w: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    order, offsets = torch_ops.group(targets, 4)
    return torch_ops.gather_reduce(x, sources[order], offsets=offsets, weights=w, reduce="mean")


def regular_bags(x: Tensor, w: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    pairs = torch.stack([sources, targets], 1)
    values, winners = torch_ops.gather_reduce(
        x, pairs, weights=w, reduce="min", return_indices=True
    )
    return values + winners + torch_ops.gather_reduce(x, pairs, weights=w)


def attention(x: Tensor, w: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    scores = torch_ops.gather_dot(x, sources, x.cos(), targets) * w
    return torch_ops.scatter_softmax(scores, targets, x.shape[0], log=True)


CALLS = [
    heads_summed,
    skipping_mean,
    maximum_on_a_later_axis,
    shared_minimum,
    logsumexp,
    ragged_bags,
    regular_bags,
    attention,
]
each_call = pytest.mark.parametrize("call", CALLS)


def inputs(device="cpu", dtype=torch.float64, nodes=5, edges=7):
    """Each of three targets has an edge."""
    generator = torch.Generator().manual_seed(edges)
    floats = [torch.randn(shape, generator=generator) for shape in [(nodes, 2, 3), (edges, 2)]]
    sources, targets = (
        torch.randint(nodes, (edges,), generator=generator),
        torch.arange(edges).flip(0) % 3,
    )
    return [
        *(tensor.to(device, dtype).requires_grad_() for tensor in floats),
        sources.to(device),
        targets.to(device),
    ]


def every_call(x: Tensor, w: Tensor, sources: Tensor, targets: Tensor) -> list[Tensor]:
    return [call(x, w, sources, targets) for call in CALLS]


def with_gradients(function, tensors):
    results = function(*tensors)
    results = [results] if torch.is_tensor(results) else list(results)
    return [*results, *torch.autograd.grad([r.sin().sum() for r in results], tensors[:2])]
