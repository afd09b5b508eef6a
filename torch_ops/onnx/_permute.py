"""Depth and space as ONNX nodes."""

import math

from onnxscript.ir import DataType

from torch_ops.onnx._graph import Value, ints, op, reshape, size


def _blocks(input: Value, block_size: int | list[int]) -> list[int]:
    blocks = [block_size] if isinstance(block_size, int) else list(block_size)
    return blocks * ((len(input.shape) - 2) // len(blocks))


def _has_block_node(input: Value, blocks: list[int]) -> bool:
    """ONNX's nodes take square blocks of an image, and ONNX Runtime's take few types."""
    is_square = len(blocks) == 2 and blocks[0] == blocks[1]
    return is_square and input.dtype in (DataType.FLOAT16, DataType.FLOAT, DataType.DOUBLE)


def _split_axes(rank: int, mode: str) -> tuple[list[str], list[str]]:
    """Names for the axes of the depth form and of the space form, with each block split off."""
    sizes = [f"size{axis}" for axis in range(rank)]
    blocks = [f"block{axis}" for axis in range(rank)]
    depth = [*blocks, "channels"] if mode.upper() == "DCR" else ["channels", *blocks]
    space = [name for pair in zip(sizes, blocks, strict=True) for name in pair]
    return ["batch", *depth, *sizes], ["batch", "channels", *space]


def _rearrange(input: Value, blocks: list[int], mode: str, to_space: bool) -> Value:
    cells, spatial = math.prod(blocks), op.Shape(input, start=2)
    sizes = {"batch": size(input, 0), "channels": op.Div(size(input, 1), cells if to_space else 1)}
    for axis, block in enumerate(blocks):
        sizes[f"block{axis}"] = ints(block)
        sizes[f"size{axis}"] = op.Div(size(input, axis + 2), 1 if to_space else block)

    depth, space = _split_axes(len(blocks), mode)
    source, target = (depth, space) if to_space else (space, depth)
    split = reshape(input, *(sizes[name] for name in source))
    moved = op.Transpose(split, perm=[source.index(name) for name in target])
    if to_space:
        return reshape(moved, sizes["batch"], sizes["channels"], op.Mul(spatial, ints(*blocks)))
    channels = op.Mul(sizes["channels"], cells)
    return reshape(moved, sizes["batch"], channels, op.Div(spatial, ints(*blocks)))


def depth_to_space(input: Value, block_size: int | list[int], mode: str) -> Value:
    blocks = _blocks(input, block_size)
    if _has_block_node(input, blocks):
        return op.DepthToSpace(input, blocksize=blocks[0], mode=mode.upper())
    return _rearrange(input, blocks, mode, to_space=True)


def space_to_depth(input: Value, block_size: int | list[int], mode: str) -> Value:
    blocks = _blocks(input, block_size)
    if _has_block_node(input, blocks) and mode.upper() == "DCR":
        return op.SpaceToDepth(input, blocksize=blocks[0])
    return _rearrange(input, blocks, mode, to_space=False)
