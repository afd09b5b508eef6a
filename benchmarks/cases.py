"""What is timed: the cases, their inputs, and the memory traffic that they cannot avoid."""

import json
import math
import random
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    shape: list[int]
    dtype: str = "float32"
    layout: str = ""
    timed: str = "forward"
    kernel_size: list[int] = field(default_factory=list)
    stride: list[int] = field(default_factory=list)
    padding: list[int] | str = "valid"
    dilation: int = 1
    indices_shape: list[int] = field(default_factory=list)
    distribution: str = "uniform"
    axis: int = 0
    batch_dims: int = 0
    block_size: int = 0
    mode: str = ""
    output_size: list[int] = field(default_factory=list)  # of an adaptive pool, or an unpool
    reduce: str = ""
    size: int = 0  # of a scatter's result
    bags: int = 0  # how many, if their lengths differ

    @property
    def label(self) -> str:
        layout = {"channels_first": "CF", "channels_last": "CL", "": ""}[self.layout]
        return " ".join(filter(None, [self.name, self.mode, layout, "train" * self.trains]))

    @property
    def family(self) -> str:
        if self.kernel_size or self.output_size:
            return "pooling"
        return "depth/space" if self.mode else "gather"

    @property
    def trains(self) -> bool:
        return self.timed == "train"

    @property
    def channels_last(self) -> bool:
        return self.layout == "channels_last"

    @property
    def pads(self) -> list[tuple[int, int]]:
        """The padding before and after each spatial axis."""
        if not isinstance(self.padding, str):
            return [(amount, amount) for amount in self.padding]
        totals = [
            max(k - (size % s or s), 0) if self.padding == "same" else 0
            for size, k, s in zip(self.shape[2:], self.kernel_size, self.stride, strict=True)
        ]
        return [(total // 2, total - total // 2) for total in totals]

    @property
    def output_shape(self) -> list[int]:
        shape = self.shape
        if self.output_size:
            return [*shape[:2], *self.output_size]
        if self.op == "scatter":
            return [self.size, *shape[1:]]
        if self.op == "gather_elements":
            return [*self.indices_shape, *shape[len(self.indices_shape) :]]
        if self.family == "gather":
            picked = self.indices_shape[self.batch_dims :]
            if self.op == "gather_reduce":
                picked = [self.bags] if self.bags else picked[:-1]
            return [*shape[: self.axis], *picked, *shape[self.axis + 1 :]]
        if self.family == "depth/space":
            scale = self.block_size if self.op == "depth_to_space" else 1 / self.block_size
            return [shape[0], round(shape[1] / scale**2), *(round(n * scale) for n in shape[2:])]
        axes = zip(shape[2:], self.kernel_size, self.stride, self.pads, strict=True)
        sizes = [(n + sum(pad) - (k - 1) * self.dilation - 1) // s + 1 for n, k, s, pad in axes]
        return [*shape[:2], *sizes]

    def traffic(self) -> int:
        """Bytes read plus bytes written."""
        element = getattr(torch, self.dtype).itemsize
        source, result = math.prod(self.shape) * element, math.prod(self.output_shape) * element
        if self.op == "max_unpool":
            source += 8 * math.prod(self.shape)
        if self.family != "gather":
            return (source + result) * (2 if self.trains else 1)
        row = math.prod(self.shape[self.axis + 1 :]) * element
        rows = result // row
        if self.reduce:
            rows = math.prod(self.indices_shape)
        read = min(rows * max(row, 64), source) + 8 * (math.prod(self.indices_shape) + self.bags)
        return read + result + (source + result if self.trains else 0)

    def random_tensor(self, shape: list[int], device: str) -> Tensor:
        values = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        if self.dtype == "quint8":
            values = torch.quantize_per_tensor(values, 1 / 255, 0, torch.quint8)
        else:
            values = (values * 256 if self.dtype == "uint8" else values).to(
                getattr(torch, self.dtype)
            )
        if self.channels_last:
            values = values.movedim(1, -1).contiguous().movedim(-1, 1)
        return values.to(device)

    def winners(self, device: str) -> Tensor:
        """The indices of a 2x2 max pool of noise, to unpool."""
        batch, channels, height, width = self.shape
        generator = torch.Generator(device).manual_seed(0)
        shape = (batch, height, width, channels) if self.channels_last else self.shape
        taps = torch.randint(4, shape, generator=generator, device=device)
        taps = taps.movedim(-1, 1) if self.channels_last else taps
        cells = torch.arange(4 * height * width, device=device).view(2 * height, 2 * width)
        return taps // 2 * (2 * width) + taps % 2 + cells[::2, ::2]

    def inputs(self, device: str = "cpu") -> list[Tensor]:
        data = self.random_tensor(self.shape, device)
        if self.op == "max_unpool":
            return [data, self.winners(device)]
        if self.family != "gather":
            return [data]
        rng = np.random.default_rng(0)
        size = self.size or self.shape[self.axis]
        indices = {
            "uniform": rng.integers(size, size=self.indices_shape),
            "zipf": (rng.zipf(1.2, self.indices_shape) - 1) % size,
            "equal": np.full(self.indices_shape, size // 2),
        }[self.distribution]
        tensors = [data, torch.as_tensor(indices, device=device)]
        if self.bags:  # cut at random, so that their lengths are about exponential
            cuts = np.sort(rng.integers(len(indices) + 1, size=self.bags - 1))
            tensors.append(torch.as_tensor(np.r_[0, cuts, len(indices)], device=device))
        return tensors


def workloads() -> list[Case]:
    """Layers of real networks."""
    return [
        Case(**row) for row in json.loads(Path(__file__).with_name("workloads.json").read_text())
    ]


def extras() -> list[Case]:
    """Gather's backward pass when many indices are the same, and the 8-bit average."""
    trained = [case for case in workloads() if case.family == "gather" and case.trains]
    averages = [case for case in workloads() if case.op == "avg_pool" and not case.trains]
    return [
        replace(case, name=f"{case.name}_{distribution}", distribution=distribution)
        for case in trained
        for distribution in ("zipf", "equal")
    ] + [
        replace(case, name=f"{case.name}_quint8", dtype="quint8")
        for case in averages
        if case.name in ("inception_branch", "densenet_transition")
    ]


def adaptive() -> list[Case]:
    """Layers that name the size of their result: adaptive pooling, and unpooling."""
    layers = [
        ("classifier_head", "adaptive_avg_pool", [16, 2048, 7, 7], [1, 1]),
        ("se_block", "adaptive_avg_pool", [16, 96, 56, 56], [1, 1]),
        *((f"psp_{n}", "adaptive_avg_pool", [2, 512, 60, 60], [n, n]) for n in (1, 2, 3, 6)),
        ("vgg_head", "adaptive_avg_pool", [16, 512, 13, 17], [7, 7]),
        ("roi_pool", "adaptive_max_pool", [16, 512, 13, 17], [7, 7]),
        ("area_resize", "adaptive_avg_pool", [1, 3, 1080, 1920], [224, 224]),
        ("video_head", "adaptive_avg_pool", [2, 128, 10, 30, 40], [4, 7, 7]),
        ("segnet_unpool", "max_unpool", [2, 64, 112, 112], [224, 224]),
    ]
    return [
        Case(name, op, shape, layout=layout, timed=timed, output_size=size)
        for name, op, shape, size in layers
        for timed in ("forward", "train")
        for layout in ("channels_first", "channels_last")
    ]


def indexing() -> list[Case]:
    """Element gathers, scatters, and gathers that reduce."""
    messages = Case("", "scatter", [400_000, 64], indices_shape=[400_000], size=50_000)
    bags = Case("", "gather_reduce", [500_000, 64], reduce="sum")
    layers = [
        # Indices that lack the last axes are expanded along them.
        Case("token_selection", "gather_elements", [64, 196, 768], indices_shape=[64, 49], axis=1),
        Case(
            "middle_axis", "gather_elements", [64, 512, 128], indices_shape=[64, 256, 128], axis=1
        ),
        *(
            replace(messages, name=f"messages_{reduce}_{how}", reduce=reduce, distribution=how)
            for reduce in ("sum", "max")
            for how in ("uniform", "zipf")
        ),
        Case(
            "pointnet_max",
            "gather_reduce",
            [8, 4096, 64],
            indices_shape=[8, 1024, 32],
            axis=1,
            batch_dims=1,
            reduce="max",
        ),
        replace(bags, name="bags_fixed", indices_shape=[8192, 32]),
        replace(bags, name="bags_ragged", indices_shape=[8192 * 32], bags=8192),
    ]
    return [replace(case, timed=timed) for case in layers for timed in ("forward", "train")]


def tiny() -> list[Case]:
    """Calls whose time is all overhead."""
    return [
        Case("tiny_max_pool", "max_pool", [1, 4, 4, 4], kernel_size=[2, 2], stride=[2, 2]),
        Case("tiny_avg_pool", "avg_pool", [1, 4, 4, 4], kernel_size=[2, 2], stride=[2, 2]),
        Case("tiny_gather", "gather", [8, 4], indices_shape=[4]),
        Case("tiny_shuffle", "depth_to_space", [1, 4, 4, 4], block_size=2, mode="CRD"),
    ]


def scaling() -> list[Case]:
    """Pairs of cases beyond the cache, the second with ten times the batch."""
    small = [
        Case(
            "max_pool",
            "max_pool",
            [48, 64, 112, 112],
            layout="channels_first",
            kernel_size=[3, 3],
            stride=[2, 2],
            padding="same",
        ),
        Case(
            "avg_pool",
            "avg_pool",
            [48, 288, 35, 35],
            layout="channels_last",
            kernel_size=[3, 3],
            stride=[1, 1],
            padding="same",
        ),
        Case("gather", "gather", [256, 196, 768], indices_shape=[256, 49], axis=1, batch_dims=1),
        Case(
            "shuffle",
            "depth_to_space",
            [4, 256, 128, 128],
            layout="channels_first",
            block_size=2,
            mode="CRD",
        ),
    ]

    def grown(shape: list[int], times: int) -> list[int]:
        return [size * times for size in shape[:1]] + shape[1:]

    return [
        replace(
            case,
            name=f"{case.name}_x{times}",
            shape=grown(case.shape, times),
            indices_shape=grown(case.indices_shape, times),
        )
        for case in small
        for times in (1, 10)
    ]


PLANES = [
    (7, 7),
    (14, 14),
    (19, 23),
    (28, 28),
    (56, 56),
    (75, 100),
    (224, 224),
    (480, 640),
    (1080, 1920),
]
CHANNELS = [1, 3, 8, 21, 32, 64, 88, 256]


def _random_pooling(rng: random.Random, op: str) -> Case:
    spatial = rng.choice([*PLANES, *PLANES, (3000,), (48000,), (8, 28, 28), (20, 33, 47)])
    sizes = [2, 2, 3, 3, 3, 4, 5] + [7, 9, 13, 25] * (len(spatial) < 3)
    kernel = (
        [rng.choice(sizes)] * len(spatial)
        if rng.random() < 0.7
        else [rng.choice(sizes) for _ in spatial]
    )
    stride = rng.randint(1, 4)
    dilation = rng.choice([1, 1, 1, 2, 3]) if op == "max_pool" else 1  # stock has no other average
    padding = [k // 2 for k in kernel] if rng.random() < 0.6 else "valid"
    name = f"{op} k{'x'.join(map(str, kernel))} s{stride} d{dilation}"
    return Case(
        name,
        op,
        [1, rng.choice(CHANNELS), *spatial],
        kernel_size=kernel,
        stride=[stride] * len(spatial),
        padding=padding,
        dilation=dilation,
    )


def _random_blocks(rng: random.Random, op: str) -> Case:
    block, channels = rng.randint(2, 8), rng.choice(CHANNELS)
    sizes = [-(-size // block) for size in rng.choice(PLANES)]
    shape = (
        [1, channels * block**2, *sizes]
        if op == "depth_to_space"
        else [1, channels, *(size * block for size in sizes)]
    )
    return Case(f"{op} b{block}", op, shape, block_size=block, mode=rng.choice(["DCR", "CRD"]))


def _random_gather(rng: random.Random, op: str) -> Case:
    size, count = rng.choice([100, 4096, 200_000]), rng.choice([64, 1000, 50_000])
    shape = [1, size, rng.choice([1, 3, 3, 16, 21, 88, 512])]
    if rng.random() < 0.3:
        return Case(
            f"{op} {count} batched", op, shape, indices_shape=[1, count], axis=1, batch_dims=1
        )
    return Case(f"{op} {count}", op, shape, indices_shape=[count], axis=1)


def random_cases(count: int = 200) -> list[Case]:
    """Seeded cases of 1 to 64 MB that stock PyTorch can run. They keep the tuning general."""
    rng = random.Random(0)
    makers = {
        "max_pool": _random_pooling,
        "avg_pool": _random_pooling,
        "gather": _random_gather,
        "depth_to_space": _random_blocks,
        "space_to_depth": _random_blocks,
    }
    cases: list[Case] = []
    while len(cases) < count:
        (op,) = rng.choices(list(makers), weights=[7, 6, 3, 2, 2])
        case = makers[op](rng, op)
        dtype = rng.choice(["float32"] * 4 + ["float16", "bfloat16"])
        layout = "" if op == "gather" else rng.choice(["channels_first", "channels_last"])
        if min(case.output_shape) < 1 or (
            op == "avg_pool" and len(case.shape) == 5 and dtype != "float32"
        ):
            continue
        largest = (
            max(math.prod(case.shape), math.prod(case.output_shape))
            * getattr(torch, dtype).itemsize
        )
        batch = math.ceil(2 ** rng.uniform(20, 24) / largest)
        shape = [batch, *case.shape[1:]]
        case = replace(
            case,
            name=f"{len(cases)}: {case.name} {'x'.join(map(str, shape))} {dtype}",
            shape=shape,
            indices_shape=[batch] * case.batch_dims + case.indices_shape[case.batch_dims :],
            dtype=dtype,
            layout=layout,
        )
        if largest <= 64 << 20 and case.traffic() >= 1 << 20:
            cases.append(replace(case, timed="train" if rng.random() < 0.25 else "forward"))
    return cases


SUITES = {
    "workloads": workloads,
    "extras": extras,
    "adaptive": adaptive,
    "indexing": indexing,
    "random": random_cases,
    "tiny": tiny,
    "scaling": scaling,
}
