"""Random calls of stock's indexing operators, good and bad, give the same under acceleration."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.accelerate.conftest import was_taken
from tests.accelerate.indexing import compare_indexing
from tests.accelerate.test_random_calls import mostly
from tests.support.helpers import ANY_STRIDES, MOVABLE, contiguous, small_integers

aten = torch.ops.aten
pytestmark = pytest.mark.usefixtures("many_calls_reach_our_kernels")


def expanded(x):
    return x[..., :1].expand_as(x)


class Drawing:
    """Tensors of one dtype, as a rule."""

    def __init__(self, data, device):
        self.draw, self.device = data.draw, device
        usual = st.sampled_from([torch.float32] * 4 + [torch.float64, torch.int64, torch.bfloat16])
        self.dtype = self.draw(mostly(usual, st.sampled_from(MOVABLE)))
        self.index_dtype = self.pick(torch.int64, torch.int64, torch.int32)

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def rarely(self):
        return self.draw(mostly(st.just(False), st.just(True)))

    def mistake(self):
        """One that a GPU's kernel finds would leave it unusable."""
        return self.device == "cpu" and self.rarely()

    def shape(self, rank=None):
        rank = self.pick(1, 2, 2, 3, 4) if rank is None else rank
        sizes = [self.pick(1, 2, 3, 4) for _ in range(rank)]
        return [*sizes[:-1], self.pick(sizes[-1], sizes[-1], 17)] if sizes else []

    def laid_out(self, x):
        return self.pick(*[contiguous] * 6, *ANY_STRIDES, expanded)(x) if x.dim() else x

    def values(self, shape):
        x = small_integers(shape, self.dtype, seed=self.pick(*range(9)), limit=2)
        if x.numel() and self.dtype in (torch.float32, torch.float64) and self.rarely():
            x.view(-1)[self.pick(0, 1, 2) :: 5] = self.pick(math.nan, math.inf, -math.inf)
        return self.laid_out(x)

    def indices(self, shape, size, lowest=0):
        generator = torch.Generator().manual_seed(self.pick(*range(9)))
        spare = self.mistake()
        indices = torch.randint(lowest - spare, size + spare, shape, generator=generator)
        return self.laid_out(indices.to(self.index_dtype))

    def subscript(self, shape):
        """And the shape that it picks."""
        if self.device == "cpu" and self.pick(True, False, False, False):
            axis = self.pick(*range(len(shape)))
            mask = small_integers(shape[axis : axis + self.pick(1, 2)], torch.bool, limit=1)
            subscript = [None] * axis + [self.laid_out(mask)]
        else:
            lookups = self.shape(self.pick(1, 1, 2))
            subscript = [None] * self.pick(*range(1, len(shape) + 1))
            for axis, size in enumerate(shape[: len(subscript)]):
                if axis == len(subscript) - 1 or self.pick(True, False):
                    own = [self.pick(length, length, length, 1) for length in lookups]
                    subscript[axis] = self.indices(own, size, lowest=-size)
        safe = [i if i is None or i.dtype == torch.bool else i * 0 for i in subscript]
        return subscript, aten.index(torch.empty(shape), safe).shape

    def check(self, name, function, *arguments):
        reasons = compare_indexing(function, *arguments, device=self.device)
        was_taken.append(reasons.get(name) == "")


@given(st.data())
def test_index(device, data):
    d = Drawing(data, device)
    shape = d.shape()
    subscript, _ = d.subscript(shape)
    d.check("index", aten.index.Tensor, d.values(shape), subscript + [subscript[-1]] * d.mistake())


def index_put(*arguments):
    return aten.index_put(*arguments)


def index_put_(*arguments):
    return aten.index_put_(*arguments)


@given(st.data())
def test_index_put(device, data):
    d = Drawing(data, device)
    shape = d.shape()
    subscript, picked = d.subscript(shape)
    picked = d.pick(picked, picked, picked, picked[1:], [], [*picked[:-1], 1], [1, *picked])
    destination = d.values(shape)
    assume(0 not in destination.stride())  # to which stock writes in no certain order
    arguments = (destination, subscript, d.values(picked), d.pick(True, False))
    d.check("index_put_", d.pick(index_put, index_put_), *arguments)


def method(name, **options):
    def call(destination, *arguments):
        return getattr(destination, name)(*arguments, **options)

    call.__name__ = name
    return call


@pytest.mark.parametrize("name", ["index_add", "index_reduce", "scatter_add", "scatter_reduce"])
@given(st.data())
def test_updates(device, name, data):
    d = Drawing(data, device)
    shape = d.shape()
    dim = d.pick(0, *range(-len(shape), len(shape)))
    own = list(shape)
    own[dim] = d.pick(1, 3, 9) * (not d.rarely())
    if name.startswith("index"):
        index = d.indices([own[dim]], shape[dim])
    else:
        drawn = [d.pick(1, 1, size) for size in own]
        drawn[dim] = own[dim]
        index = d.indices(drawn, shape[dim])
        # On the CPU, stock's gather misreads int32 indices that are expanded.
        index = index if drawn == own and index.is_contiguous() else index.long().expand(own)
    if d.rarely():
        d.pick(shape, own)[-1] += d.pick(1, -1) if own[-1] else 1
        # Its scatters misplace expanded rows that are narrower than the destination's.
        index = index.contiguous()
    arguments, options = [d.values(shape), dim, index, d.values(own)], {}
    assume(device == "cpu" or shape[dim] > max(index.flatten().tolist(), default=0))
    if name.endswith("reduce"):
        rare = st.sampled_from(["prod", "max", "min", "sum", "median"])
        usual = ["amax", "amin", "mean"] + ["sum"] * name.startswith("scatter")
        arguments.append(data.draw(mostly(st.sampled_from(usual), rare)))
        options = {"include_self": d.pick(True, False)}
    elif name == "index_add":
        options = {"alpha": d.pick(1, 1, 1, -2, 0, 0.5, True, 1j, 1e300)}
    name += d.pick("", "_")
    d.check(name, method(name, **options), *arguments)


@given(st.data())
def test_segment_reduce(device, data):
    d = Drawing(data, device)
    shape = d.shape()
    axis = d.pick(0, *range(len(shape)))
    shape[axis] = rows = d.pick(1, 5, 12)
    reduce = data.draw(mostly(st.sampled_from(["sum", "mean", "max", "min"]), st.just("prod")))
    options = {"axis": axis, "initial": d.pick(None, None, 1, -0.5), "unsafe": d.pick(True, False)}
    generator = torch.Generator().manual_seed(d.pick(*range(9)))
    cuts = torch.randint(rows + 1, [*shape[:axis], d.pick(2, 3, 7)], generator=generator)
    offsets = cuts.sort().values.to(d.index_dtype)
    kind = d.pick("lengths", "offsets")
    if kind == "lengths" and not d.mistake():
        offsets[..., 0], offsets[..., -1] = 0, rows

    def segment_reduce(x, segments):
        return torch.segment_reduce(x, reduce, **{kind: segments}, **options)

    segments = offsets.diff() if kind == "lengths" else offsets
    d.check("segment_reduce", segment_reduce, d.values(shape), segments)


@given(st.data())
def test_embedding(device, data):
    d = Drawing(data, device)
    rows, width = d.shape(2)
    options = (d.pick(None, 0, -1), None, 2.0, d.pick(False, True), d.rarely())
    table, indices = d.values([rows, width]), d.indices(d.shape(), rows)
    d.check("embedding_backward", F.embedding, indices, table, *options)


@given(st.data())
def test_embedding_bag(device, data):
    d = Drawing(data, device)
    rows, width = d.shape(2)
    count, mode = d.pick(1, 6, 20), d.pick("sum", "mean", "max")
    generator = torch.Generator().manual_seed(d.pick(*range(9)))
    bounds = torch.randint(count + 1, [d.pick(2, 3, 7)], generator=generator).sort().values
    bounds[0], bounds[-1] = d.mistake(), count
    has_end = d.pick(True, False)
    indices, offsets = d.indices([count], rows), (bounds if has_end else bounds[:-1])
    offsets = d.laid_out(offsets.to(d.index_dtype)) if d.mistake() else offsets.to(d.index_dtype)
    assume(not has_end or offsets[-1] == count)  # or stock may read out of bounds
    if d.pick(True, False, False):
        indices, offsets, has_end = d.indices([3, count], rows), None, False
    weights = (
        d.values(indices.shape) if (mode == "sum" or d.rarely()) and d.pick(True, False) else None
    )
    options = (
        None,
        2.0,
        d.mistake(),
        mode,
        d.rarely(),
        weights,
        has_end,
        d.pick(None, None, 0, -1),
    )
    d.check("embedding_bag", F.embedding_bag, indices, d.values([rows, width]), offsets, *options)
