"""Turns times into ratios, tables and verdicts on the targets."""

import operator
from dataclasses import dataclass
from statistics import geometric_mean, median

from benchmarks.cases import Case

OURS, STOCK, FLOOR = "torch_ops", "PyTorch", "floor"
ACCELERATED = "accelerate"  # stock's call under accelerate(), which is reported as ours


@dataclass
class Row:
    case: Case
    seconds: dict[str, float]

    @property
    def peers(self) -> dict[str, float]:
        return {name: time for name, time in self.seconds.items() if name not in (OURS, FLOOR)}

    @property
    def over_floor(self) -> float:
        return self.seconds[OURS] / self.seconds[FLOOR]

    @property
    def over_stock(self) -> float | None:
        return self.seconds[STOCK] / self.seconds[OURS] if STOCK in self.seconds else None

    @property
    def over_eager(self) -> float | None:
        """Over the quickest of stock PyTorch's ways."""
        times = [time for name, time in self.seconds.items() if name.startswith(STOCK)]
        return min(times) / self.seconds[OURS] if times else None

    @property
    def over_best_peer(self) -> float | None:
        return min(self.peers.values()) / self.seconds[OURS] if self.peers else None


def table(rows: list[Row]) -> str:
    """Markdown. Times are in milliseconds."""
    runtimes = list(dict.fromkeys(name for row in rows for name in row.seconds))
    lines = [["case", *runtimes, "time / floor", "speed / stock", "speed / best peer"]]
    for row in rows:
        times = [
            f"{row.seconds[name] * 1e3:.3g}" if name in row.seconds else "" for name in runtimes
        ]
        ratios = (row.over_floor, row.over_stock, row.over_best_peer)
        lines.append(
            [row.case.label, *times, *(f"{ratio:.2f}" if ratio else "" for ratio in ratios)]
        )
    return markdown(lines)


def markdown(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        f"| {first.ljust(widths[0])} | {' | '.join(map(str.rjust, rest, widths[1:]))} |"
        for first, *rest in lines
    )


def _beyond_overhead(rows: list[Row]) -> list[Row]:
    """The tiny suite judges the others."""
    return [row for row in rows if row.seconds.get(STOCK, 0) > 20e-6]


def worst_cases(rows: list[Row], count: int = 20) -> str:
    """A table of them, and the arguments that time each again."""
    worst = sorted(_beyond_overhead(rows), key=lambda row: row.over_stock)[:count]
    return "\n".join([table(worst), "", *(f"--case '{row.case.arguments}'" for row in worst)])


def verdict(measure: str, value: float, relation: str, target: float) -> str:
    met = {"at least": operator.ge, "at most": operator.le}[relation](value, target)
    return f"{'met   ' if met else 'MISSED'} {measure}: {value:.2f} ({relation} {target})"


def network_verdict(label: str, stock: list[float], ours: list[float]) -> str:
    """Compares pair by pair: a shared machine's speed drifts by more than the two differ."""
    speed = median(theirs / mine for theirs, mine in zip(stock, ours, strict=True))
    times = f"{median(stock) * 1e3:.1f} ms stock and {median(ours) * 1e3:.1f} ms converted"
    return verdict(f"{label}, compiled, {times}, speed / stock", speed, "at least", 0.95)


def _speeds(name: str, speeds: list[float | None], mean: float, worst: float) -> list[str]:
    known = [speed for speed in speeds if speed is not None]
    if not known:
        return []
    return [
        verdict(f"{name}, geometric mean of {len(known)}", geometric_mean(known), "at least", mean),
        verdict(f"{name}, worst case", min(known), "at least", worst),
    ]


def _over_floor(rows: list[Row], target: float, name: str = "") -> str:
    mean = geometric_mean(row.over_floor for row in rows)
    return verdict(f"{name}time / floor, geometric mean of {len(rows)}", mean, "at most", target)


def _growth(rows: list[Row]) -> list[str]:
    """Each grown case beside the one that it grew from. The work is the traffic."""
    named = {row.case.name: row for row in rows}
    lines = []
    for name, row in named.items():
        if (small := named.get(name.partition(" x10")[0], row)) is not row:
            work = row.case.traffic() / small.case.traffic()
            growth = row.seconds[OURS] / small.seconds[OURS] / work
            lines.append(verdict(f"{name}, growth of time / of work", growth, "at most", 1.2))
    return lines


def _passing_on(row: Row) -> str:
    stock = row.seconds[STOCK] * 1e6
    added, allowed = row.seconds[OURS] * 1e6 - stock, round(max(0.1 * stock, 0.3), 2)
    return verdict(f"{row.case.name}, microseconds added to {stock:.2f}", added, "at most", allowed)


def verdicts(suite: str, rows: list[Row], capability: str) -> list[str]:
    over_stock = [row.over_stock for row in rows]
    if suite == "random":
        return _speeds("speed / stock", over_stock, 5, 0.9)
    if suite == "passed":
        return [_passing_on(row) for row in rows]
    if suite in ("search", "routing"):
        speeds = [row.over_stock for row in _beyond_overhead(rows)]
        lost = f"       {sum(speed < 0.9 for speed in speeds)} cases are below 0.9"
        return [*_speeds("speed / stock", speeds, 1, 0.9), lost]
    if suite in ("extras", "cliffs", "sliding", "given"):
        return _speeds("speed / stock", over_stock, 1, 0.95)
    if suite == "adaptive":
        return [*_speeds("speed / stock", over_stock, 2, 0.95), _over_floor(rows, 1.5)]
    if suite == "indexing":
        return [
            *_speeds("speed / best peer", [row.over_best_peer for row in rows], 2, 0.9),
            *(
                verdict(f"{row.case.label}, speed / best stock", row.over_eager, "at least", 5)
                for row in rows
                if row.case.op == "gather_reduce" and row.case.reduce == "max" and row.over_eager
            ),
        ]
    if suite == "tiny":
        return [
            verdict(f"{row.case.name}, time / stock", 1 / row.over_stock, "at most", 1.5)
            for row in rows
            if row.over_stock
        ]
    if suite == "scaling":
        return _growth(rows)
    lines = []
    if capability == "AVX2":
        lines += _speeds("AVX2, speed / stock", over_stock, 6, 0.95)
    for family, mean, worst in [
        ("pooling", 8, 1),
        ("gather", 2.5, 0.95),
        ("depth/space", 2.5, 0.95),
    ]:
        speeds = [row.over_stock for row in rows if row.case.family == family]
        lines += _speeds(f"{family}, speed / stock", speeds, mean, worst)
    lines.append(_over_floor(rows, 2))
    if trained := [row for row in rows if row.case.trains]:
        lines.append(_over_floor(trained, 1.4, "training, "))
    if any(set(row.peers) - {STOCK} for row in rows):
        lines += _speeds("speed / best peer", [row.over_best_peer for row in rows], 3, 0.95)
    return lines
