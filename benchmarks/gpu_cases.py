"""The cases that are timed on a GPU: the CPU's, grown beyond the cache, and some of its own."""

import math
from dataclasses import asdict, replace
from functools import partial

import torch
from torch import Tensor

from benchmarks.cases import Case, adaptive, extras, indexing, workloads


class GpuCase(Case):
    def random_tensor(self, shape: list[int], device: str) -> Tensor:
        """Made on the device: at these sizes the host would take longer than the timing does."""
        make = partial(torch.rand, device=device, generator=torch.Generator(device).manual_seed(0))
        if self.channels_last:
            values = make(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
        else:
            values = make(shape)
        return (values * 256 if self.dtype == "uint8" else values).to(getattr(torch, self.dtype))


def other_windows() -> list[Case]:
    """Windows and channel counts that divide the work among threads in other ways."""
    windows = [
        ("squeeze_excite", "avg_pool", [1, 96, 56, 56], 56, 1, "valid", "train"),
        ("global_7", "avg_pool", [1, 2048, 7, 7], 7, 1, "valid", "train"),
        ("global_56", "avg_pool", [1, 256, 56, 56], 56, 1, "valid", "forward"),
        ("global_256", "avg_pool", [1, 64, 256, 256], 256, 1, "valid", "forward"),
        ("global_max", "max_pool", [1, 512, 14, 14], 14, 1, "valid", "forward"),
        ("pyramid", "avg_pool", [1, 512, 60, 60], 20, 20, "valid", "forward"),
        ("inception_aux", "avg_pool", [1, 768, 17, 17], 5, 3, "valid", "forward"),
        ("yolo_sppf", "max_pool", [1, 256, 20, 20], 5, 1, "same", "train"),
        ("yolo_spp", "max_pool", [1, 256, 20, 20], 13, 1, "same", "train"),
        ("mean_13", "avg_pool", [1, 512, 20, 20], 13, 1, "same", "forward"),
        ("inception_maxpool1", "max_pool", [1, 64, 147, 147], 3, 2, "valid", "forward"),
        ("googlenet_branch", "max_pool", [1, 2048, 7, 7], 3, 1, "same", "forward"),
        ("vgg_block5", "max_pool", [1, 512, 14, 14], 2, 2, "valid", "forward"),
        ("rgb_half", "avg_pool", [1, 3, 512, 512], 2, 2, "valid", "forward"),
        ("rgb_dilate", "max_pool", [1, 3, 512, 512], 3, 1, "same", "forward"),
        ("rgb_pyramid", "avg_pool", [1, 3, 512, 512], 3, 2, [1, 1], "forward"),
    ]
    return [
        Case(name, op, shape, "float32", layout, timed, [kernel] * 2, [stride] * 2, padding)
        for name, op, shape, kernel, stride, padding, timed in windows
        for layout in ("channels_first", "channels_last")
    ]


def other_gathers() -> list[Case]:
    """Rows that are long, single elements or points, most with their gradients."""
    trained = ("token_embedding", "feature_columns", "topk_logits")
    points = Case(
        "xyz_points", "gather", [1, 16384, 3], indices_shape=[1, 32768], axis=1, batch_dims=1
    )
    return [replace(case, timed="train") for case in workloads() if case.name in trained] + [points]


def sorted_messages() -> list[Case]:
    """As a neighbour list has them."""
    shuffled = next(case for case in indexing() if case.name == "messages_sum_uniform")
    return [replace(shuffled, name="messages_sum_sorted", distribution="sorted")]


def weighted_edges() -> list[Case]:
    """The tables are larger than a GPU's cache, and the edges seldom read a row twice."""
    edges = Case(
        "",
        "gather_scatter",
        [1_000_000, 64],
        indices_shape=[800_000],
        distribution="sorted",
        reduce="sum",
        is_weighted=True,
    )
    bags = replace(edges, op="gather_reduce", bags=64_000)
    return [
        replace(bags, name="weighted_bags"),
        replace(
            bags,
            name="weighted_bags_256",
            shape=[250_000, 256],
            indices_shape=[200_000],
            bags=16_000,
        ),
        replace(edges, name="edges_sorted", shape=[64_000, 64]),
        replace(edges, name="edge_dots", op="gather_dot", indices_shape=[400_000]),
    ]


def scaled(case: Case, traffic: int) -> Case:
    """With its leading axis grown until it moves at least this many bytes."""
    times = math.ceil(traffic / case.traffic())
    shape, indices_shape = list(case.shape), list(case.indices_shape)
    shape[0] *= times
    if indices_shape and (case.batch_dims or case.axis == 0 or case.op == "gather_elements"):
        indices_shape[0] *= times
    counts = {"size": case.size * times, "bags": case.bags * times}
    return replace(case, shape=shape, indices_shape=indices_shape, **counts)


def cases(traffic: int) -> list[Case]:
    """Each float32 case in bfloat16 too. Those that differ only in batch size are one.

    The layers of real networks come first, since a run may be cut short.
    """
    dtypes = {"float32": ["float32", "bfloat16"], "uint8": ["uint8"], "quint8": ["uint8"]}
    distinct = {
        repr(replace(case, name="", shape=case.shape[1:])): case
        for case in workloads()
        + indexing()
        + sorted_messages()
        + weighted_edges()
        + adaptive()
        + other_windows()
        + other_gathers()
        + extras()
    }
    return [
        scaled(replace(GpuCase(**asdict(case)), dtype=dtype), traffic)
        for case in distinct.values()
        for dtype in dtypes.get(case.dtype, [])
    ]
