"""Depth and space values and gradients against the reference."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.helpers import (
    ANY_STRIDES,
    LAYOUTS,
    MOVABLE,
    channels_last,
    small_integers,
)
from tests.support.moves import check_moves


@given(
    st.lists(st.sampled_from([1, 2, 2, 3, 4, 5, 8]), min_size=1, max_size=3),
    st.sampled_from(["DCR", "CRD"]),
    st.sampled_from(MOVABLE),
    st.sampled_from([channels_last] * 3 + ANY_STRIDES),
    st.data(),
)
def test_depth_and_space_match_reference(device, blocks, mode, dtype, layout, data):
    sizes = [data.draw(st.integers(1, 3)) for _ in range(len(blocks) + 2)]
    sizes[data.draw(st.sampled_from([1, -1]))] = data.draw(
        st.sampled_from([2, 3, 4, 7, 8, 9, 15, 16, 17, 33, 63, 64, 65])
    )
    depth = (sizes[0], sizes[1] * math.prod(blocks), *sizes[2:])
    space = (*sizes[:2], *(size * block for size, block in zip(sizes[2:], blocks, strict=True)))
    check_moves("depth_to_space", layout(small_integers(depth, dtype, device)), blocks, mode)
    check_moves("space_to_depth", layout(small_integers(space, dtype, device)), blocks, mode)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize("blocks", [[2], [3], [4], [5], [8], [2, 2], [3, 3], [2, 2, 2]], ids=str)
def test_depth_and_space_at_every_element_size(device, blocks, mode, layout):
    cells = math.prod(blocks)
    for dtype in (torch.uint8, torch.int16, torch.float32, torch.int64, torch.complex128):
        for channels, width in [(67, 3), (3, 67)]:
            shape = (2, channels * cells, *[2] * (len(blocks) - 1), width)
            check_moves(
                "depth_to_space",
                layout(small_integers(shape, dtype, device, limit=100)),
                blocks,
                mode,
            )
    long_row = layout(torch.randn(1, 2 * cells, *[1] * (len(blocks) - 1), 20_001, device=device))
    check_moves("depth_to_space", long_row, blocks, mode)
