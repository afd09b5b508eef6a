"""Times torch_ops beside its peers and beside a plain copy with the same memory traffic."""

import argparse
import json
import os
import re
import subprocess
import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import torch

import torch_ops
from benchmarks import chart, report
from benchmarks.cases import SUITES, Case
from benchmarks.models import NETWORKS
from benchmarks.worker import PREFIX, RUNTIMES

MODULES = {"ONNX Runtime": ["onnx", "onnxruntime"], "TensorFlow": ["tensorflow"]}


def parse_arguments() -> argparse.Namespace:
    peers = [name for name in RUNTIMES if name not in (report.OURS, report.FLOOR)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    suites = [*SUITES, "models"]
    usual = ["workloads", "extras", "adaptive", "indexing"]
    parser.add_argument("--suite", nargs="+", choices=suites, default=usual)
    parser.add_argument("--filter", default="", help="a regular expression for the cases' labels")
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=2, help="the best round's median counts")
    parser.add_argument("--json", type=Path, help="write every time to this file")
    parser.add_argument("--chart", type=Path, help="draw the workloads to this image file")
    return parser.parse_args()


def installed(runtime: str) -> bool:
    missing = [module for module in MODULES.get(runtime, []) if find_spec(module) is None]
    if missing:
        print(f"Skipping {runtime}: {' and '.join(missing)} is not installed.", file=sys.stderr)
    return not missing


def time_runtime(runtime: str, rows: list[report.Row], threads: int, *, checks: bool) -> None:
    """Keeps in each row the better of its time so far and the new one."""
    environment = {
        **os.environ,
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_ENABLE_ONEDNN_OPTS": "1",
        "TF_NUM_INTRAOP_THREADS": str(threads),
    }
    command = [sys.executable, "-m", "benchmarks.worker", runtime, str(threads), "check" * checks]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as worker:
        json.dump([asdict(row.case) for row in rows], worker.stdin)
        worker.stdin.close()
        results = (
            json.loads(line[len(PREFIX) :]) for line in worker.stdout if line.startswith(PREFIX)
        )
        for done, (row, result) in enumerate(zip(rows, results, strict=False), start=1):
            if "seconds" in result:
                row.seconds[runtime] = min(
                    result["seconds"], row.seconds.get(runtime, float("inf"))
                )
            if "problem" in result:
                print(f"\r{runtime} fails {row.case.label}: {result['problem']}", file=sys.stderr)
            if sys.stderr.isatty() or done == len(rows):
                print(f"\r{runtime}: {done}/{len(rows)}", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    if worker.returncode != 0:
        sys.exit(f"Timing {runtime} failed.")


def time_cases(
    cases: list[Case], runtimes: list[str], threads: int, rounds: int
) -> list[report.Row]:
    rows = [report.Row(case, {}) for case in cases]
    for round_number in range(rounds):
        for runtime in runtimes:
            # Only what passed its check in the first round is timed again.
            wanted = [row for row in rows if round_number == 0 or runtime in row.seconds]
            if wanted:
                time_runtime(runtime, wanted, threads, checks=round_number == 0)
    return rows


def time_networks(arguments: argparse.Namespace) -> dict[str, dict[str, list[float]]]:
    torch.set_num_threads(arguments.threads)
    seconds = {}
    for network in NETWORKS:
        if re.search(arguments.filter, network.label):
            stock, ours = network.seconds(arguments.rounds)
            print(report.network_verdict(network.label, stock, ours), flush=True)
            seconds[network.label] = {report.STOCK: stock, report.OURS: ours}
    return seconds


def main() -> None:
    arguments = parse_arguments()
    runtimes = [report.FLOOR, report.OURS, *filter(installed, arguments.peers)]
    info = {**torch_ops.build_info(), "threads": arguments.threads}
    print(info)
    recorded = {}
    for suite in arguments.suite:
        if suite == "models":
            recorded[suite] = time_networks(arguments)
            continue
        cases = [case for case in SUITES[suite]() if re.search(arguments.filter, case.label)]
        if not cases:
            continue
        rows = time_cases(cases, runtimes, arguments.threads, arguments.rounds)
        print(f"\n{suite}, in milliseconds\n\n{report.table(rows)}\n")
        print(*report.verdicts(suite, rows, info["cpu_capability"]), sep="\n", flush=True)
        recorded[suite] = {row.case.label: row.seconds for row in rows}
        if arguments.chart and suite == "workloads":
            chart.draw(rows, arguments.chart)
    if not any(recorded.values()):
        sys.exit(f"No case matches {arguments.filter!r}.")
    if arguments.json:
        arguments.json.write_text(json.dumps({"build": info, "seconds": recorded}, indent=1))


if __name__ == "__main__":
    main()
