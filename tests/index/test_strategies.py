"""Each strategy of gather and of its adjoint, forced, against the reference."""

import pytest
import torch

from tests.support.helpers import small_integers
from tests.support.moves import check_moves
from tests.support.strategies import CPU, EVERYWHERE, probe, skip_unless_among


@pytest.mark.parametrize("slice_shape", [(), (3,), (7,)], ids=str)
@pytest.mark.parametrize(
    ("strategy", "builds"),
    [
        ("plain", EVERYWHERE),
        ("streamed", CPU),
        ("strided", EVERYWHERE),
        ("sorted", EVERYWHERE),
        ("unsorted", CPU),
    ],
)
def test_a_forced_strategy_runs_and_is_right(device, strategy, builds, slice_shape):
    skip_unless_among(builds, device)
    indices = torch.randint(-2, 13, (2, 50), device=device)
    for dtype in (torch.float32, torch.bfloat16, torch.float64):
        params = small_integers((2, 3, 11, *slice_shape), dtype, device)
        with probe(strategy) as ran:
            check_moves("gather", params, indices, 2, 1, out_of_range="zero")
        assert strategy in ran
        assert len(ran) == 2  # one forward, and one backward
