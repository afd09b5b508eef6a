"""The CPU benchmark's cases and its driver. Nothing here depends on a time."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import torch_ops
from benchmarks import cases, extremes, models, pytorch, worker
from benchmarks.__main__ import parse_arguments
from benchmarks.cases import Case
from benchmarks.report import BASELINE, COPY, OURS, STOCK, Row, rounded, summary, table, worst_cases
from benchmarks.search import search_cases

ROOT = Path(__file__).parents[2]
SEARCH = search_cases()
# Min pooling has max pooling's kernels, so the search need not draw it.
CASES = [*SEARCH, *(case for case in cases.minima() if case.op == "min_pool")]
OPERATORS = sorted({case.op for case in CASES})


def test_the_search_is_seeded_and_has_every_operator():
    assert search_cases() == SEARCH != search_cases(seed=1)
    functions = {
        name.rstrip("123d") for name in torch_ops.__all__ if callable(getattr(torch_ops, name))
    }
    drawn = {op.rstrip("123d") for op in OPERATORS}
    for_models = {"Acceleration", "accelerate", "convert", "decompositions", "explain"}
    on_edges = {
        "gather_dot",
        "gather_scatter",
        "group",
        "scatter_softmax",
    }  # the graph suite has these
    assert functions - drawn - for_models - on_edges == {
        "build_info",
        "empty_cache",
        "quantized_avg_pool",
    }
    assert any(case.dtype == "quint8" for case in SEARCH)  # which the last one serves


@pytest.mark.parametrize("op", OPERATORS)
def test_a_result_is_checked_before_it_is_timed(op):
    floats = (case for case in CASES if case.op == op and case.dtype == "float32")
    case = min(floats, key=Case.traffic)
    result, *gradient = pytorch.run(case, pytorch.ours(case), case.inputs())()
    worker.check(case, [result, *gradient], is_ours=True)
    with pytest.raises(AssertionError):
        worker.check(case, [result + 1, *gradient], is_ours=True)


def test_figures_have_two_significant_digits():
    values = [0.0438, 0.996, 1.04, 9.96, 185.72, -0.55, 0]
    assert list(map(rounded, values)) == ["0.044", "1.0", "1.0", "10", "190", "-0.55", "0.0"]


def test_the_summary_gives_means_worst_cases_and_losses():
    named = {case.label: case for case in cases.workloads()}
    rows = [
        Row(named["resnet_stem CF train"], {COPY: 1, OURS: 4, STOCK: 32, "XNNPACK": 1}),
        Row(named["resnet_stem_uint8 CL"], {COPY: 1, OURS: 2}),  # stock refuses it
        Row(named["topk_logits"], {COPY: 2, OURS: 2, STOCK: 1}),
    ]
    assert summary("workloads", rows) == [
        "speed / stock: geometric mean 2.0 of 2, worst 0.50 (topk_logits)",
        "speed / stock, pooling: geometric mean 8.0 of 1, worst 8.0 (resnet_stem CF train)",
        "speed / stock, gather: geometric mean 0.50 of 1, worst 0.50 (topk_logits)",
        "time / copy: geometric mean 2.0 of 3, worst 4.0 (resnet_stem CF train)",
        "time / copy, training: geometric mean 4.0 of 1, worst 4.0 (resnet_stem CF train)",
        "where we lose to stock by more than 5%: 1 of 2 (topk_logits 0.50)",
        "speed / best peer: geometric mean 0.35 of 2, worst 0.25 (resnet_stem CF train)",
        "where we lose to the best peer by more than 5%: 2 of 2"
        " (resnet_stem CF train 0.25, topk_logits 0.50)",
    ]
    last = [cell.strip() for cell in table(rows).splitlines()[-1].strip("|").split("|")]
    assert last == ["topk_logits", "2000", "2000", "1000", "", "1.0", "0.50", "0.50"]


def test_a_baseline_is_no_peer():
    row = Row(cases.workloads()[0], {COPY: 1, OURS: 2, BASELINE: 3})
    assert row.over_best_peer is None
    assert "speed / baseline: geometric mean 1.5 of 1" in "".join(summary("workloads", [row]))


def test_the_summaries_of_overhead_and_of_growth():
    tiny = Row(extremes.tiny()[0], {COPY: 1e-6, OURS: 6e-6, STOCK: 4e-6})
    assert summary("tiny", [tiny]) == [
        "tiny_max_pool: 2.0 microseconds added to stock's 4.0, time / stock 1.5"
    ]
    assert summary("search", [tiny]) == []
    small, grown = extremes.scaling()[:2]
    assert summary("scaling", [Row(small, {OURS: 1}), Row(grown, {OURS: 12})]) == [
        "max_pool x10 batch: growth of time / growth of work 1.2"
    ]


def test_the_summary_of_whole_models():
    rows = [
        models.Measurement(name, "training CL", (1, 1), speed, 4, reached, (0.5, share), (0, 0))
        for name, speed, reached, share in [("won", 4.5, 4, 0.01), ("lost", 0.5, 3, 0.05)]
    ]
    assert models.summary(rows) == [
        "training CL, speed / stock: geometric mean 1.5 of 2, worst 0.50 (lost)",
        "training CL, where we lose to stock by more than 5%: 1 of 2 (lost 0.50)",
        "training CL, 7 of 8 calls run our kernels",
        "training CL, pooling still takes 3% of the time, on average",
    ]


@pytest.mark.extended
def test_the_worst_case_is_printed_in_a_form_that_runs_again(tmp_path):
    lost, won, brief = sorted(SEARCH, key=Case.traffic)[:3]
    times = [(won, 1e-3, 2e-3), (brief, 1e-3, 1e-5), (lost, 1e-3, 1e-4)]
    rows = [Row(case, {COPY: 1, OURS: ours, STOCK: stock}) for case, ours, stock in times]
    arguments = worst_cases(rows, count=1).splitlines()[-1].removeprefix("--case ").strip("'")
    assert Case(**json.loads(arguments)) == lost

    record = tmp_path / "times.json"
    options = ["--rounds", "1", "--json", record, "--case", arguments]
    subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=ROOT, check=True)
    seconds = json.loads(record.read_text())["seconds"]["given"]
    assert set(seconds[lost.label]) == {COPY, OURS, STOCK}


def test_the_docs_give_only_options_that_exist():
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    commands = re.findall(r"make bench ARGS=[^`\n]*", text)
    assert commands
    for command in commands:
        options = shlex.split(command, comments=True)[2].removeprefix("ARGS=")
        parse_arguments(shlex.split(options))
