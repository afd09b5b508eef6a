"""Times runtimes by turns, so that a shared machine's changing speed touches them all alike.

Each has a process, which is stopped between its turns, because idle runtimes' threads spin.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from operator import truediv
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.cases import Case
from benchmarks.report import ACCELERATED, BASELINE, OURS, Row
from benchmarks.worker import OWN_THREADS, PREFIX

# A case that is lost, or won by less than this, is timed for four times as many turns.
CLOSE = 1.15


class Contender:
    def __init__(self, runtime: str, process: subprocess.Popen[str]) -> None:
        self.runtime, self.process = runtime, process

    def ask(self, **request: object) -> dict[str, Any]:
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith(PREFIX):
                self.process.send_signal(signal.SIGSTOP)
                return json.loads(line[len(PREFIX) :])
        sys.exit(f"{self.runtime} has died on {request}")

    def takes(self, case: Case, turn: float) -> bool:
        answer = self.ask(case=asdict(case), turn=turn)
        if "problem" in answer:
            print(f"\r{self.runtime} fails {case.arguments}: {answer['problem']}", file=sys.stderr)
        return "is_ready" in answer


@contextmanager
def _started(runtime: str, threads: int, checkout: Path | None = None) -> Iterator[Contender]:
    environment = {
        **os.environ,
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_ENABLE_ONEDNN_OPTS": "1",
        "TF_NUM_INTRAOP_THREADS": str(threads),
        # Or two threads may wake on one core. Other thread pools would inherit the first's core.
        "OMP_PROC_BIND": str(runtime not in OWN_THREADS),
    }
    command = [sys.executable, "-m", "benchmarks.worker", runtime, str(threads)]
    name = BASELINE if checkout else OURS if runtime == ACCELERATED else runtime
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=checkout, env=environment, **pipes) as process:
        try:
            yield Contender(name, process)
        finally:
            process.send_signal(signal.SIGCONT)


def _summary(case: Case, turns: dict[str, list[float]]) -> Row:
    """Compares turn by turn: the machine's speed drifts by more than close contenders differ."""
    ours = turns.get(OURS, [])
    ratios = {name: median(map(truediv, times, ours)) for name, times in turns.items() if ours}
    return Row(case, {name: ratio * median(ours) for name, ratio in ratios.items()})


def _race(case: Case, contenders: list[Contender], rounds: int, turn: float) -> Row:
    ready = [contender for contender in contenders if contender.takes(case, turn)]
    turns: dict[str, list[float]] = {contender.runtime: [] for contender in ready}
    for done in range(4 * rounds):
        if done == rounds and (_summary(case, turns).over_best_peer or CLOSE) >= CLOSE:
            break
        for contender in ready:
            turns[contender.runtime].append(contender.ask(turn=turn)["seconds"])
    return _summary(case, turns)


def time_cases(
    cases: list[Case],
    runtimes: list[str],
    threads: int,
    rounds: int,
    turn: float,
    baseline: Path | None = None,
) -> list[Row]:
    """A turn lasts at least `turn` seconds, and gives the median of its calls."""
    rows = []
    with ExitStack() as stack:
        contenders = [stack.enter_context(_started(runtime, threads)) for runtime in runtimes]
        if baseline:
            ours = ACCELERATED if ACCELERATED in runtimes else OURS
            contenders.append(stack.enter_context(_started(ours, threads, baseline)))
        for case in cases:
            rows.append(_race(case, contenders, rounds, turn))
            if sys.stderr.isatty():
                print(f"\r{len(rows)}/{len(cases)}", end="", file=sys.stderr, flush=True)
    return rows
