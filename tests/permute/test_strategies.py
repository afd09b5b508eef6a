"""Each strategy of depth and space, forced, against the reference."""

import pytest
import torch

from tests.support.helpers import channels_last, contiguous, small_integers
from tests.support.moves import check_moves
from tests.support.strategies import (
    CPU,
    CUDA,
    assert_special_case_is_optional,
    probe,
    skip_unless_among,
)


@pytest.mark.parametrize(
    ("strategy", "builds", "layout", "channels", "blocks", "mode"),
    [
        ("copied", CPU, channels_last, 3, [2, 2], "DCR"),
        ("copied", CPU, contiguous, 3, [2, 1], "CRD"),
        ("zipped", CPU, contiguous, 3, [2, 3], "DCR"),
        ("zipped", CPU, channels_last, 3, [2, 2], "CRD"),
        ("zipped", CPU, channels_last, 40, [3, 3], "CRD"),
        ("tabled", CPU, contiguous, 3, [2, 2], "DCR"),
        ("tabled", CPU, channels_last, 3, [2, 2], "DCR"),
        ("packed", CUDA, contiguous, 4, [2, 2], "DCR"),
        ("exchanged", CUDA, contiguous, 4, [2, 2], "DCR"),
        ("exchanged", CUDA, channels_last, 3, [3, 3], "CRD"),
        ("unpacked", CUDA, contiguous, 4, [2, 2], "DCR"),
    ],
)
def test_a_forced_strategy_runs_and_is_right(
    device, strategy, builds, layout, channels, blocks, mode
):
    skip_unless_among(builds, device)
    for dtype in (torch.float16, torch.float32):
        x = small_integers((4, channels, 4 * blocks[0], 40 * blocks[1]), dtype, device, limit=100)
        with probe(strategy) as ran:  # the gradient goes the other way
            check_moves("space_to_depth", layout(x), blocks, mode)
        assert ran == {strategy}


@pytest.mark.parametrize("layout", [contiguous, channels_last])
@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize(
    "shape", [(1, 1, 2, 3), (137, 5, 6, 9), (1, 2, 2, 3 * 1009), (2, 331, 2, 3)], ids=str
)
def test_a_table_serves_sizes_that_no_unit_divides(shape, mode, layout):
    for dtype in (torch.uint8, torch.int16, torch.float32, torch.int64, torch.complex128):
        with probe("tabled") as ran:
            x = layout(small_integers(shape, dtype, limit=100))
            check_moves("space_to_depth", x, [2, 3], mode)
        assert ran == {"tabled"}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_a_table_of_many_units_shuffles_them(dtype):
    skip_unless_among(["AVX512"] if dtype.itemsize == 2 else ["AVX2", "AVX512"], "cpu")
    x = small_integers((600, 4, 8, 8), dtype, limit=100)
    assert_special_case_is_optional(
        "shuffled_units", lambda: check_moves("space_to_depth", x, [2, 2], "CRD"), forced="tabled"
    )
