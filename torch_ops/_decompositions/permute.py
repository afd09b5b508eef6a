"""Depth-to-space and its inverse, as permutations of split axes."""

import math

from torch import Tensor

from torch_ops._decompositions.tensors import laid_out


def _blocks(input: Tensor, block_size: list[int] | int) -> list[int]:
    given = [block_size] if isinstance(block_size, int) else list(block_size)
    return given * (input.dim() - 2) if len(given) == 1 else given


def _depth_order(rank: int, mode: str) -> list[int]:
    """The axes of (N, C, size, block, size, block, ...), as the depth form orders them."""
    sizes, blocks = range(2, 2 + 2 * rank, 2), range(3, 2 + 2 * rank, 2)
    return [0, *blocks, 1, *sizes] if mode == "dcr" else [0, 1, *blocks, *sizes]


def depth_to_space(input: Tensor, block_size: list[int] | int, mode: str) -> Tensor:
    blocks = _blocks(input, block_size)
    pairs = list(zip(input.shape[2:], blocks, strict=True))
    leading = [input.shape[0], input.shape[1] // math.prod(blocks)]
    shape = leading + [size for pair in pairs for size in pair]
    order = _depth_order(len(blocks), mode)
    cells = input.view([shape[axis] for axis in order]).movedim(list(range(len(order))), order)
    return laid_out(cells).view(leading + [size * block for size, block in pairs])


def space_to_depth(input: Tensor, block_size: list[int] | int, mode: str) -> Tensor:
    blocks = _blocks(input, block_size)
    batch, channels, *spatial = input.shape
    pairs = [(size // block, block) for size, block in zip(spatial, blocks, strict=True)]
    cells = input.view(batch, channels, *(size for pair in pairs for size in pair))
    shape = [batch, channels * math.prod(blocks), *(size for size, _ in pairs)]
    return laid_out(cells.permute(_depth_order(len(blocks), mode))).view(shape)
