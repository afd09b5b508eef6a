"""Depth and space in naive NumPy, written from their definitions, and sample calls."""

import math

import numpy as np

from tests.support.helpers import channels_last
from tests.support.sample import Sample


def block_parts(channels, blocks, mode):
    """Pairs of (depth-form channels, space-form cells) that hold the same elements."""
    cells = math.prod(blocks)
    every = slice(None)
    for number, cell in enumerate(np.ndindex(*blocks)):
        depth = (
            slice(number * channels, (number + 1) * channels)
            if mode == "DCR"
            else slice(number, None, cells)
        )
        yield (
            (every, depth),
            (every, every, *(slice(i, None, b) for i, b in zip(cell, blocks, strict=True))),
        )


def depth_to_space(x, block_size, mode="DCR"):
    blocks = np.broadcast_to(block_size, x.ndim - 2)
    channels = x.shape[1] // math.prod(blocks)
    result = np.zeros((len(x), channels, *(x.shape[2:] * blocks)), x.dtype)
    for depth, space in block_parts(channels, blocks, mode):
        result[space] = x[depth]
    return result


def space_to_depth(x, block_size, mode="DCR"):
    blocks = np.broadcast_to(block_size, x.ndim - 2)
    result = np.zeros((len(x), x.shape[1] * math.prod(blocks), *(x.shape[2:] // blocks)), x.dtype)
    for depth, space in block_parts(x.shape[1], blocks, mode):
        result[depth] = x[space]
    return result


SAMPLES = [
    Sample("depth_to_space", (2, 8, 2, 3), ([2],)),
    Sample("depth_to_space", (2, 12, 2, 2), ([3, 2], "CRD"), {}, channels_last),
    Sample("depth_to_space", (2, 6, 4), ([3],), {}, channels_last),
    Sample("space_to_depth", (2, 2, 4, 6), ([2], "DCR"), {}, channels_last),
    Sample("space_to_depth", (2, 2, 4, 2, 4), ([2, 1, 2], "CRD")),
]
