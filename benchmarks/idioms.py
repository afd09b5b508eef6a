"""Times stock's ways of indexing with and without accelerate(), by turns in one process."""

import re
from operator import truediv
from statistics import median

import torch

import torch_ops
from benchmarks.graphs import timed_turn
from benchmarks.idiom_cases import Idiom
from benchmarks.report import losses, markdown, mean_and_worst, rounded

Seconds = tuple[float, float]  # stock's, and then ours


def measure(idiom: Idiom, rounds: int) -> Seconds:
    call = idiom.call()
    expected = call()
    with torch_ops.accelerate():
        torch.testing.assert_close(call(), expected, rtol=1e-3, atol=1e-3)
    del expected
    stock, ours = [], []
    for _ in range(rounds):
        call()
        stock.append(timed_turn(call))
        with torch_ops.accelerate():
            call()  # the last block's end has freed what a loop would reuse
            ours.append(timed_turn(call))
    return median(map(truediv, stock, ours)) * median(ours), median(ours)


def table(rows: dict[Idiom, Seconds]) -> str:
    cells = (
        [idiom.label, *map(rounded, (stock * 1e3, ours * 1e3, stock / ours))]
        for idiom, (stock, ours) in rows.items()
    )
    return markdown([["idiom", "stock ms", "accelerated ms", "speed / stock"], *cells])


def summary(rows: dict[Idiom, Seconds]) -> list[str]:
    lines = []
    for mode, trains in (("forward", False), ("training", True)):
        speeds = {i.label: truediv(*seconds) for i, seconds in rows.items() if i.trains == trains}
        parts = [*mean_and_worst("speed / stock", speeds), *losses("stock", speeds)]
        lines += [f"{mode}, {part}" for part in parts]
    return lines


def run(idioms: list[Idiom], pattern: str, rounds: int) -> dict[str, Seconds]:
    rows = {idiom: measure(idiom, rounds) for idiom in idioms if re.search(pattern, idiom.label)}
    print(f"\n{table(rows)}\n", *summary(rows), sep="\n", flush=True)
    return {idiom.label: seconds for idiom, seconds in rows.items()}
