"""What explain() found, and how it prints."""

from dataclasses import dataclass, field

NOT_COVERED = "we do not cover it"


@dataclass(frozen=True)
class Row:
    """A distinct call. The times are of all ``count`` of them together."""

    operator: str
    shape: str
    dtype: str
    layout: str
    count: int
    stock_seconds: float
    accelerated_seconds: float
    reason: str  # why it stays with stock, or empty


@dataclass(frozen=True)
class Fusion:
    """What ``pyg.fuse`` or the compiler's backend met ``count`` times, and what became of it."""

    layer: str
    subject: str
    operator: str  # ours that replaced it, or empty
    reason: str  # why it was left alone, or empty
    count: int


def _columns(lines: list[list[str]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pattern = "  ".join(f"{{:{side}{n}}}" for side, n in zip(sides, widths, strict=True))
    return [pattern.format(*line).rstrip() for line in lines]


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3f}"


def _size(count: int | None) -> str:
    if count is None:
        return "unknown"
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count:,} bytes"


@dataclass(frozen=True, repr=False)
class Report:
    """The result of :func:`explain`. It prints as a table."""

    rows: list[Row]
    stock_seconds: float
    accelerated_seconds: float
    stock_saved_bytes: int | None
    accelerated_saved_bytes: int | None
    fusions: list[Fusion] = field(default_factory=list)

    @property
    def speedup(self) -> float:
        return self.stock_seconds / self.accelerated_seconds

    @property
    def stock_share(self) -> float:
        """The part of the model's time that its rows take."""
        return sum(row.stock_seconds for row in self.rows) / self.stock_seconds

    @property
    def accelerated_share(self) -> float:
        return sum(row.accelerated_seconds for row in self.rows) / self.accelerated_seconds

    @property
    def uncovered_share(self) -> float:
        """The part of the accelerated model's time in calls that we do not cover."""
        missed = (row.accelerated_seconds for row in self.rows if row.reason == NOT_COVERED)
        return sum(missed) / self.accelerated_seconds

    def _table(self) -> list[str]:
        if not self.rows:
            return [] if self.fusions else ["The model makes no call that pools or indexes."]
        heads = ["operator", "shape", "dtype", "layout", "count", "stock ms", "ours ms"]
        lines = [[*heads, "stays with stock" * any(row.reason for row in self.rows)]]
        for row in self.rows:
            times = map(_milliseconds, (row.stock_seconds, row.accelerated_seconds))
            what = (row.operator, row.shape, row.dtype, row.layout)
            lines.append([*what, str(row.count), *times, row.reason])
        return _columns(lines, "<<<<>>><")

    def _fusion_table(self) -> list[str]:
        lines = [["layer", "what", "count", "outcome"]]
        for each in self.fusions:
            outcome = f"not fused: {each.reason}" if each.reason else f"runs {each.operator}"
            lines.append([each.layer, each.subject, str(each.count), outcome])
        return _columns(lines, "<<><") if self.fusions else []

    def _summary(self) -> list[str]:
        ours = sum(row.count for row in self.rows if not row.reason)
        is_pooling = all("pool" in row.operator for row in self.rows)
        saved = (self.stock_saved_bytes, self.accelerated_saved_bytes)
        reached = [f"{ours} of {sum(row.count for row in self.rows)} calls run our kernels."]
        if missed := sum(row.count for row in self.rows if row.reason == NOT_COVERED):
            share = f"{self.uncovered_share:.1%} of the accelerated time"
            reached.append(f"Calls that we do not cover: {missed}, in {share}")
        if not ours and all(fusion.reason for fusion in self.fusions):
            return [*reached, f"Model's time, either way: {_milliseconds(self.stock_seconds)} ms"]
        return [
            *reached,
            f"Share of the model's time in pooling{'' if is_pooling else ' and indexing'}: "
            f"{self.stock_share:.1%} -> {self.accelerated_share:.1%}",
            f"Model's time: {_milliseconds(self.stock_seconds)} ms -> "
            f"{_milliseconds(self.accelerated_seconds)} ms, a speed-up of {self.speedup:.2f}x",
            f"Saved for backward: {' -> '.join(map(_size, saved))}",
        ]

    def __repr__(self) -> str:
        parts = (self._fusion_table(), self._table(), self._summary())
        return "\n\n".join("\n".join(lines) for lines in parts if lines)
