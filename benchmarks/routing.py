"""Random calls of stock's, with and without accelerate(), by turns in one process."""

import ctypes
import re
from dataclasses import dataclass
from operator import truediv
from statistics import median

import torch_ops
from benchmarks import pytorch
from benchmarks.cases import Case
from benchmarks.idiom_cases import Idiom, random_idioms
from benchmarks.peers import Call
from benchmarks.report import markdown, mean_and_worst, rounded
from benchmarks.search import routing_cases
from benchmarks.worker import median_seconds
from torch_ops._explain.trial import trial

FLOOR = 0.9  # of stock's speed
SHORTEST_SECONDS = 100e-6  # of the calls that are held to it
TURN_SECONDS = 0.002
IDIOMS_SHARE = 0.3


@dataclass(frozen=True)
class Measurement:
    label: str
    stock_seconds: float
    speed: float
    is_ours: bool  # whether any kernel of ours ran


def drawn_calls(count: int = 5000, seed: int = 0) -> list[Case | Idiom]:
    """Pools, gathers and shuffles, and then stock's other ways of indexing."""
    idioms = random_idioms(round(count * IDIOMS_SHARE), seed)
    return [*routing_cases(2 * count, seed)[: count - len(idioms)], *idioms]


def _keep_freed_memory() -> None:
    """Or glibc would hand stock new pages in some turns and not in others. This is its best."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)


def _pair(call: Call, turn: float = TURN_SECONDS) -> tuple[float, float]:
    call()
    stock = median_seconds(call, turn)
    with torch_ops.accelerate():
        call()  # the last block's end has freed what a loop would reuse
        return stock, median_seconds(call, turn)


def _call_of(drawn: Case | Idiom) -> Call:
    if isinstance(drawn, Idiom):
        return drawn.call()
    return pytorch.run(drawn, pytorch.stock(drawn), drawn.inputs())


def _is_taken(call: Call) -> bool:
    with trial("usual") as calls:
        call()
    return any(not each.reason for each in calls)


def measure(drawn: Case | Idiom, rounds: int) -> Measurement:
    """A call that seems to lose is timed again, in more and longer turns.

    Those use several copies of its inputs. Where tensors lie in the heap can set two runs of one
    kernel far apart, for as long as they stay there.
    """
    call = _call_of(drawn)
    pairs = [_pair(call)]
    is_clear = truediv(*pairs[0]) > 2 or pairs[0][0] < SHORTEST_SECONDS / 2
    pairs += [_pair(call) for _ in range(0 if is_clear else rounds - 1)]
    if not is_clear and median(truediv(*pair) for pair in pairs) < (1 + FLOOR) / 2:
        copies = [call]  # all kept, so that each new one lies elsewhere
        pairs = []
        for _ in range(5):
            copies.append(_call_of(drawn))
            pairs += [_pair(copies[-1], 5 * TURN_SECONDS) for _ in range(rounds)]
    label = drawn.label if isinstance(drawn, Idiom) else f"--case '{drawn.arguments}'"
    speed = median(truediv(*pair) for pair in pairs)
    return Measurement(label, median(stock for stock, _ in pairs), speed, _is_taken(call))


def summary(rows: list[Measurement], most_shown: int = 20) -> list[str]:
    held = sorted((r for r in rows if r.stock_seconds > SHORTEST_SECONDS), key=lambda r: r.speed)
    cells = (
        [
            r.label,
            rounded(r.stock_seconds * 1e3),
            f"{r.speed:.2f}",
            "ours" if r.is_ours else "stock",
        ]
        for r in held[:most_shown]
    )
    return [
        markdown([["slowest calls", "stock ms", "speed / stock", "kernels"], *cells]),
        f"{len(held)} of {len(rows)} calls take stock over {SHORTEST_SECONDS * 1e6:.0f} µs",
        f"{sum(row.is_ours for row in held)} of those run our kernels",
        *mean_and_worst("speed / stock", {row.label: row.speed for row in held}),
        f"{sum(row.speed < FLOOR for row in held)} are below {FLOOR}",
    ]


def run(calls: list[Case | Idiom], pattern: str, rounds: int) -> list[dict[str, object]]:
    _keep_freed_memory()
    rows = [measure(drawn, rounds) for drawn in calls if re.search(pattern, drawn.label)]
    print("", *summary(rows), sep="\n", flush=True)
    return list(map(vars, rows))
