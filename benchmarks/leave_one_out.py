"""What each CPU strategy and special case gains: every case is timed without each one it uses."""

import argparse
import math
import warnings
from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean

import torch

import torch_ops
from benchmarks import cases, extremes, pytorch
from benchmarks.cases import Case
from benchmarks.peers import Call
from benchmarks.random_layers import random_cases
from benchmarks.report import LOSS, markdown
from benchmarks.search import search_cases
from benchmarks.worker import median_seconds

SUITES = {
    "workloads": cases.workloads,
    "adaptive": cases.adaptive,
    "indexing": cases.indexing,
    "backward": cases.backward,
    "random": random_cases,
    "cliffs": extremes.cliffs,
    "sliding": extremes.sliding,
    "search": search_cases,
}
TURN_SECONDS = 0.002
NOISE = 1.15  # a case that slows down by less is not counted as lost to stock
SHORTEST_STOCK_SECONDS = 20e-6  # shorter calls are mostly overhead


@dataclass(frozen=True)
class Trial:
    suite: str
    family: str
    slowdowns: dict[str, float]  # the time without each name, over the time with all
    losses: set[str]  # the names without which stock is quicker


def _turn(call: Call, left_out: str | None) -> tuple[float, list[str]]:
    """The time, and what ran."""
    torch.ops.torch_ops._begin_probe(None, left_out)
    try:
        seconds = median_seconds(call, TURN_SECONDS)
    finally:
        strategies, special_cases = torch.ops.torch_ops._end_probe()
    return seconds, [*strategies, *special_cases]


def _stock_seconds(case: Case, inputs: list[torch.Tensor]) -> float:
    try:
        return median_seconds(pytorch.run(case, pytorch.stock(case), inputs), TURN_SECONDS)
    except RuntimeError:  # stock refuses some, such as large images of bytes in channels-last
        return math.inf


def try_case(suite: str, case: Case, rounds: int) -> Trial:
    inputs = case.inputs()
    call = pytorch.run(case, pytorch.ours(case), inputs)
    # A chooser's general strategy runs even when it is left out.
    optional = [name for name in _turn(call, None)[1] if name not in _turn(call, name)[1]]
    turns = defaultdict(list)
    for name in [None, *optional] * rounds:
        turns[name].append(_turn(call, name)[0])
    ours = min(turns[None])
    slowdowns = {name: min(turns[name]) / ours for name in optional}

    losses = {name for name in optional if slowdowns[name] > NOISE}
    if losses:
        stock = _stock_seconds(case, inputs)
        is_level = stock > SHORTEST_STOCK_SECONDS and stock / ours >= LOSS
        losses = {name for name in losses if is_level and stock / min(turns[name]) < LOSS}
    return Trial(suite, case.family, slowdowns, losses)


def table(trials: list[Trial]) -> str:
    """A mean is over a suite's cases of one family, whether or not they use the name."""
    suites = list(dict.fromkeys(trial.suite for trial in trials))
    lines = [["Left out", *suites, "Worst", "Losses"]]
    for family, name in sorted({(t.family, name) for t in trials for name in t.slowdowns}):
        members = [trial for trial in trials if trial.family == family]
        means = []
        for suite in suites:
            found = [trial.slowdowns.get(name) for trial in members if trial.suite == suite]
            means.append(f"{geometric_mean(x or 1 for x in found):.2f}" if any(found) else "")
        worst = max(trial.slowdowns.get(name, 0) for trial in members)
        losses = sum(name in trial.losses for trial in members)
        lines.append([f"{family}: {name}", *means, f"{worst:.1f}", str(losses)])
    return markdown(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.leave_one_out", description=__doc__)
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*quantized tensor creation")
    print(torch_ops.build_info(), flush=True)
    chosen = [(suite, case) for suite in arguments.suite for case in SUITES[suite]()]
    print(table([try_case(suite, case, arguments.rounds) for suite, case in chosen]))


if __name__ == "__main__":
    main()
