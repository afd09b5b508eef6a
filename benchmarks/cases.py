"""What is timed: the cases, their inputs, and the memory traffic that they cannot avoid."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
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
    is_weighted: bool = False  # its lookups are the edges of a graph, and each has a weight
    norm_type: float = 0
    returns_indices: bool = False
    expands_grad: bool = False  # as the gradient of a sum does

    @property
    def label(self) -> str:
        layout = {"channels_first": "CF", "channels_last": "CL", "": ""}[self.layout]
        return " ".join(filter(None, [self.name, self.mode, layout, "train" * self.trains]))

    @property
    def arguments(self) -> str:
        """What `--case` takes to time this again."""
        plain = asdict(Case("", "", []))
        return json.dumps(
            {key: value for key, value in asdict(self).items() if value != plain[key]}
        )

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
        if self.op in ("scatter", "scatter_elements"):
            return [*shape[: self.axis], self.size, *shape[self.axis + 1 :]]
        if self.op == "scatter_nd":
            return [self.size] * self.indices_shape[1] + shape[1:]
        if self.op in ("gather_scatter", "gather_dot"):
            return shape if self.op == "gather_scatter" else self.indices_shape
        if self.op == "gather_nd":
            return [self.indices_shape[0], *shape[self.indices_shape[1] :]]
        if self.op == "depthwise_max_pool":
            return [shape[0], shape[1] // self.kernel_size[0], *shape[2:]]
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
        if self.is_weighted:  # a row for each edge, as if no cache held any
            rows = self.indices_shape[0] * (1 + (self.op == "gather_dot"))
            return (rows * self.shape[1] * element + result) * (2 if self.trains else 1)
        indexed = self.indices_shape[1] if self.op == "gather_nd" else 1
        row = math.prod(self.shape[self.axis + indexed :]) * element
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
            dtype = getattr(torch, self.dtype)
            scale = 1 if dtype.is_floating_point else 256 if dtype == torch.uint8 else 100
            values = (values * scale).to(dtype)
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

    def indices(self, rng: np.random.Generator, size: int) -> np.ndarray:
        shape = self.indices_shape
        if self.distribution == "distinct":  # along the axis
            axis = self.axis if len(shape) > 1 else 0
            order = rng.random([*shape[:axis], size, *shape[axis + 1 :]]).argsort(axis)
            return order.take(range(shape[axis]), axis)
        if self.distribution == "equal":
            return np.full(shape, size // 2)
        if self.distribution == "zipf":
            return (rng.zipf(1.2, shape) - 1) % size
        uniform = rng.integers(size, size=shape)
        return np.sort(uniform) if self.distribution == "sorted" else uniform

    def inputs(self, device: str = "cpu") -> list[Tensor]:
        data = self.random_tensor(self.shape, device)
        if self.op == "max_unpool":
            return [data, self.winners(device)]
        if self.op in ("max_pool_grad", "max_pool_grad_grad"):
            pool = getattr(F, f"max_pool{len(self.kernel_size)}d")
            pads = [before for before, _ in self.pads]
            pooled, indices = pool(data, self.kernel_size, self.stride, pads, return_indices=True)
            return [pooled, indices, data] if self.op == "max_pool_grad" else [data, indices]
        if self.family != "gather":
            return [data]
        rng = np.random.default_rng(0)
        size = self.size or self.shape[self.axis]
        indices = (
            rng.integers(size, size=self.indices_shape)
            if self.is_weighted
            else self.indices(rng, size)
        )
        tensors = [data, torch.as_tensor(indices, device=device)]
        if self.bags:  # cut at random, so that their lengths are about exponential
            cuts = np.sort(rng.integers(len(indices) + 1, size=self.bags - 1))
            tensors.append(torch.as_tensor(np.r_[0, cuts, len(indices)], device=device))
        elif self.is_weighted:  # the distribution is that of the targets
            tensors.append(torch.as_tensor(self.indices(rng, size), device=device))
        return (
            tensors + [self.random_tensor(self.indices_shape, device)]
            if self.is_weighted
            else tensors
        )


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


def minima() -> list[Case]:
    """Each max pool of the workloads, followed by the same min pool."""
    maxima = [case for case in workloads() if case.op == "max_pool"]
    pairs = [(case, replace(case, name=f"min_{case.name}", op="min_pool")) for case in maxima]
    return [case for pair in pairs for case in pair]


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


def backward() -> list[Case]:
    """Backward passes and scatters that are hard to bring to the speed of the copy."""
    named = {case.label: case for case in workloads()}
    labels = ["inception_maxpool3 CF train", "i3d_branch CF train", "i3d_branch CL train"]
    pyramid = Case("spp_level", "adaptive_max_pool", [8, 256, 37, 50], output_size=[7, 7])
    edges = Case("edges_max", "scatter", [150_000, 48], indices_shape=[150_000], size=20_000)
    volume = [8, 48, 96, 96]
    picks = Case("", "gather_elements", volume, timed="train", indices_shape=volume)
    return [
        *(named[label] for label in labels),
        replace(pyramid, layout="channels_last", timed="train"),
        named["recsys_rows"],
        replace(edges, name="edges_sum", reduce="sum"),
        replace(edges, reduce="max"),
        replace(edges, reduce="max", timed="train"),
        replace(picks, name="channel_picks", axis=1),
        replace(picks, name="row_picks", axis=2),
    ]
