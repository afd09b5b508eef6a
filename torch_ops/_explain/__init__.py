"""Measures what accelerate() does for one model."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

import torch

from torch_ops._explain.isolation import Isolation, as_module, random_state_restored
from torch_ops._explain.report import NOT_COVERED, Fusion, Report, Row
from torch_ops._explain.saved import saved_bytes
from torch_ops._explain.trial import Call, Routing, trial
from torch_ops._fusion.findings import Finding, watched
from torch_ops._library import empty_cache

_FEWEST_ROUNDS, _MOST_ROUNDS, _SECONDS = 3, 50, 2.0


class _Run(NamedTuple):
    seconds: float
    calls: list[Call]
    findings: list[Finding]


def _time_once_idle() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _seconds_per_call(runs: list[_Run], key: Callable[[Call], object]) -> dict[object, float]:
    """In the run where it is least, so that the calls cannot add up to more than the best run."""
    least: dict[object, float] = {}
    for run in runs:
        times = defaultdict(list)
        for call in run.calls:
            times[key(call)].append(call.seconds)
        for kind, seconds in times.items():
            least[kind] = min(fmean(seconds), least.get(kind, math.inf))
    return least


def _rows(stock: list[_Run], ours: list[_Run]) -> list[Row]:
    before = _seconds_per_call(stock, attrgetter("signature"))
    after = _seconds_per_call(ours, attrgetter("signature", "reason"))
    counts = Counter((call.signature, call.reason) for call in ours[0].calls)
    return [
        Row(*signature, count, count * before[signature], count * after[signature, reason], reason)
        for (signature, reason), count in counts.items()
        if signature in before  # unless rounding, or the model's own state, changed its path
    ]


def explain(model: Callable[..., object], /, *inputs: object, **keywords: object) -> Report:
    """Times ``model(*inputs, **keywords)`` with and without :func:`accelerate`.

    It runs copies of the model, the inputs and the variables that their code names, by turns, for
    about two seconds and in the caller's gradient mode. Only this thread's calls are seen. The
    random state is restored, which is the whole process's. Layers that ``pyg.fuse`` has changed
    run unfused in the turns without acceleration.

    Returns:
        A report that prints as a table, with a row for each distinct call that indexes or pools.
    """
    if not callable(model):
        raise TypeError(f"explain: model must be callable, but got {type(model).__name__}")
    isolation = Isolation(model, (inputs, keywords))
    copy, sees_others = isolation.model, True

    def run(
        routing: Routing, watch: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> _Run:
        positional, named = isolation.fresh((inputs, keywords))
        with isolation.entered(), random_state_restored(), trial(routing, sees_others) as calls:
            start = _time_once_idle()
            with watch(), watched(fuses=routing != "stock") as findings:
                copy(*positional, **named)
            return _Run(_time_once_idle() - start, calls, findings)

    run("stock", isolation.watched)
    run("stock")  # to warm up
    # Looking for calls that we do not cover slows every operator, so it stops if there are none.
    sees_others = any(call.reason == NOT_COVERED for call in run("usual").calls)
    stock: list[_Run] = []
    ours: list[_Run] = []
    deadline = time.perf_counter() + _SECONDS
    while len(ours) < (_MOST_ROUNDS if time.perf_counter() < deadline else _FEWEST_ROUNDS):
        stock.append(run("stock"))
        ours.append(run("usual"))
    report = Report(
        rows=_rows(stock, ours),
        fusions=[Fusion(*finding, count) for finding, count in Counter(ours[0].findings).items()],
        stock_seconds=min(run.seconds for run in stock),
        accelerated_seconds=min(run.seconds for run in ours),
        stock_saved_bytes=saved_bytes(partial(run, "stock"), as_module(copy)),
        accelerated_saved_bytes=saved_bytes(partial(run, "usual"), as_module(copy)),
    )
    empty_cache()
    return report
