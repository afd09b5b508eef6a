"""Measures what accelerate() does for one model."""

import time
from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from statistics import median
from typing import NamedTuple

import torch

from torch_ops._explain.isolation import (
    as_module,
    copied_inputs,
    copied_model,
    random_state_restored,
)
from torch_ops._explain.report import Report, Row
from torch_ops._explain.trial import Call, Routing, trial

_FEWEST_ROUNDS, _MOST_ROUNDS, _SECONDS = 3, 50, 2.0


class _Run(NamedTuple):
    seconds: float
    calls: list[Call]


def _time_once_idle() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class _Experiment:
    def __init__(self, model: Callable[..., object], *arguments: object) -> None:
        self.model, self.arguments = copied_model(model), arguments

    def run(self, routing: Routing) -> _Run:
        """Every run draws the same random numbers, so that it takes the same path."""
        inputs, keywords = copied_inputs(self.arguments)
        with random_state_restored(), trial(routing) as calls:
            start = _time_once_idle()
            self.model(*inputs, **keywords)  # type: ignore[misc, arg-type]
            return _Run(_time_once_idle() - start, calls)

    def saved_bytes(self, routing: Routing) -> int:
        """Memory that several nodes save counts once, and the model's own does not count."""
        saved = []

        def pack(tensor: torch.Tensor) -> torch.Tensor:
            saved.append(tensor.detach())
            return saved[-1]

        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x):
            self.run(routing)
        module = as_module(self.model)
        own = _storages([*chain(module.parameters(), module.buffers())])
        return sum(size for storage, size in _storages(saved).items() if storage not in own)


def _storages(tensors: list[torch.Tensor]) -> dict[int, int]:
    storages = (tensor.untyped_storage() for tensor in tensors if torch._C._has_storage(tensor))
    return {storage._cdata: storage.nbytes() for storage in storages}


def _times_by_call(runs: list[_Run]) -> dict[tuple[str, ...], list[float]]:
    times = defaultdict(list)
    for run in runs:
        for call in run.calls:
            times[call[:4]].append(call.seconds)
    return times  # type: ignore[return-value]


def _rows(stock: list[_Run], ours: list[_Run]) -> list[Row]:
    before, after = _times_by_call(stock), _times_by_call(ours)
    counts: dict[Call, int] = defaultdict(int)
    for call in ours[0].calls:
        counts[call._replace(seconds=0)] += 1
    return [
        Row(*call[:4], n, n * median(before[call[:4]]), n * median(after[call[:4]]), call.reason)
        for call, n in counts.items()
        if call[:4] in before
    ]


def explain(model: Callable[..., object], /, *inputs: object, **keywords: object) -> Report:
    """Times ``model(*inputs, **keywords)`` with and without :func:`accelerate`.

    It runs copies of the model and the inputs, by turns, for about two seconds and in the caller's
    gradient mode. The random state is restored, and other threads are not affected.

    Returns:
        A report that prints as a table, with a row for each distinct call that acceleration covers.
    """
    if not callable(model):
        raise TypeError(f"explain: model must be callable, but got {type(model).__name__}")
    experiment = _Experiment(model, inputs, keywords)
    runs: dict[Routing, list[_Run]] = {"stock": [], "usual": []}
    for routing in runs:  # to warm up
        experiment.run(routing)
    deadline = time.perf_counter() + _SECONDS
    for done in range(_MOST_ROUNDS):
        if done >= _FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        for routing, taken in runs.items():
            taken.append(experiment.run(routing))
    stock, ours = runs.values()
    return Report(
        rows=_rows(stock, ours),
        stock_seconds=median(run.seconds for run in stock),
        accelerated_seconds=median(run.seconds for run in ours),
        stock_saved_bytes=experiment.saved_bytes("stock"),
        accelerated_saved_bytes=experiment.saved_bytes("usual"),
    )
