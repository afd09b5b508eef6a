"""The CPU benchmark's cases and its driver. Nothing here depends on a time."""

import json

import pytest

import torch_ops
from benchmarks import pytorch, worker
from benchmarks.cases import Case
from benchmarks.report import OURS, STOCK, Row, worst_cases
from benchmarks.search import search_cases
from tests.support.helpers import run_python

SEARCH = search_cases()
OPERATORS = sorted({case.op for case in SEARCH})


def test_the_search_is_seeded_and_has_every_operator():
    assert search_cases() == SEARCH != search_cases(seed=1)
    functions = {
        name.rstrip("123d") for name in torch_ops.__all__ if callable(getattr(torch_ops, name))
    }
    drawn = {op.rstrip("123d") for op in OPERATORS}
    for_models = {"Acceleration", "accelerate", "convert", "decompositions", "explain"}
    assert functions - drawn - for_models == {"build_info", "quantized_avg_pool"}
    assert any(case.dtype == "quint8" for case in SEARCH)  # which the last one serves


@pytest.mark.parametrize("op", OPERATORS)
def test_a_result_is_checked_before_it_is_timed(op):
    floats = (case for case in SEARCH if case.op == op and case.dtype == "float32")
    case = min(floats, key=Case.traffic)
    result, *gradient = pytorch.run(case, pytorch.ours(case), case.inputs())()
    worker.check(case, [result, *gradient], is_ours=True)
    with pytest.raises(AssertionError):
        worker.check(case, [result + 1, *gradient], is_ours=True)


def test_the_worst_case_is_printed_in_a_form_that_runs_again(tmp_path):
    lost, won, brief = sorted(SEARCH, key=Case.traffic)[:3]
    times = [(won, 1e-3, 2e-3), (brief, 1e-3, 1e-5), (lost, 1e-3, 1e-4)]
    rows = [Row(case, {"floor": 1, OURS: ours, STOCK: stock}) for case, ours, stock in times]
    arguments = worst_cases(rows, count=1).splitlines()[-1].removeprefix("--case ").strip("'")
    assert Case(**json.loads(arguments)) == lost

    record = tmp_path / "times.json"
    run_python("-m", "benchmarks", "--rounds", "1", "--json", record, "--case", arguments)
    seconds = json.loads(record.read_text())["seconds"]["given"]
    assert set(seconds[lost.label]) == {"floor", OURS, STOCK}
