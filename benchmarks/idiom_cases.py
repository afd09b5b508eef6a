"""The ways that people index with stock PyTorch, each as one call."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Idiom:
    """`rows` indices into a table of `size` rows. Bags and segments are `size` in number too."""

    name: str
    trains: bool
    rows: int = 250_000
    width: int = 48
    size: int = 20_000
    device: str = "cpu"

    @property
    def label(self) -> str:
        return f"{self.name}, {self.rows}x{self.width} in {self.size}" + " train" * self.trains

    def call(self) -> Callable[[], list[Tensor]]:
        """It returns the result and, if it trains, the gradients."""
        operands = Operands(self)
        forward = partial(IDIOMS[self.name], operands)
        if not self.trains:
            return lambda: [forward()]
        grad = torch.randn_like(forward())

        def step() -> list[Tensor]:
            result = forward()
            return [result.detach(), *torch.autograd.grad(result, operands.leaves, grad)]

        return step


class Operands:
    """Each is made when an idiom first asks for it."""

    def __init__(self, idiom: Idiom) -> None:
        torch.manual_seed(0)
        self.idiom, self.device, self.leaves = idiom, idiom.device, []
        self.slice = (idiom.width,) * (idiom.width > 1)
        self.index = torch.randint(idiom.size, (idiom.rows,), device=self.device)
        self.lengths = self.index.bincount(minlength=idiom.size)
        self.offsets = self.lengths.cumsum(0) - self.lengths

    def _leaf(self, *shape: int) -> Tensor:
        self.leaves.append(torch.randn(shape, device=self.device, requires_grad=self.idiom.trains))
        return self.leaves[-1]

    @cached_property
    def table(self) -> Tensor:
        return self._leaf(self.idiom.size, *self.slice)

    @cached_property
    def matrix(self) -> Tensor:
        return self._leaf(self.idiom.size, self.idiom.width)

    @cached_property
    def source(self) -> Tensor:
        return self._leaf(self.idiom.rows, *self.slice)

    @cached_property
    def weights(self) -> Tensor:
        return self._leaf(self.idiom.rows)

    @cached_property
    def other_index(self) -> Tensor:
        return torch.zeros_like(self.index)

    @cached_property
    def mask(self) -> Tensor:
        return torch.rand(self.idiom.rows, device=self.device) < 0.9

    @cached_property
    def permutation(self) -> Tensor:
        return torch.randperm(self.idiom.rows, device=self.device)

    @cached_property
    def expanded(self) -> Tensor:
        return self.index.view(-1, *[1] * len(self.slice)).expand(-1, *self.slice)

    @cached_property
    def elements(self) -> Tensor:
        return torch.randint(self.idiom.size, (self.idiom.rows, *self.slice), device=self.device)

    def zeros(self, size: int = 0) -> Tensor:
        return torch.zeros(size or self.idiom.size, *self.slice, device=self.device)


def _index_reduce(reduce: str, o: Operands) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "index_reduce.. is in beta")
        return o.zeros().index_reduce_(0, o.index, o.source, reduce, include_self=False)


def _index_add_within(outer: int, o: Operands) -> Tensor:
    """Up to `outer` of a row's elements, or with 0 all, make an axis before the indexed one."""
    outer = math.gcd(outer, o.idiom.width)
    source = o.source.view(outer, o.idiom.rows, -1).squeeze(2)
    return source.new_zeros(outer, o.idiom.size, *source.shape[2:]).index_add_(1, o.index, source)


def _scatter_reduce(reduce: str, o: Operands) -> Tensor:
    return o.zeros().scatter_reduce_(0, o.expanded, o.source, reduce, include_self=False)


def _segment_reduce(reduce: str, o: Operands) -> Tensor:
    return torch.segment_reduce(o.source, reduce, lengths=o.lengths, initial=0)


def _bags(mode: str, o: Operands, **options: object) -> Tensor:
    return F.embedding_bag(o.index, o.matrix, o.offsets, mode=mode, **options)


IDIOMS: dict[str, Callable[[Operands], Tensor]] = {
    "x[i]": lambda o: o.table[o.index],
    "x[i, j]": lambda o: o.table[:, None][o.index, o.other_index],
    "x[mask]": lambda o: o.source[o.mask],
    "x[i] = y": lambda o: o.zeros(o.idiom.rows).index_put_((o.permutation,), o.source),
    "index_put_ accumulate": lambda o: o.zeros().index_put_((o.index,), o.source, True),
    "index_add_": lambda o: o.zeros().index_add_(0, o.index, o.source),
    "index_add alpha": lambda o: o.table.index_add(0, o.index, o.source, alpha=-0.5),
    "index_add_ middle axis": partial(_index_add_within, 4),
    "index_add_ last axis": partial(_index_add_within, 0),
    "index_reduce_ mean": partial(_index_reduce, "mean"),
    "index_reduce_ amax": partial(_index_reduce, "amax"),
    "scatter_add_": lambda o: o.zeros().scatter_add_(0, o.expanded, o.source),
    "scatter_add elements": lambda o: o.table.scatter_add(0, o.elements, o.source),
    "scatter_reduce_ sum": partial(_scatter_reduce, "sum"),
    "scatter_reduce_ mean": partial(_scatter_reduce, "mean"),
    "scatter_reduce_ amax": partial(_scatter_reduce, "amax"),
    "scatter_reduce amin": lambda o: o.table.scatter_reduce(0, o.expanded, o.source, "amin"),
    "scatter_reduce elements": lambda o: o.table.scatter_reduce(0, o.elements, o.source, "amax"),
    "segment_reduce sum": partial(_segment_reduce, "sum"),
    "segment_reduce mean": partial(_segment_reduce, "mean"),
    "segment_reduce max": partial(_segment_reduce, "max"),
    "embedding": lambda o: F.embedding(o.index, o.matrix),
    "embedding_bag sum": partial(_bags, "sum"),
    "embedding_bag mean": partial(_bags, "mean"),
    "embedding_bag max": partial(_bags, "max"),
    "embedding_bag padded": partial(_bags, "sum", padding_idx=0),
    "embedding_bag weighted": lambda o: _bags("sum", o, per_sample_weights=o.weights),
}


def idioms() -> list[Idiom]:
    return [Idiom(name, trains) for trains, name in product((False, True), IDIOMS)]


def random_idioms(
    count: int = 600, seed: int = 0, powers_of_two: tuple[int, int] = (14, 22)
) -> list[Idiom]:
    """Their numbers of elements lie between those powers, where accelerate() chooses a side."""
    rng = np.random.default_rng(seed)

    def draw(name: str) -> Idiom:
        width = int(rng.choice([1, 1, 2, 3, 8, 16, 48, 128, 512]))
        rows = max(int(2 ** rng.uniform(*powers_of_two)) // width, 1)
        size = int(np.clip(rows * 2 ** rng.uniform(-8, 4), 2, 2 ** powers_of_two[1] // width))
        return Idiom(name, bool(rng.integers(2)), rows, width, size)

    return [draw(list(IDIOMS)[number % len(IDIOMS)]) for number in range(count)]
