"""The graph suite's cases and its summary. Nothing here depends on a time."""

from dataclasses import replace

import pytest

from benchmarks import graphs
from benchmarks.graph_cases import BAGS, COMPILED, CSR, EAGER, OURS, GraphCase, graph_cases

KINDS = {(case.task, case.dtype, case.trains): case for case in graph_cases()}


@pytest.mark.parametrize("case", KINDS.values(), ids=lambda case: case.label)
def test_every_way_gives_the_same_result(case):
    small = replace(case, width=16, nodes=20, edges=60)
    calls = {name: call for name, call in small.calls().items() if name != COMPILED}
    for call in calls.values():
        graphs.check(small, calls | {OURS: call})
    with pytest.raises(AssertionError):
        graphs.check(small, calls | {OURS: lambda: [2 * part for part in calls[OURS]()]})


def test_the_summary_compares_with_the_fastest_peer():
    rows = {
        GraphCase("sorted", 4): {OURS: 1, CSR: 8, BAGS: 4},
        GraphCase("sorted", 8): {OURS: 1, CSR: 1, BAGS: 4},
        GraphCase("shuffled", 16): {OURS: 1, CSR: 9, EAGER: 9},  # too narrow to count
        GraphCase("shuffled", 32): {OURS: 2, CSR: 1, EAGER: 40, COMPILED: 24},
    }
    assert [line.partition(": ")[2].partition(", worst")[0] for line in graphs.summary(rows)] == [
        "geometric mean 2.0 of 2",
        "geometric mean 0.50 of 1",
        "geometric mean 12 of 1",
    ]


def test_hubs_have_many_edges():
    degrees = [
        GraphCase("group", degrees=kind).ends()[1].bincount() for kind in ("uniform", "hubs")
    ]
    assert degrees[0].max() < 40 < 20_000 < degrees[1].max()
