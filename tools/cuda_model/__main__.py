"""Counts what the CUDA kernels do on each workload, and estimates their speed on an H100."""

import argparse
import multiprocessing
import re
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tools.cuda_model import budgets
from tools.cuda_model.rows import SAMPLED_BLOCKS, Row, add_machine_code, count, model_cases
from tools.simulated_gpu.controls import demangled

METHOD = f"""\
Nothing here is a timing. The counts come from interpreting nvcc's PTX for sm_90 at full size:
every block of a gather, scatter or unpool and, without --whole, {SAMPLED_BLOCKS} blocks of other
launches, scaled up. The last four columns are estimates for an H100: a soft maximum of the DRAM,
issue, L1 and latency bounds. docs/cuda-checks.md has the rest of the method.

| case | dtype | MB | instructions a byte | sector use | bank conflicts | threads | launches \
| µs | share of copy | limit | × ATen-like |
|---|---|--:|--:|--:|--:|--:|--:|--:|--:|---|--:|"""  # noqa: RUF001


def table_line(row: Row) -> str:
    traffic, speed = row.case.traffic(), row.speed_over_stock
    cells = [
        row.case.label,
        row.case.dtype,
        f"{traffic / 1e6:.0f}",
        f"{32 * row.total('instructions') / traffic:.1f}",
        f"{row.total('global_bytes') / (32 * row.total('sectors')):.0%}",
        f"{row.total('conflicts') / max(row.total('bank_passes'), 1):.0%}",
        f"{32 * row.total('warps'):,.0f}",
        str(len(row.launches)),
        f"{1e6 * row.seconds:.0f}",
        f"{row.share:.0%}",
        row.limit,
        f"{speed:.1f}" if speed else "",
    ]
    return f"| {' | '.join(cells)} |"


def print_launches(row: Row) -> None:
    names = demangled(launch.kernel or "memset" for launch in row.launches)
    for name, launch in zip(names, row.launches, strict=True):
        bounds = ", ".join(f"{what} {1e6 * time:.0f}" for what, time in launch.bounds().items())
        print(f"    {1e6 * launch.seconds():.0f} µs ({bounds})", end="")
        if launch.code:
            each = launch.instructions / launch.warps
            print(f", {each:.0f} instructions a warp, {launch.code.registers} registers", end="")
        name = re.sub(r"\w+::|\(anonymous namespace\)::|^void ", "", name)
        print(":", name[:110])


def print_summary(rows: list[Row]) -> None:
    groups: dict[str, dict[str, list[float]]] = {}
    for row in (row for row in rows if row.case.distribution == "uniform"):
        kind = row.case.op if row.case.family == "gather" else row.case.family
        title = f"{kind}, {row.case.layout}" if row.case.layout else kind
        groups.setdefault(title, {}).setdefault(row.case.dtype, []).append(row.share)
    print("\nEstimated share of copy speed: the geometric mean, and the worst.\n")
    for title, dtypes in groups.items():
        cells = (
            f"{dtype} {statistics.geometric_mean(shares):.0%} ({min(shares):.0%})"
            for dtype, shares in dtypes.items()
        )
        print(f"{title}: {', '.join(cells)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", default="", help="a pattern for a case's label and dtype")
    parser.add_argument("--launches", action="store_true", help="show each launch's bounds")
    parser.add_argument("--whole", action="store_true", help="run all our blocks, not a sample")
    parser.add_argument("--write", action="store_true", help="make these counts the budgets")
    options = parser.parse_args()
    chosen = [c for c in model_cases() if re.search(options.filter, f"{c.label} {c.dtype}")]
    if not chosen:
        parser.error(f"no case matches {options.filter}")

    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        rows = list(pool.map(partial(count, is_whole=options.whole), chosen))
    add_machine_code(rows)
    print(METHOD)
    for row in rows:
        print(table_line(row))
        if options.launches:
            print_launches(row)
    print_summary(rows)

    if options.write:
        kept = budgets.read_budgets() if options.filter else {}
        budgets.write_budgets(kept | {row.name: budgets.spent(row) for row in rows})
    complaints = list(budgets.overspent(rows, budgets.read_budgets()))
    if not options.filter:
        gone = budgets.read_budgets().keys() - {row.name for row in rows}
        complaints += [f"{name} has a budget, but is no longer a case" for name in sorted(gone)]
    print("", *complaints or ["Every count is within a tenth of its budget."], sep="\n")
    return bool(complaints)


if __name__ == "__main__":
    sys.exit(main())
