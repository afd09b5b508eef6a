"""Networks that index, with and without accelerate()."""

import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product
from multiprocessing import get_context
from operator import truediv
from pathlib import Path
from statistics import median

import torch

import torch_ops
from benchmarks.indexed_networks import NETWORKS, network
from benchmarks.models import Step, paired_seconds
from benchmarks.report import losses, markdown, mean_and_worst, rounded
from torch_ops._explain.trial import trial

MODES = ["inference", "training"]
LONG_CALL_SECONDS = 200e-6


@dataclass
class Measurement:
    """A pair has stock's figure and then ours."""

    name: str
    mode: str
    seconds: tuple[float, float]
    speed: float
    long_calls: int
    missed: list[str]
    peak_bytes: tuple[int, int]


def _step(name: str, mode: str, scale: float) -> Step:
    model, inputs = network(name, scale)
    return Step(model, *inputs, trains=mode == "training")


def resident_peak() -> int:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def _peak_growth(name: str, mode: str, scale: float, devices: list[str]) -> int:
    step, before = _step(name, mode, scale), resident_peak()
    with torch_ops.accelerate(devices=devices):
        for _ in range(5):
            step.seconds()
    return resident_peak() - before


def peak_bytes(*arguments: object) -> int:
    """In a new process, whose heap has no freed room to hide in."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_peak_growth, *arguments).result()


def long_calls(step: Step, least_seconds: float = LONG_CALL_SECONDS) -> tuple[int, list[str]]:
    """How many indexing calls take that long with or without us, and those that stay with stock."""
    logs = {}
    for routing in ("stock", "usual") * 2:  # the first two warm up
        with trial(routing, sees_others=True) as logs[routing]:
            step.seconds()
    long_in_stock = {call.signature for call in logs["stock"] if call.seconds >= least_seconds}
    calls = [c for c in logs["usual"] if c.signature in long_in_stock or c.seconds >= least_seconds]
    return len(calls), [f"{c.signature.operator}: {c.reason}" for c in calls if c.reason]


def check(step: Step) -> None:
    def outcome() -> list[torch.Tensor]:
        step.seconds()
        gradients = [p.grad for p in step.model.parameters() if p.grad is not None]
        return [step.forward().detach(), *gradients]

    expected = outcome()
    with torch_ops.accelerate():
        for actual, wanted in zip(outcome(), expected, strict=True):
            torch.testing.assert_close(actual, wanted, rtol=0, atol=1e-3 * wanted.abs().max())


def measure(name: str, mode: str, rounds: int, scale: float = 1) -> Measurement:
    peaks = peak_bytes(name, mode, scale, []), peak_bytes(name, mode, scale, ["cpu"])
    step = _step(name, mode, scale)
    check(step)
    stock, ours = paired_seconds(step, rounds)
    speed = median(map(truediv, stock, ours))
    return Measurement(name, mode, (median(stock), median(ours)), speed, *long_calls(step), peaks)


def measure_all(pattern: str, rounds: int) -> list[Measurement]:
    chosen = (pair for pair in product(NETWORKS, MODES) if re.search(pattern, " ".join(pair)))
    return [measure(name, mode, rounds) for name, mode in chosen]


def table(rows: list[Measurement]) -> str:
    heads = ["stock ms", "accelerated ms", "speed / stock", "long calls reached", "peak MB"]
    lines = [["model", *heads]]
    for row in rows:
        times = (rounded(seconds * 1e3) for seconds in row.seconds)
        reached = f"{row.long_calls - len(row.missed)} of {row.long_calls}"
        peaks = " -> ".join(f"{count / 1e6:.0f}" for count in row.peak_bytes)
        lines.append([f"{row.name} {row.mode}", *times, rounded(row.speed), reached, peaks])
    return markdown(lines)


def summary(rows: list[Measurement]) -> list[str]:
    lines = []
    for mode in MODES:
        speeds = {row.name: row.speed for row in rows if row.mode == mode}
        parts = [*mean_and_worst("speed / stock", speeds), *losses("stock", speeds)]
        lines += [f"{mode}, {part}" for part in parts]
    missed = Counter(call for row in rows for call in row.missed)
    if total := sum(row.long_calls for row in rows):
        reached = total - missed.total()
        lines.append(f"{reached} of {total} long calls run our kernels ({reached / total:.0%})")
    return lines + [f"missed {count} of {call}" for call, count in missed.items()]
