"""Whole networks, with and without accelerate()."""

import contextlib
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from operator import truediv
from statistics import fmean, median

import torch
from torch import Tensor, nn

import torch_ops
from benchmarks.networks import NETWORKS, network
from benchmarks.report import losses, markdown, mean_and_worst, rounded
from torch_ops._explain.saved import saved_bytes
from torch_ops._explain.trial import Routing, trial

SECONDS_PER_ROUND = 4
PAIRS_PER_ROUND = 2
MODES = ["inference CF", "inference CL", "training CF", "training CL"]


@dataclass
class Measurement:
    """A pair has stock's figure and then ours."""

    name: str
    mode: str
    seconds: tuple[float, float]
    speed: float
    calls: int
    calls_reached: int
    pooling_share: tuple[float, float]
    saved_bytes: tuple[int, int]


class Step:
    """One batch's inference, or its forward pass, backward pass and update."""

    def __init__(self, model: nn.Module, *inputs: Tensor, trains: bool) -> None:
        self.model, self.inputs, self.trains = model.train(trains), inputs, trains
        # It does all the work of an update, but every step meets the same weights.
        self.optimizer = torch.optim.SGD(model.parameters(), lr=0)

    def forward(self) -> Tensor:
        torch.default_generator.manual_seed(0)
        with torch.inference_mode(not self.trains):
            return self.model(*self.inputs)

    def seconds(self, before_backward: Callable[[Tensor], None] = lambda _: None) -> float:
        start = time.perf_counter()
        result = self.forward()
        if self.trains:
            before_backward(result)
            self.optimizer.zero_grad()
            result.square().mean().backward()
            self.optimizer.step()
        if result.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def pooling_share(self, routing: Routing) -> float:
        """Of the forward calls, and of their nodes in the backward pass."""
        ticks: list[float] = []

        def time_nodes(result: Tensor) -> None:
            for node in _nodes(result):
                if re.search("Pool|^MeanBackward", node.name()):
                    node.register_prehook(lambda _: ticks.append(-time.perf_counter()))
                    node.register_hook(lambda *_: ticks.append(time.perf_counter()))

        with trial(routing) as calls:
            total = self.seconds(time_nodes)
        return (sum(call.seconds for call in calls) + sum(ticks)) / total

    def saved_bytes(self, routing: Routing) -> int:
        with trial(routing):
            return saved_bytes(self.forward, self.model) if self.trains else 0


def _nodes(result: Tensor) -> set[torch.autograd.graph.Node]:
    found, waiting = set(), [result.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in found:
            found.add(node)
            waiting += [following for following, _ in node.next_functions]
    return found


def take_turns(
    first: Callable[[], float], second: Callable[[], float], rounds: float
) -> tuple[list[float], list[float]]:
    """Each gives its own seconds, and goes first in every other pair."""
    times = [], []
    turns = list(zip(times, (first, second), strict=True))
    deadline = time.perf_counter() + rounds * SECONDS_PER_ROUND
    while len(times[0]) < rounds * PAIRS_PER_ROUND or time.perf_counter() < deadline:
        for taken, seconds in turns:
            taken.append(seconds())
        turns.reverse()
    return times


def paired_seconds(step: Step, rounds: int) -> tuple[list[float], list[float]]:
    """Without acceleration, and with it."""

    def within(setting: Callable[[], contextlib.AbstractContextManager[object]]) -> float:
        with setting():
            step.seconds()  # the last block's end has freed what a loop would reuse
            return step.seconds()

    return take_turns(
        lambda: within(contextlib.nullcontext), lambda: within(torch_ops.accelerate), rounds
    )


def measure(name: str, mode: str, rounds: int) -> Measurement:
    step = Step(*network(name, mode.endswith("CL")), trains=mode.startswith("training"))
    expected = step.forward().detach()
    with trial("usual") as calls:
        actual = step.forward().detach()
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-3 * expected.abs().max())
    saved = step.saved_bytes("stock"), step.saved_bytes("usual")
    step.seconds()  # to warm up
    stock, ours = paired_seconds(step, rounds)
    return Measurement(
        name,
        mode,
        seconds=(median(stock), median(ours)),
        speed=median(map(truediv, stock, ours)),
        calls=len(calls),
        calls_reached=sum(not call.reason for call in calls),
        pooling_share=(step.pooling_share("stock"), step.pooling_share("usual")),
        saved_bytes=saved,
    )


def measure_all(pattern: str, rounds: int) -> list[Measurement]:
    chosen = (pair for pair in product(NETWORKS, MODES) if re.search(pattern, " ".join(pair)))
    return [measure(name, mode, rounds) for name, mode in chosen]


def table(rows: list[Measurement]) -> str:
    heads = ["stock ms", "accelerated ms", "speed / stock", "calls reached", "pooling's share"]
    lines = [["model", *heads, "MB saved for backward"]]
    for row in rows:
        times = (rounded(seconds * 1e3) for seconds in row.seconds)
        shares = " -> ".join(f"{share:.0%}" for share in row.pooling_share)
        saved = " -> ".join(f"{count / 1e6:.0f}" for count in row.saved_bytes if count)
        reached = f"{row.calls_reached} of {row.calls}"
        lines.append([f"{row.name} {row.mode}", *times, rounded(row.speed), reached, shares, saved])
    return markdown(lines)


def summary(rows: list[Measurement]) -> list[str]:
    lines = []
    for mode in MODES:
        if some := [row for row in rows if row.mode == mode]:
            speeds = {row.name: row.speed for row in some}
            reached, calls = sum(row.calls_reached for row in some), sum(row.calls for row in some)
            remains = fmean(row.pooling_share[1] for row in some)
            parts = [
                *mean_and_worst("speed / stock", speeds),
                *losses("stock", speeds),
                f"{reached} of {calls} calls run our kernels",
                f"pooling still takes {remains:.0%} of the time, on average",
            ]
            lines += [f"{mode}, {part}" for part in parts]
    return lines
