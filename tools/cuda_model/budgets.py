"""The budgets that the counts must keep to."""

import json
from collections.abc import Iterator
from pathlib import Path

from tools.cuda_model.rows import Row

BUDGETS = Path(__file__).with_name("budgets.json")
BUDGETED = ("instructions", "sectors", "lines", "dram_bytes", "bank_passes", "warps")
SLACK = 1.1


def spent(row: Row) -> dict[str, int]:
    counts = {count: round(row.total(count)) for count in BUDGETED}
    # In cycles. It grows if loads wait for each other, or if fewer warps are resident.
    latency = sum(launch.waves() for launch in row.launches)
    return counts | {"latency": round(latency), "launches": len(row.launches)}


def overspent(rows: list[Row], allowed: dict[str, dict[str, int]]) -> Iterator[str]:
    for row in rows:
        if row.name not in allowed:
            yield f"{row.name} has no budget"
            continue
        for count, amount in spent(row).items():
            if amount > SLACK * (budget := allowed[row.name][count]):
                yield f"{row.name}: {count} grew from {budget} to {amount}"


def read_budgets() -> dict[str, dict[str, int]]:
    return json.loads(BUDGETS.read_text())


def write_budgets(allowed: dict[str, dict[str, int]]) -> None:
    lines = (f"  {json.dumps(name)}: {json.dumps(counts)}" for name, counts in allowed.items())
    BUDGETS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
