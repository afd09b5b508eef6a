"""Times the operators on edges beside stock's ways, which take turns in one process."""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from operator import truediv
from statistics import median

import torch

import torch_ops
from benchmarks.graph_cases import (
    BAGS,
    COMPILED,
    CSR,
    EAGER,
    OURS,
    Call,
    GraphCase,
    graph_cases,
    grown_cases,
)
from benchmarks.report import markdown, mean_and_worst, rounded

TURN_SECONDS = 0.03
Seconds = dict[str, float]


def timed_turn(call: Callable[[], object]) -> float:
    """The median of its calls."""
    taken: list[float] = []
    while sum(taken) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        taken.append(time.perf_counter() - start)
    return median(taken)


def check(case: GraphCase, calls: dict[str, Call]) -> None:
    """Ours against a peer. Stock's bfloat16 sums stall at a hub, so the peer runs in float32."""
    peers = calls if case.dtype == "float32" else replace(case, dtype="float32").calls()
    peer = next(name for name in peers if name != OURS)
    tolerance = 1e-3 if case.dtype == "float32" else 5e-2
    for actual, expected in zip(calls[OURS](), peers[peer](), strict=True):
        slack = tolerance * expected.abs().max().item() if expected.is_floating_point() else 0
        torch.testing.assert_close(actual, expected, check_dtype=False, rtol=0, atol=slack)


def measure(case: GraphCase, rounds: int) -> Seconds:
    """Compares turn by turn, as turns.py does."""
    calls = case.calls()
    check(case, calls)
    for call in calls.values():
        call()
    turns = [{name: timed_turn(call) for name, call in calls.items()} for _ in range(rounds)]
    ours = [turn[OURS] for turn in turns]
    return {
        name: median(map(truediv, (turn[name] for turn in turns), ours)) * median(ours)
        for name in calls
    }


def _speed(seconds: Seconds, *peers: str) -> float:
    """Over the fastest of them."""
    return min(seconds[name] for name in peers if name in seconds) / seconds[OURS]


def summary(rows: dict[GraphCase, Seconds]) -> list[str]:
    def line(
        title: str, task: str, *peers: str, trains: bool = False, width: int = 1, size: str = ""
    ) -> list[str]:
        chosen = (c for c in rows if (c.task, c.size, c.trains) == (task, size, trains))
        speeds = {case.label: _speed(rows[case], *peers) for case in chosen if case.width >= width}
        kind = " ".join(filter(None, [task, size, "train" * trains]))
        return mean_and_worst(f"{kind}, speed / {title}", speeds)

    lines = line("the faster of CSR and embedding_bag", "sorted", CSR, BAGS, size="large")
    for trains in (False, True):
        lines += line("the faster of CSR and embedding_bag", "sorted", CSR, BAGS, trains=trains)
        lines += line("presorted, from width 32", "shuffled", CSR, BAGS, trains=trains, width=32)
        lines += line(
            "three calls, eager or compiled, from width 32",
            "shuffled",
            EAGER,
            COMPILED,
            trains=trains,
            width=32,
        )
    lines += line("stock", "attention", EAGER, trains=True)
    return lines + line("stock", "dot", EAGER) + line("argsort", "group", "argsort")


def table(rows: dict[GraphCase, Seconds]) -> str:
    names = list(dict.fromkeys(name for seconds in rows.values() for name in seconds))
    cells = (
        [case.label, *(rounded(seconds[name] * 1e3) if name in seconds else "" for name in names)]
        for case, seconds in rows.items()
    )
    return markdown([["case", *names], *cells])


def _growth(case: GraphCase, rounds: int) -> tuple[float, float]:
    """The seconds of a training step, and how many times as fast as on one thread that is."""
    (sources, targets), weights = case.ends(), case.random(case.edges).requires_grad_()
    x = case.random(case.nodes, case.width).requires_grad_()
    everyone = torch.get_num_threads()

    def seconds(threads: int) -> float:
        torch.set_num_threads(threads)
        return timed_turn(
            lambda: torch.autograd.grad(
                torch_ops.gather_scatter(x, sources, targets, case.nodes, weights=weights),
                (x, weights),
                x.detach(),
            )
        )

    pairs = [(seconds(1), seconds(everyone)) for _ in range(rounds)]
    return median(taken for _, taken in pairs), median(alone / taken for alone, taken in pairs)


def growth(rounds: int) -> str:
    measured = {name: _growth(case, rounds) for name, case in grown_cases().items()}
    first, _ = next(iter(measured.values()))
    cells = (
        [name, *map(rounded, (taken * 1e3, taken / first, gain))]
        for name, (taken, gain) in measured.items()
    )
    return markdown([["training step", "ms", "time / the first", "speed / one thread"], *cells])


def run(pattern: str, rounds: int) -> dict[str, Seconds]:
    rows = {case: measure(case, rounds) for case in graph_cases() if re.search(pattern, case.label)}
    if rows:
        print(f"\ngraphs, in milliseconds\n\n{table(rows)}\n", *summary(rows), sep="\n", flush=True)
    recorded = {case.label: seconds for case, seconds in rows.items()}
    if re.search(pattern, "growth"):
        print(f"\n{growth(rounds)}")
        recorded["growth"] = {}
    return recorded
