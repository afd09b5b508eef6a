"""Draws docs/performance.png."""

from pathlib import Path
from statistics import geometric_mean

from benchmarks.report import COPY, OURS, STOCK, Row, rounded

FAMILIES = ["pooling", "gather", "depth/space"]


def draw(rows: list[Row], path: Path) -> None:
    """For each family, the geometric mean of the time over that of the reference copy."""
    from matplotlib.figure import Figure

    series = {
        "stock PyTorch": ("#9aa0a6", lambda row: row.seconds.get(STOCK)),
        "fastest other runtime of each case": (
            "#f0a848",
            lambda row: min(row.peers.values(), default=None),
        ),
        "torch_ops": ("#1a6fc4", lambda row: row.seconds[OURS]),
    }
    families = [name for name in FAMILIES if any(row.case.family == name for row in rows)]
    figure = Figure(figsize=(7.5, 3.2), layout="constrained")
    axes = figure.subplots()
    for i, (label, (colour, seconds)) in enumerate(series.items()):
        means = [
            geometric_mean(
                seconds(row) / row.seconds[COPY]
                for row in rows
                if row.case.family == family and seconds(row)
            )
            for family in families
        ]
        places = [place + (i - 1) * 0.28 for place in range(len(families))]
        axes.bar_label(
            axes.barh(places, means, 0.26, color=colour, label=label), fmt=rounded, padding=3
        )
    axes.set_yticks(range(len(families)), families)
    axes.invert_yaxis()
    axes.set_xlabel("time, as a multiple of the reference copy's (lower is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=120)
