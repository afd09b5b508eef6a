"""Times torch_ops.torch_scatter beside the package that it replaces, by turns in one process."""

import importlib
import re
import sys
from dataclasses import replace
from operator import truediv
from statistics import median
from types import ModuleType

import torch

import torch_ops
from benchmarks.graphs import timed_turn
from benchmarks.report import losses, markdown, mean_and_worst, rounded
from benchmarks.scatter_cases import ScatterCase

Seconds = tuple[float, float]  # the peer's, and then ours
LONG_SECONDS = 100e-6
MOST_SHOWN = 30
CLOSE = 1.15  # a case that is lost, or won by less than this, gets four times as many turns


def check(case: ScatterCase, peer: ModuleType) -> None:
    """In float64 and without `out`, which avoids the faults that docs/porting.md lists."""
    exact = replace(case, dtype="float64", has_out=False)
    actual, expected = (exact.call(package)() for package in (torch_ops.torch_scatter, peer))
    torch.testing.assert_close(actual, [e.nan_to_num() for e in expected])


def measure(case: ScatterCase, peer: ModuleType, rounds: int) -> Seconds:
    check(case, peer)
    calls = [case.call(package) for package in (peer, torch_ops.torch_scatter)]
    if case.device == "cuda":
        calls = [lambda call=call: (call(), torch.cuda.synchronize()) for call in calls]
    turns: list[list[float]] = []
    for call in calls:
        call()
    for done in range(4 * rounds):
        if done == rounds and median(theirs / ours for theirs, ours in turns) >= CLOSE:
            break
        turns.append([timed_turn(call) for call in calls])
    ours = median(ours for _, ours in turns)
    return median(truediv(*turn) for turn in turns) * ours, ours


def table(rows: dict[ScatterCase, Seconds]) -> str:
    cells = (
        [case.label, *map(rounded, (theirs * 1e3, ours * 1e3, theirs / ours))]
        for case, (theirs, ours) in rows.items()
    )
    return markdown([["slowest calls", "torch_scatter ms", "ours ms", "speed"], *cells])


def summary(rows: dict[ScatterCase, Seconds]) -> list[str]:
    kinds = {
        "all calls": list(rows),
        "forward": [case for case in rows if not case.trains],
        "training": [case for case in rows if case.trains],
        "rows of one element": [case for case in rows if case.width == 1],
        "with out": [case for case in rows if case.has_out],
        "calls of over 100 µs": [case for case in rows if rows[case][0] > LONG_SECONDS],
    }
    lines = []
    for kind, cases in kinds.items():
        speeds = {case.label: truediv(*rows[case]) for case in cases}
        lines += mean_and_worst(f"{kind}, speed / torch_scatter", speeds)
    return lines + losses("torch_scatter, of those", speeds)


def run(cases: list[ScatterCase], pattern: str, rounds: int) -> dict[str, Seconds]:
    try:
        peer = importlib.import_module("torch_scatter")
    except ImportError:
        sys.exit("This suite needs torch_scatter. Run `make bench-torch-scatter`.")
    rows = {c: measure(c, peer, rounds) for c in cases if re.search(pattern, c.label)}
    long = [case for case in rows if rows[case][0] > LONG_SECONDS]
    slowest = sorted(long, key=lambda case: truediv(*rows[case]))[:MOST_SHOWN]
    print(f"\n{table({case: rows[case] for case in slowest})}\n", *summary(rows), sep="\n")
    return {case.label: seconds for case, seconds in rows.items()}
