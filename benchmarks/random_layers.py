"""Seeded cases that are like layers of networks."""

import math
import random
from dataclasses import replace

import torch

from benchmarks.cases import Case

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


def random_cases(count: int = 200, seed: int = 0) -> list[Case]:
    """Seeded cases of 1 to 64 MB that stock PyTorch can run. They keep the tuning general."""
    rng = random.Random(seed)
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
