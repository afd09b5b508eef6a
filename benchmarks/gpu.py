"""Times the workloads on a GPU, beside a device copy, stock PyTorch and torch.compile."""

import argparse
import multiprocessing
import os
import re
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from threading import Barrier, Lock

import torch

from benchmarks import pytorch
from benchmarks.cases import Case
from benchmarks.gpu_cases import cases

DEVICE = "cuda"
CACHE_MULTIPLE = 4
CALLS = 10
ROUNDS = 7
OURS, WAITING = "ours", 'ours, "error"'
TARGETS = {"copy": 0.75, "PyTorch": 2.0, "torch.compile": 1.0}
COLUMNS = [OURS, WAITING, *TARGETS]

Call = Callable[[], object]


@dataclass
class Row:
    case: Case
    microseconds: dict[str, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def attempt(self, what: str, action: Call) -> bool:
        try:
            action()
        except Exception as error:
            self.failures.append(f"{what}: {type(error).__name__}: {error}"[:400])
            return False
        return True


def contenders(row: Row, *, compiles: bool) -> dict[str, pytorch.Function]:
    """Those that run the case. Each has run once, so that nothing is left to compile."""
    case = row.case
    functions = {OURS: pytorch.ours(case)}
    if case.family == "gather":
        functions = {OURS: partial(functions[OURS], out_of_range="zero"), WAITING: functions[OURS]}
    if case.dtype != "uint8":  # stock has no 8-bit pooling on a GPU
        functions["PyTorch"] = pytorch.stock(case)
        if compiles:
            functions["torch.compile"] = torch.compile(functions["PyTorch"], dynamic=False)
    inputs = case.inputs(DEVICE)
    return {
        name: function
        for name, function in functions.items()
        if row.attempt(name, pytorch.run(case, function, inputs))
    }


def batch(call: Call, *, captures: bool) -> Call:
    """Several calls back to back. As a graph, they take no time on the host."""

    def calls() -> None:
        for _ in range(CALLS):
            call()

    call()
    if not captures:
        return calls
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        calls()
    finally:
        graph.capture_end()
    return graph.replay


def microseconds(calls: Call) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    calls()
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end) / CALLS


def exact(case: Case, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """From stock, which is right on contiguous data and sums accurately in float64."""
    data, *indices = inputs
    results = pytorch.run(
        case, pytorch.stock(case), [data.detach().double().contiguous(), *indices]
    )
    return [tensor.detach() for tensor in results()]


def measure(row: Row, functions: dict[str, pytorch.Function]) -> None:
    case, inputs = row.case, row.case.inputs(DEVICE)
    calls = {name: pytorch.run(case, function, inputs) for name, function in functions.items()}
    for actual, expected in zip(calls[OURS](), exact(case, inputs), strict=True):
        rounding = torch.finfo(actual.dtype).eps if actual.is_floating_point() else 0
        torch.testing.assert_close(
            actual.detach(), expected.to(actual.dtype), rtol=max(rounding, 1e-5), atol=0
        )
    source = torch.rand(case.traffic() // 8, device=DEVICE)
    # A kernel, because a captured copy_() goes to a copy engine.
    calls["copy"] = partial(torch.neg, source, out=torch.empty_like(source))
    batches = {name: batch(call, captures=name != WAITING) for name, call in calls.items()}
    rounds = [{name: microseconds(calls) for name, calls in batches.items()} for _ in range(ROUNDS)]
    row.microseconds = {name: statistics.median(times[name] for times in rounds) for name in calls}


def work(share: list[Case], *, compiles: bool, ready: Barrier, gpu: Lock) -> list[Row]:
    """Workers compile side by side. Then each in turn has the GPU to itself."""
    torch.compiler.config.recompile_limit = len(share) + 1
    rows = [Row(case) for case in share]
    try:
        torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
        functions = [contenders(row, compiles=compiles) for row in rows]
        torch.cuda.empty_cache()
    finally:
        ready.wait()
    with gpu:
        for row, runnable in zip(rows, functions, strict=True):
            row.attempt("measuring", partial(measure, row, runnable))
            torch.cuda.empty_cache()
            print(table_line(row), file=sys.stderr, flush=True)  # a run may be cut short
    return rows


def run(chosen: list[Case], workers: int, *, compiles: bool) -> list[Row]:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(workers, context) as pool:
        job = partial(work, compiles=compiles, ready=manager.Barrier(workers), gpu=manager.Lock())
        shares = pool.map(job, [chosen[first::workers] for first in range(workers)])
        rows = [row for share in shares for row in share]
    return sorted(rows, key=lambda row: chosen.index(row.case))


def table_line(row: Row) -> str:
    case, times = row.case, row.microseconds
    cells = [f"{times[name]:.0f}" if name in times else "" for name in COLUMNS]
    return f"| {case.label} | {case.dtype} | {case.traffic() / 1e6:.0f} | {' | '.join(cells)} |"


def print_table(rows: list[Row]) -> None:
    print("| case | dtype | MB |", " | ".join(COLUMNS), "|")
    print("|---|---" + "|--:" * (1 + len(COLUMNS)) + "|")
    print(*map(table_line, rows), sep="\n")


def print_summary(rows: list[Row]) -> None:
    # Repeated indices are shown above, but have no target.
    rows = [row for row in rows if row.case.distribution == "uniform"]
    groups = {
        f"{family}, {dtype}": (OURS, [r for r in rows if (r.case.family, r.case.dtype) == key])
        for key in dict.fromkeys((row.case.family, row.case.dtype) for row in rows)
        for family, dtype in [key]
    }
    groups |= {"all": (OURS, rows), 'gather with "error"': (WAITING, rows)}
    print("\nOur speed as a multiple of each: the geometric mean, and the worst.\n")
    print("| cases |", " | ".join(f"{peer} (target {TARGETS[peer]})" for peer in TARGETS), "|")
    print("|---" + "|--:" * len(TARGETS) + "|")
    for title, (ours, group) in groups.items():
        cells = []
        for peer in TARGETS:
            times = [row.microseconds for row in group if {ours, peer} <= row.microseconds.keys()]
            ratios = [time[peer] / time[ours] for time in times]
            cells.append(
                f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})" if ratios else ""
            )
        print("|", " | ".join([title, *cells]), "|")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", default="", help="only cases whose label matches this pattern")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument("--workers", type=int, help="processes that compile side by side")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("no CUDA device")

    gpu = torch.cuda.get_device_properties(DEVICE)
    traffic = CACHE_MULTIPLE * gpu.L2_cache_size
    chosen = [case for case in cases(traffic) if re.search(options.filter, case.label)]
    if not chosen:
        parser.error(f"no case matches {options.filter}")
    room = min(os.cpu_count() or 1, max(gpu.total_memory // (24 * traffic), 1))
    workers = options.workers or (1 if options.no_compile else room)
    rows = run(chosen, min(workers, len(chosen)), compiles=not options.no_compile)

    print(f"{gpu.name}, PyTorch {torch.__version__}, microseconds a call\n")
    print_table(rows)
    print_summary(rows)
    for row in rows:
        for failure in row.failures:
            print(f"FAILED {row.case.label} {row.case.dtype}, {failure}")
    return any(row.failures for row in rows)


if __name__ == "__main__":
    sys.exit(main())
