"""Networks after pyg.fuse() beside eager stock, and under our backend beside Inductor."""

import argparse
import copy
import ctypes
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product
from multiprocessing import get_context
from operator import truediv
from pathlib import Path
from statistics import median

import torch
from torch import Tensor

import torch_ops
from benchmarks import indexed_networks, networks
from benchmarks.indexed_models import resident_peak
from benchmarks.models import Step, take_turns
from benchmarks.report import losses, markdown, mean_and_worst, rounded
from torch_ops._fusion.findings import watched

ROUTES, MODES = ["fuse", "backend"], ["inference", "training"]
GROUPS = {
    "wide graphs": list(indexed_networks.WIDE_NETWORKS),
    "indexing": list(indexed_networks.NETWORKS),
    "convolutional": list(networks.NETWORKS),
}


@dataclass
class Measurement:
    """A pair has stock's figure and then ours."""

    name: str
    route: str
    mode: str
    seconds: tuple[float, float]
    speed: float
    fusions: int
    peak_bytes: tuple[int, int] | None


def steps(name: str, route: str, mode: str, scale: float, device: str) -> tuple[Step, Step]:
    if name in networks.NETWORKS:
        model, *inputs = networks.network(name)
    else:
        model, inputs = indexed_networks.network(name, scale)
    models = [model.to(device), copy.deepcopy(model)]
    if route == "fuse":
        torch_ops.pyg.fuse(models[1])
    else:
        torch.compiler.reset()
        torch._dynamo.config.recompile_limit = 32  # the two share PyG's functions
        models = [torch.compile(models[0]), torch.compile(models[1], backend="torch_ops")]
    inputs = [tensor.to(device) for tensor in inputs]
    stock, ours = (Step(each, *inputs, trains=mode == "training") for each in models)
    return stock, ours


def _peak_growth(side: int, *arguments: object) -> int:
    step = steps(*arguments)[side]
    step.seconds()  # which may compile
    if arguments[-1] != "cpu":
        step.optimizer.zero_grad()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step.seconds()
        return torch.cuda.max_memory_allocated() - before
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present size
    before = resident_peak()
    for _ in range(3):
        step.seconds()
    return resident_peak() - before


def peak_bytes(*arguments: object) -> int:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_peak_growth, *arguments).result()


def _outcome(step: Step) -> list[Tensor]:
    """The gradients are judged together, since one that should be 0 is all rounding."""
    step.seconds()
    gradients = [p.grad.flatten() for p in step.model.parameters() if p.grad is not None]
    return [step.forward().detach(), *([torch.cat(gradients)] if gradients else [])]


def measure(
    name: str, route: str, mode: str, rounds: float, scale: float = 1, device: str = "cpu"
) -> Measurement:
    arguments = (name, route, mode, scale, device)
    stock, ours = steps(*arguments)
    for actual, expected in zip(_outcome(ours), _outcome(stock), strict=True):
        torch.testing.assert_close(actual, expected, rtol=0, atol=1e-2 * expected.abs().max())
    with watched() as findings:
        ours.forward()
    times = take_turns(stock.seconds, ours.seconds, rounds)
    peaks = None
    if mode == "training" and name in GROUPS["wide graphs"]:
        weigh = peak_bytes if device == "cpu" else _peak_growth
        peaks = weigh(0, *arguments), weigh(1, *arguments)
    fusions = sum(not finding.reason for finding in findings)
    speed = median(map(truediv, *times))
    return Measurement(
        name, route, mode, (median(times[0]), median(times[1])), speed, fusions, peaks
    )


def measure_all(pattern: str, rounds: float, **setting: object) -> list[Measurement]:
    names = [name for group in GROUPS.values() for name in group]
    rows = []
    for name, route, mode in product(names, ROUTES, MODES):
        has_layers = route == "backend" or name not in networks.NETWORKS
        if has_layers and re.search(pattern, f"{name} {route} {mode}"):
            rows.append(measure(name, route, mode, rounds, **setting))
            print(table(rows[-1:]).splitlines()[-1], file=sys.stderr, flush=True)
    return rows


def table(rows: list[Measurement]) -> str:
    lines = [["model", "stock ms", "fused ms", "speed / stock", "fusions", "peak MB"]]
    for row in rows:
        figures = (rounded(seconds * 1e3) for seconds in row.seconds)
        peaks = " -> ".join(f"{count / 1e6:.0f}" for count in row.peak_bytes or ())
        label = f"{row.name} {row.route} {row.mode}"
        lines.append([label, *figures, f"{row.speed:.2f}", str(row.fusions), peaks])
    return markdown(lines)


def summary(rows: list[Measurement]) -> list[str]:
    lines = []
    for (group, names), route, mode in product(GROUPS.items(), ROUTES, MODES):
        some = [row for row in rows if row.name in names and (row.route, row.mode) == (route, mode)]
        speeds = {row.name: row.speed for row in some}
        peaks = {row.name: row.peak_bytes[1] / row.peak_bytes[0] for row in some if row.peak_bytes}
        parts = [*mean_and_worst("speed / stock", speeds), *losses("stock", speeds)]
        parts += mean_and_worst("peak memory / stock", peaks, max)
        lines += [f"{group}, {route}, {mode}, {part}" for part in parts]
    return lines


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=f"{__doc__} This times them on a GPU.")
    parser.add_argument("--filter", default="^wide", help="a pattern for the rows' labels")
    parser.add_argument("--scale", type=float, default=10, help="multiplies the graphs' sizes")
    options = parser.parse_args()
    measured = measure_all(options.filter, rounds=0.1, scale=options.scale, device="cuda")
    print(table(measured), "", *summary(measured), sep="\n")
