"""The suite that times torch_ops.torch_scatter. Nothing here depends on a time."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from benchmarks import scatters
from benchmarks.scatter_cases import FUNCTIONS, ScatterCase, scatter_cases
from torch_ops import torch_scatter


def test_the_cases_run_and_cover_every_function():
    cases = scatter_cases(count=200)
    assert {case.function for case in cases} == set(FUNCTIONS)
    for case in cases:
        results = replace(case, elements=9, bins=4).call(torch_scatter)()
        is_of_elements = case.trains != case.function.startswith("gather")
        is_of_elements |= "softmax" in case.function
        length = results[0].shape[case.layout[0].index("E")]
        assert length == 9 if is_of_elements else length <= 4, case.label


def test_a_peer_that_disagrees_is_noticed():
    case = ScatterCase("scatter_sum", ("EW", "E"), 9, 4, 2)
    scatters.check(case, torch_scatter)
    with pytest.raises(AssertionError):
        scatters.check(case, SimpleNamespace(scatter_sum=torch_scatter.scatter_mean))


def test_only_long_calls_count_as_lost():
    short, long, won = (ScatterCase("scatter_sum", ("EW", "E"), n, 4, 2) for n in (1, 2, 3))
    lines = scatters.summary({short: (1e-5, 2e-5), long: (1e-3, 2e-3), won: (1.0, 1 / 32)})
    assert "geometric mean 2.0 of 3" in lines[0]
    assert f"1 of 2 ({long.label} 0.50)" in lines[-1]
