"""A seeded search for cases on which stock PyTorch is quicker. It draws far from real networks."""

import math
import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchmarks.cases import Case

FLOATS = ["float32"] * 4 + ["float16", "bfloat16", "float64"]
INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
LAYOUTS = ["channels_first", "channels_last"]
MOST_ELEMENTS = 2**22
MOST_TAPS = 2**25  # keeps stock's time within reason


class Draws(random.Random):
    fewest_elements: int

    def size(self, most: float, fewest: int = 1) -> int:
        """As likely to be in one octave as in another."""
        return int(math.exp(self.uniform(math.log(fewest), math.log(max(most, fewest) + 1))))

    def chance(self, share: float) -> bool:
        return self.random() < share

    def elements(self) -> int:
        return self.size(MOST_ELEMENTS, self.fewest_elements)

    def dtype(self, *others: str) -> str:
        return self.choice(others if others and self.chance(0.2) else FLOATS)

    def images(self, ranks: tuple[int, ...] = (1, 2, 2, 2, 2, 3)) -> list[int]:
        """Often with fewer channels than a vector has lanes, and often just one large image."""
        rank = self.choice(ranks)
        channels = self.randint(1, 20) if self.chance(0.6) else self.size(1024, 16)
        pixels = max(self.elements() // channels, 2**rank)
        batch = 1 if self.chance(0.4) else self.size(pixels / 4**rank)
        side = (pixels / batch) ** (1 / rank)
        return [
            batch,
            channels,
            *(max(round(side * self.uniform(0.7, 1.4)), 2) for _ in range(rank)),
        ]

    def width(self) -> int:
        """Of a slice."""
        return self.choice([1, 1, self.randint(2, 8), self.size(1024)])


def _windows(draw: Draws, op: str, ranks: tuple[int, ...] = (1, 2, 2, 2, 2, 3)) -> Case:
    shape = draw.images(ranks)
    spatial = shape[2:]
    style = draw.random()
    if style < 0.5:
        kernel = [draw.randint(1, 7)] * len(spatial)
    else:
        kernel = spatial if style < 0.62 else [draw.size(size) for size in spatial]
    kernel = [min(pair) for pair in zip(kernel, spatial, strict=True)]
    rule = draw.choice([lambda k: k, lambda k: draw.size(k), lambda k: draw.size(8 * k, k)])
    steps = {k: rule(k) for k in kernel}
    pads = op != "lp_pool" and draw.chance(0.4)  # stock's has no padding
    return Case(
        "",
        op,
        shape,
        layout=draw.choice(LAYOUTS),
        kernel_size=kernel,
        stride=[steps[k] for k in kernel],
        padding=[k // 2 for k in kernel] if pads else "valid",
    )


def _max_pool(draw: Draws) -> Case:
    case = _windows(draw, "max_pool")
    # Stock pools integers only in channels-first, and in 2-D or 3-D.
    takes_integers = not case.channels_last and len(case.shape) > 3
    return replace(
        case,
        dtype=draw.dtype(*INTEGERS * takes_integers),
        dilation=draw.choice([1, 1, 1, draw.randint(2, 5)]),
        returns_indices=draw.chance(0.25),
    )


def _average(draw: Draws, op: str) -> Case:
    case = _windows(draw, op)
    dtype = draw.dtype(*["quint8"] * (op == "avg_pool" and len(case.shape) > 3))
    if len(case.shape) == 5 and dtype.endswith("16"):  # which stock lacks
        dtype = "float32"
    norm_type = draw.choice([1, 2, 2, 2, 3, 1.5, 8]) if op == "lp_pool" else 0
    return replace(case, dtype=dtype, norm_type=norm_type)


def _from_indices(draw: Draws, op: str) -> Case:
    return replace(_windows(draw, op, ranks=(2, 2, 2, 3)), dtype=draw.dtype())


def _adaptive(draw: Draws, op: str) -> Case:
    shape = draw.images()
    rule = draw.choice([lambda n: 1, lambda n: draw.size(8), draw.size, lambda n: draw.size(2 * n)])
    return Case(
        "",
        op,
        shape,
        draw.dtype(),
        draw.choice(LAYOUTS),
        output_size=[rule(size) for size in shape[2:]],
        returns_indices=op == "adaptive_max_pool" and draw.chance(0.25),
    )


def _unpool(draw: Draws) -> Case:
    shape = draw.images(ranks=(2,))
    size = [2 * n for n in shape[2:]]
    return Case("", "max_unpool", shape, draw.dtype(), draw.choice(LAYOUTS), output_size=size)


def _depthwise(draw: Draws) -> Case:
    group = draw.size(256, 2)
    batch, groups, *spatial = draw.images()
    if draw.chance(0.3):
        shape, layout = [max(draw.elements() // (group * groups), 1), group * groups], ""
    else:
        spatial = [max(round(size / group ** (1 / len(spatial))), 1) for size in spatial]
        shape, layout = [batch, group * groups, *spatial], draw.choice(LAYOUTS)
    dtype = draw.dtype(*INTEGERS)
    return Case("", "depthwise_max_pool", shape, dtype, layout, kernel_size=[group])


def _blocks(draw: Draws, op: str) -> Case:
    block = draw.choice([2, 2, 3, 4, draw.size(16)])
    batch, channels, *spatial = draw.images(ranks=(2,))
    spatial = [-(-size // block) for size in spatial]
    if op == "depth_to_space":
        shape = [batch, channels * block**2, *spatial]
    else:
        shape = [batch, channels, *(size * block for size in spatial)]
    dtype, mode = draw.dtype(*INTEGERS), draw.choice(["DCR", "CRD"])
    return Case("", op, shape, dtype, draw.choice(LAYOUTS), block_size=block, mode=mode)


def _tables(draw: Draws) -> tuple[int, int, int, int]:
    """How many there are, the slices in each, the lookups of each, and a slice's width."""
    width = draw.width()
    slices = max(draw.elements() // width, 1)
    tables = 1 if draw.chance(0.5) else draw.size(slices)
    size = draw.size(MOST_ELEMENTS / width / tables, 2)
    return tables, size, max(slices // tables, 1), width


def _skew(draw: Draws) -> str:
    return draw.choice(["uniform"] * 4 + ["zipf", "equal"])


def _gather(draw: Draws) -> Case:
    tables, size, count, width = _tables(draw)
    batch_dims = int(draw.chance(0.4))
    return Case(
        "",
        "gather",
        [tables, size, width],
        draw.dtype(*INTEGERS),
        indices_shape=[tables] * batch_dims + [count],
        distribution=_skew(draw),
        axis=1,
        batch_dims=batch_dims,
    )


def _elements(draw: Draws, op: str) -> Case:
    tables, size, count, width = _tables(draw)
    indices = [tables, count, width]
    case = Case("", op, [tables, size, width], draw.dtype(), indices_shape=indices, axis=1)
    if op == "gather_elements":
        return replace(case, dtype=draw.dtype(*INTEGERS), distribution=_skew(draw))
    return _reduced(draw, replace(case, shape=indices, size=size))


def _reduced(draw: Draws, case: Case) -> Case:
    reduce = draw.choice(["sum", "sum", "mean", "max", "last"])
    if reduce != "last":
        return replace(case, reduce=reduce, distribution=_skew(draw))
    size = max(case.size, case.shape[case.axis])  # stock's has no rule for repeats
    return replace(case, reduce=reduce, distribution="distinct", size=size)


def _scatter(draw: Draws) -> Case:
    tables, size, count, width = _tables(draw)
    shape, axis = ([count, width], 0) if tables == 1 else ([tables, count, width], 1)
    case = Case("", "scatter", shape, draw.dtype(), indices_shape=[count], axis=axis, size=size)
    return _reduced(draw, case)


def _coordinates(draw: Draws, op: str) -> Case:
    rank, width = draw.randint(1, 3), draw.width()
    size = draw.size((MOST_ELEMENTS / width) ** (1 / rank), 2)
    count = max(draw.elements() // width, 1)
    case = Case("", op, [size] * rank + [width], draw.dtype(), indices_shape=[count, rank])
    if op == "gather_nd":
        return replace(case, dtype=draw.dtype(*INTEGERS))
    return replace(case, shape=[count, width], size=size, reduce="sum")


def _bags(draw: Draws) -> Case:
    width = draw.choice([draw.width(), draw.size(512, 8)])
    count = max(draw.elements() // width, 1)
    bags = max(count // draw.size(min(count, 1000)), 1)
    is_ragged = draw.chance(0.4)
    return Case(
        "",
        "gather_reduce",
        [draw.size(MOST_ELEMENTS / width, 2), width],
        draw.dtype(),
        indices_shape=[count] if is_ragged else [bags, count // bags],
        distribution=_skew(draw),
        reduce=draw.choice(["sum", "mean", "max"]),
        bags=bags * is_ragged,
    )


# Each with its share of the cases.
DRAWERS: list[tuple[Callable[[Draws], Case], int]] = [
    (_max_pool, 20),
    (partial(_average, op="avg_pool"), 16),
    (partial(_average, op="lp_pool"), 3),
    (partial(_adaptive, op="adaptive_avg_pool"), 7),
    (partial(_adaptive, op="adaptive_max_pool"), 6),
    (partial(_from_indices, op="max_pool_grad"), 2),
    (partial(_from_indices, op="max_pool_grad_grad"), 1),
    (_unpool, 2),
    (_depthwise, 3),
    (partial(_blocks, op="depth_to_space"), 4),
    (partial(_blocks, op="space_to_depth"), 4),
    (_gather, 11),
    (partial(_coordinates, op="gather_nd"), 2),
    (partial(_elements, op="gather_elements"), 4),
    (_bags, 4),
    (_scatter, 5),
    (partial(_coordinates, op="scatter_nd"), 2),
    (partial(_elements, op="scatter_elements"), 4),
]


def _is_reasonable(case: Case) -> bool:
    results = math.prod(case.output_shape)
    taps = results * math.prod(case.kernel_size)
    return min(case.output_shape) > 0 and results <= 4 * MOST_ELEMENTS and taps <= MOST_TAPS


def search_cases(count: int = 2000, seed: int = 0, fewest_elements: int = 2**13) -> list[Case]:
    draw = Draws(seed)
    draw.fewest_elements = fewest_elements
    drawers, shares = zip(*DRAWERS, strict=True)
    cases = []
    for number, drawer in enumerate(draw.choices(drawers, shares, k=count)):
        case = drawer(draw)
        while not _is_reasonable(case):
            case = drawer(draw)
        if "float" in case.dtype and "_grad" not in case.op and draw.chance(0.35):
            case = replace(case, timed="train", expands_grad=draw.chance(0.3))
        cases.append(replace(case, name=f"{number}: {case.op}"))
    return cases


def is_covered(case: Case) -> bool:
    """Whether stock's way is a call that accelerate() covers."""
    is_pool = case.op.removeprefix("adaptive_") in ("max_pool", "avg_pool", "max_unpool")
    is_gather = case.op in ("gather", "gather_elements")
    return (is_pool or is_gather or case.mode == "CRD") and case.dtype != "quint8"


def routing_cases(count: int = 2000, seed: int = 0) -> list[Case]:
    """Those that accelerate() must choose a side for, from small ones up."""
    cases = filter(is_covered, search_cases(count, seed, fewest_elements=2**9))
    # Where a dilated window misses the input, stock's backward pass writes out of bounds.
    return [case for case in cases if case.dilation <= min(case.shape[2:])]
