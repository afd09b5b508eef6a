"""The graph suite's cases, and the ways to compute each."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import torch_ops

OURS, CSR, BAGS = "torch_ops", "CSR product", "embedding_bag"
EAGER, COMPILED = "three calls", "compiled"
WIDTHS = (1, 4, 16, 32, 64, 128, 256, 512)
HEADS = 8

Call = Callable[[], list[Tensor]]
Product = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class GraphCase:
    task: str  # a key of TASKS
    width: int = 1
    degrees: str = "uniform"  # or "hubs", or "star": every edge into one node
    dtype: str = "float32"
    trains: bool = False
    nodes: int = 30_000
    edges: int = 360_000

    @property
    def size(self) -> str:
        return "large" * (self.nodes > GraphCase.nodes)

    @property
    def label(self) -> str:
        width = f"x{self.width} {self.dtype}" * (self.task != "group")
        return " ".join(
            filter(None, [self.task, self.size, self.degrees, width, "train" * self.trains])
        )

    def ends(self) -> tuple[Tensor, Tensor]:
        """With hubs, the node of rank r has a degree in proportion to r to the power -0.75."""
        rng = np.random.default_rng(0)
        power = 4 if self.degrees == "hubs" else 1
        ranks = (rng.random((2, self.edges)) ** power * self.nodes).astype(np.int64)
        sources, targets = torch.as_tensor(rng.permutation(self.nodes)[ranks])
        return sources, targets * (self.degrees != "star")

    def random(self, *shape: int) -> Tensor:
        """The values are the same in either dtype."""
        generator = torch.Generator().manual_seed(len(shape))
        return torch.rand(shape, generator=generator).bfloat16().to(getattr(torch, self.dtype))

    def calls(self) -> dict[str, Call]:
        """Each returns its result and, in training, the gradients."""
        return TASKS[self.task](self)


def _steps(
    case: GraphCase, ways: dict[str, Callable[..., Tensor]], *inputs: Tensor
) -> dict[str, Call]:
    grad = case.random(*inputs[0].shape)
    leaves = [tensor.requires_grad_(case.trains) for tensor in inputs]

    def step(way: Callable[..., Tensor]) -> list[Tensor]:
        result = way(*leaves)
        return [result, *torch.autograd.grad(result, leaves, grad)] if case.trains else [result]

    return {name: functools.partial(step, way) for name, way in ways.items()}


def _presorted(
    case: GraphCase, sources: Tensor, targets: Tensor, weights: Tensor
) -> dict[str, Product]:
    """Weighted sums, with all that depends only on the graph made beforehand."""
    order = targets.argsort(stable=True)
    offsets = F.pad(targets.bincount(minlength=case.nodes).cumsum(0), (1, 0))
    rows, factors = sources[order], weights[order]
    ways = {
        OURS: lambda x: torch_ops.gather_reduce(x, rows, offsets=offsets, weights=factors),
        BAGS: lambda x: F.embedding_bag(
            rows, x, offsets, mode="sum", per_sample_weights=factors, include_last_offset=True
        ),
    }
    if case.dtype == "float32":  # the CPU has no such product in bfloat16
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that sparse tensors are in beta
            matrix = torch.sparse_csr_tensor(offsets, rows, factors, (case.nodes, case.nodes))
        ways[CSR] = matrix.matmul
    return ways


def _sorted(case: GraphCase) -> dict[str, Call]:
    ways = _presorted(case, *case.ends(), case.random(case.edges))
    return _steps(case, ways, case.random(case.nodes, case.width))


class _WithTranspose(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, times_matrix: Product, times_transpose: Product) -> Tensor:
        context.times_transpose = times_transpose
        return times_matrix(x)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return context.times_transpose(grad), None, None


def _three_calls(x: Tensor, sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """As PyTorch Geometric makes them."""
    messages = x.index_select(0, sources) * weights.unsqueeze(-1)
    places = targets.view(-1, *[1] * (x.dim() - 1)).expand_as(messages)
    return torch.zeros_like(x).scatter_add_(0, places, messages)


_compiled = functools.cache(lambda: torch.compile(_three_calls, dynamic=True))


def _shuffled(case: GraphCase) -> dict[str, Call]:
    (sources, targets), weights = case.ends(), case.random(case.edges)
    peer = CSR if case.dtype == "float32" else BAGS
    products = [
        _presorted(case, *ends, weights)[peer] for ends in [(sources, targets), (targets, sources)]
    ]
    ways = {
        OURS: lambda x: torch_ops.gather_scatter(x, sources, targets, case.nodes, weights=weights),
        peer: lambda x: _WithTranspose.apply(x, *products),
        EAGER: lambda x: _three_calls(x, sources, targets, weights),
    }
    if case.width > 1:  # which would be compiled again
        ways[COMPILED] = lambda x: _compiled()(x, sources, targets, weights)
    return _steps(case, ways, case.random(case.nodes, case.width))


def _attention(case: GraphCase) -> dict[str, Call]:
    """A GAT layer after its linear map. Both ways score the edges with stock's float32."""
    sources, targets = case.ends()

    def scores(of_sources: Tensor, of_targets: Tensor) -> Tensor:
        sums = of_sources.index_select(0, sources) + of_targets.index_select(0, targets)
        return F.leaky_relu(sums, 0.2).to(x.dtype)

    def ours(x: Tensor, *of_nodes: Tensor) -> Tensor:
        weights = torch_ops.scatter_softmax(scores(*of_nodes), targets, case.nodes)
        return torch_ops.gather_scatter(x, sources, targets, case.nodes, weights=weights)

    def stock(x: Tensor, *of_nodes: Tensor) -> Tensor:
        values = scores(*of_nodes)
        places, zeros = targets[:, None].expand_as(values), values.new_zeros(case.nodes, HEADS)
        maxima = zeros.scatter_reduce(0, places, values.detach(), "amax", include_self=False)
        terms = (values - maxima.index_select(0, targets)).exp()
        weights = terms / zeros.scatter_add(0, places, terms).index_select(0, targets)
        return _three_calls(x, sources, targets, weights)

    x, of_nodes = (
        case.random(case.nodes, HEADS, case.width // HEADS),
        case.random(case.nodes, HEADS).float() - 0.5,
    )
    return _steps(case, {OURS: ours, EAGER: stock}, x, of_nodes, of_nodes.flip(0))


def _dot(case: GraphCase) -> dict[str, Call]:
    (sources, targets), x = case.ends(), case.random(case.nodes, case.width)
    return {
        OURS: lambda: [torch_ops.gather_dot(x, sources, x, targets)],
        EAGER: lambda: [(x.index_select(0, sources) * x.index_select(0, targets)).sum(-1)],
    }


def _group(case: GraphCase) -> dict[str, Call]:
    _, targets = case.ends()
    return {
        OURS: lambda: [torch_ops.group(targets, case.nodes)[0]],
        "argsort": lambda: [targets.argsort(stable=True)],
    }


TASKS = {
    "sorted": _sorted,
    "shuffled": _shuffled,
    "attention": _attention,
    "dot": _dot,
    "group": _group,
}


def graph_cases() -> list[GraphCase]:
    kinds = ("uniform", "hubs"), ("float32", "bfloat16")
    sums = product(("sorted", "shuffled"), WIDTHS, *kinds, (False, True))
    # Most tables of the usual graph fit in a large cache, and few of this one's.
    large = product(["sorted"], WIDTHS, *kinds, [False], [100_000], [1_200_000])
    return [
        *(GraphCase(*fields) for fields in (*sums, *large)),
        *(GraphCase(*fields) for fields in product(["attention"], (64, 128, 256), *kinds, [True])),
        *(GraphCase(*fields) for fields in product(["dot"], (4, 32, 256), *kinds)),
        *(GraphCase("group", degrees=degrees) for degrees in kinds[0]),
    ]


def grown_cases() -> dict[str, GraphCase]:
    """The first, and then the same with one thing changed. Its tables do not fit in any cache."""
    base = GraphCase("shuffled", 64, trains=True, nodes=200_000, edges=1_000_000)
    return {
        "as it is": base,
        "10 times the edges": replace(base, edges=10 * base.edges),
        "10 times the nodes": replace(base, nodes=10 * base.nodes),
        "10 times the width": replace(base, width=10 * base.width),
        "every edge into one node": replace(base, degrees="star"),
    }
