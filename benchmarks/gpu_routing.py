"""Times stock's calls on a GPU with and without accelerate(), the host's share included."""

import argparse
import json
import random
import re
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import torch

import torch_ops
from benchmarks import pytorch
from benchmarks.cases import Case
from benchmarks.gpu_cases import GpuCase, cases, scaled
from benchmarks.gpu_timing import DEVICE, describe
from benchmarks.idiom_cases import Idiom, random_idioms
from benchmarks.processes import outcomes
from benchmarks.report import losses, markdown, mean_and_worst, rounded
from benchmarks.search import is_covered, routing_cases
from torch_ops._explain.trial import trial

ROUNDS = 3
TURN_SECONDS = 1e-3
accelerated = partial(torch_ops.accelerate, devices=[DEVICE])


@dataclass
class Row:
    """A pair has stock's seconds and then ours."""

    label: str
    kind: str
    seconds: tuple[float, float]
    host_seconds: tuple[float, float]
    is_taken: bool

    @property
    def speed(self) -> float:
        return self.seconds[0] / self.seconds[1]


def jobs(count: int, seed: int) -> list[Case | Idiom]:
    """From calls that are all overhead to ones of several times the cache, in a random order."""
    draw = random.Random(seed)
    layers = [case for case in cases(1) if is_covered(case) and case.dtype != "uint8"]
    drawn = [GpuCase(**asdict(case)) for case in routing_cases(2 * count, seed)]
    drawn = [case for case in drawn if case.op != "max_pool" or "float" in case.dtype]
    chosen = [*draw.sample(layers, min(count // 4, len(layers))), *drawn[: count * 3 // 8]]
    grown = [scaled(case, int(2 ** draw.uniform(22, 30))) for case in chosen]
    idioms = random_idioms(count - len(grown), seed, powers_of_two=(19, 28))
    return draw.sample([*grown, *(replace(idiom, device=DEVICE) for idiom in idioms)], count)


def timed_turn(call: Callable[[], object], count: int) -> tuple[float, float]:
    """Seconds a call: until the GPU has finished, and until the host has."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    queued = time.perf_counter()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count, (queued - start) / count


def measure(job: Case | Idiom) -> Row:
    if isinstance(job, Idiom):
        call, kind = job.call(), job.name
    else:
        call, kind = pytorch.run(job, pytorch.stock(job), job.inputs(DEVICE)), job.op
    call()
    count = max(int(TURN_SECONDS / timed_turn(call, 1)[0]), 1)
    # A trial sees only its own thread.
    with accelerated(), torch.autograd.set_multithreading_enabled(False), trial("usual") as calls:
        call()
    turns = [], []
    for _ in range(ROUNDS):
        for taken, setting in zip(turns, (nullcontext, accelerated), strict=True):
            with setting():
                taken.append(timed_turn(call, count))
    seconds, host_seconds = zip(*map(min, turns), strict=True)
    return Row(job.label, kind, seconds, host_seconds, any(not call.reason for call in calls))


def report(rows: list[Row]) -> None:
    taken = [row for row in rows if row.is_taken]
    lines = [["call", "taken", "speed / stock"]]
    for kind in sorted({row.kind for row in rows}):
        speeds = [row.speed for row in taken if row.kind == kind]
        count = f"{len(speeds)} of {sum(row.kind == kind for row in rows)}"
        ends = f"{rounded(min(speeds))} to {rounded(max(speeds))}" if speeds else ""
        lines.append([kind, count, ends])
    print(markdown(lines), end="\n\n")
    for title, some in (("taken", taken), ("left", [row for row in rows if not row.is_taken])):
        speeds = {f"{row.label} ({n})": row.speed for n, row in enumerate(some)}  # labels repeat
        for line in [*mean_and_worst("speed / stock", speeds), *losses("stock", speeds)]:
            print(f"{title}, {line}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", default="", help="only calls whose label matches this pattern")
    parser.add_argument("--count", type=int, default=1200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", type=Path, help="write every call and its times to this file")
    options = parser.parse_args()
    chosen = [j for j in jobs(options.count, options.seed) if re.search(options.filter, j.label)]
    rows, records, failed = [], [], 0
    with suppress(KeyboardInterrupt):
        for job, outcome in outcomes(measure, chosen, workers=1):
            if error := outcome.exception():
                failed += 1
                print("FAILED", job, describe(error), flush=True)
            else:
                rows.append(outcome.result())
                records.append({"call": asdict(job), **asdict(rows[-1])})
    if options.json:
        options.json.write_text(json.dumps(records))
    report(rows)
    print(f"\n{len(rows) + failed} of {len(chosen)} calls ran, and {failed} failed.", flush=True)
    return 0 if len(rows) == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
