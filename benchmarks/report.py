"""Turns times into ratios, tables and summaries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import geometric_mean, median

from benchmarks.cases import Case

OURS, STOCK, COPY = "torch_ops", "PyTorch", "copy"
ACCELERATED = "accelerate"  # stock's call under accelerate(), which is reported as ours
BASELINE = "baseline"  # torch_ops, as another checkout has built it
LOSS = 0.95  # a speed between this and 1 is a tie
LOSSES_NAMED = 10


@dataclass
class Row:
    case: Case
    seconds: dict[str, float]

    @property
    def peers(self) -> dict[str, float]:
        others = (OURS, COPY, BASELINE)
        return {name: time for name, time in self.seconds.items() if name not in others}

    @property
    def over_baseline(self) -> float | None:
        return self.seconds[BASELINE] / self.seconds[OURS] if BASELINE in self.seconds else None

    @property
    def over_copy(self) -> float:
        return self.seconds[OURS] / self.seconds[COPY]

    @property
    def over_stock(self) -> float | None:
        return self.seconds[STOCK] / self.seconds[OURS] if STOCK in self.seconds else None

    @property
    def over_best_peer(self) -> float | None:
        return min(self.peers.values()) / self.seconds[OURS] if self.peers else None


def rounded(value: float) -> str:
    """To two significant digits, since runs differ by more than that."""
    scientific = f"{value:.1e}"
    decimals = max(1 - int(scientific.partition("e")[2]), 0)
    return f"{float(scientific):.{decimals}f}"


def table(rows: list[Row]) -> str:
    """Markdown. Times are in milliseconds."""
    runtimes = list(dict.fromkeys(name for row in rows for name in row.seconds))
    lines = [["case", *runtimes, "time / copy", "speed / stock", "speed / best peer"]]
    for row in rows:
        times = [
            rounded(row.seconds[name] * 1e3) if name in row.seconds else "" for name in runtimes
        ]
        ratios = (row.over_copy, row.over_stock, row.over_best_peer)
        lines.append(
            [row.case.label, *times, *(rounded(ratio) if ratio else "" for ratio in ratios)]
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
    """Shorter calls are mostly overhead, which the tiny suite measures."""
    return [row for row in rows if row.seconds.get(STOCK, 0) > 20e-6]


def worst_cases(rows: list[Row], count: int = 20) -> str:
    """A table of them, and the arguments that time each again."""
    worst = sorted(_beyond_overhead(rows), key=lambda row: row.over_stock)[:count]
    return "\n".join([table(worst), "", *(f"--case '{row.case.arguments}'" for row in worst)])


def network_summary(label: str, stock: list[float], ours: list[float]) -> str:
    """Compares pair by pair: a shared machine's speed drifts by more than the two differ."""
    speed = median(theirs / mine for theirs, mine in zip(stock, ours, strict=True))
    times = f"{rounded(median(stock) * 1e3)} ms stock, {rounded(median(ours) * 1e3)} ms converted"
    return f"{label}, compiled: {times}, speed / stock {rounded(speed)}"


def mean_and_worst(
    measure: str, ratios: Mapping[str, float | None], worst_of: Callable[..., str] = min
) -> list[str]:
    """A line, unless no case has that ratio. The keys are the cases' labels."""
    known = {label: ratio for label, ratio in ratios.items() if ratio is not None}
    if not known:
        return []
    mean, worst = rounded(geometric_mean(known.values())), worst_of(known, key=known.get)
    return [
        f"{measure}: geometric mean {mean} of {len(known)}, worst {rounded(known[worst])} ({worst})"
    ]


def losses(peer: str, speeds: Mapping[str, float | None]) -> list[str]:
    """A line that names the worst, unless the peer ran no case."""
    known = {label: speed for label, speed in speeds.items() if speed is not None}
    if not known:
        return []
    lost = sorted((label for label in known if known[label] < LOSS), key=known.get)
    named = ", ".join(f"{label} {rounded(known[label])}" for label in lost[:LOSSES_NAMED])
    line = f"where we lose to {peer} by more than {1 - LOSS:.0%}: {len(lost)} of {len(known)}"
    return [f"{line} ({named}{', ...' * (len(lost) > LOSSES_NAMED)})" if lost else line]


def _growth(rows: list[Row]) -> list[str]:
    """Each grown case beside the one that it grew from. The work is the traffic."""
    named = {row.case.name: row for row in rows}
    lines = []
    for name, row in named.items():
        if (small := named.get(name.partition(" x10")[0], row)) is not row:
            work = row.case.traffic() / small.case.traffic()
            growth = row.seconds[OURS] / small.seconds[OURS] / work
            lines.append(f"{name}: growth of time / growth of work {rounded(growth)}")
    return lines


def _overhead(row: Row) -> str:
    ours, stock = row.seconds[OURS] * 1e6, row.seconds[STOCK] * 1e6
    added = f"{rounded(ours - stock)} microseconds added to stock's {rounded(stock)}"
    return f"{row.case.name}: {added}, time / stock {rounded(ours / stock)}"


def _each(rows: list[Row], ratio: str) -> dict[str, float | None]:
    return {row.case.label: getattr(row, ratio) for row in rows}


def summary(suite: str, rows: list[Row]) -> list[str]:
    """The lines below a suite's table."""
    if suite in ("tiny", "passed"):
        return [_overhead(row) for row in rows if row.over_stock]
    if suite == "minima":
        times = {row.case.label: row.seconds[OURS] for row in rows}
        ratios = {
            name: times[f"min_{name}"] / times[name] for name in times if f"min_{name}" in times
        }
        return mean_and_worst("time / max pooling", ratios, max)
    if suite == "scaling":
        return _growth(rows)
    if suite == "search":
        rows = _beyond_overhead(rows)

    lines = mean_and_worst("speed / stock", _each(rows, "over_stock"))
    families = dict.fromkeys(row.case.family for row in rows)
    for family in families if len(families) > 1 else ():
        members = [row for row in rows if row.case.family == family]
        lines += mean_and_worst(f"speed / stock, {family}", _each(members, "over_stock"))
    lines += mean_and_worst("time / copy", _each(rows, "over_copy"), max)
    trained = [row for row in rows if row.case.trains]
    lines += mean_and_worst("time / copy, training", _each(trained, "over_copy"), max)
    lines += mean_and_worst("speed / baseline", _each(rows, "over_baseline"))
    lines += losses("the baseline", _each(rows, "over_baseline"))
    lines += losses("stock", _each(rows, "over_stock"))
    if any(set(row.peers) - {STOCK} for row in rows):
        speeds = _each(rows, "over_best_peer")
        lines += mean_and_worst("speed / best peer", speeds) + losses("the best peer", speeds)
    return lines
