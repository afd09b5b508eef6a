"""Times torch_ops beside its peers and beside a reference copy with the same memory traffic."""

import argparse
import json
import re
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import torch

import torch_ops
from benchmarks import (
    cases,
    chart,
    extremes,
    fused,
    graphs,
    idiom_cases,
    idioms,
    indexed_models,
    models,
    report,
    routing,
    scatter_cases,
    scatters,
)
from benchmarks.compiled import NETWORKS
from benchmarks.random_layers import random_cases
from benchmarks.search import is_covered, search_cases
from benchmarks.turns import time_cases
from benchmarks.worker import RUNTIMES

SUITES = {
    "workloads": cases.workloads,
    "extras": cases.extras,
    "minima": cases.minima,
    "adaptive": cases.adaptive,
    "indexing": cases.indexing,
    "backward": cases.backward,
    "random": random_cases,
    "search": search_cases,
    "cliffs": extremes.cliffs,
    "sliding": extremes.sliding,
    "tiny": extremes.tiny,
    "scaling": extremes.scaling,
    "passed": lambda: list(filter(is_covered, extremes.tiny())),
}
MODULES = {
    "ONNX Runtime": ["onnx", "onnxruntime"],
    "OpenVINO": ["onnx", "openvino"],
    "TensorFlow": ["tensorflow"],
    "XNNPACK": ["tensorflow", "ai_edge_litert"],
}
TURN_SECONDS = 0.03
SEARCH_TURN_SECONDS = 0.003


def parse_arguments(words: list[str]) -> argparse.Namespace:
    peers = [
        name for name in RUNTIMES if name not in (report.OURS, report.COPY, report.ACCELERATED)
    ]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    suites = [*SUITES, *WHOLE_SUITES]
    usual = ["workloads", "extras", "adaptive", "indexing"]
    parser.add_argument("--suite", nargs="+", choices=suites, default=usual)
    parser.add_argument("--filter", default="", help="a regular expression for the cases' labels")
    parser.add_argument("--case", nargs="+", type=json.loads, help="as the search prints them")
    parser.add_argument("--seed", type=int, default=0, help="of the search")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="of torch-scatter")
    parser.add_argument("--peers", nargs="*", choices=peers, help="the search has only PyTorch")
    parser.add_argument("--accelerate", action="store_true", help="time stock's calls under it")
    parser.add_argument("--baseline", type=Path, help="another built checkout, to take turns with")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=3, help="how many turns a runtime gets")
    parser.add_argument("--json", type=Path, help="write every time to this file")
    parser.add_argument("--chart", type=Path, help="draw the workloads to this image file")
    arguments = parser.parse_args(words)
    if arguments.peers is None:
        is_search = arguments.case or "search" in arguments.suite
        arguments.peers = [report.STOCK] if is_search else peers
    return arguments


def installed(runtime: str) -> bool:
    missing = [module for module in MODULES.get(runtime, []) if find_spec(module) is None]
    if missing:
        print(f"Skipping {runtime}: {' and '.join(missing)} is not installed.", file=sys.stderr)
    return not missing


def time_networks(arguments: argparse.Namespace) -> dict[str, dict[str, list[float]]]:
    seconds = {}
    for network in NETWORKS:
        if re.search(arguments.filter, network.label):
            stock, ours = network.seconds(arguments.rounds)
            print(report.network_summary(network.label, stock, ours), flush=True)
            seconds[network.label] = {report.STOCK: stock, report.OURS: ours}
    return seconds


def time_models(suite: ModuleType, arguments: argparse.Namespace) -> list[dict[str, object]]:
    rows = suite.measure_all(arguments.filter, arguments.rounds)
    print(f"\n{suite.table(rows)}\n", *suite.summary(rows), sep="\n", flush=True)
    return list(map(asdict, rows))


# These time and print themselves.
WHOLE_SUITES: dict[str, Callable[[argparse.Namespace], object]] = {
    "models": partial(time_models, models),
    "indexed-models": partial(time_models, indexed_models),
    "fused": partial(time_models, fused),
    "compiled": time_networks,
    "graphs": lambda given: graphs.run(given.filter, given.rounds),
    "idioms": lambda given: idioms.run(idiom_cases.idioms(), given.filter, given.rounds),
    "torch-scatter": lambda given: scatters.run(
        scatter_cases.scatter_cases(given.seed, device=given.device), given.filter, given.rounds
    ),
    "routing": lambda given: routing.run(
        routing.drawn_calls(seed=given.seed), given.filter, given.rounds
    ),
}


def main() -> None:
    arguments = parse_arguments(sys.argv[1:])
    torch.set_num_threads(arguments.threads)
    runtimes = [report.COPY, report.OURS, *filter(installed, arguments.peers)]
    info = {**torch_ops.build_info(), "threads": arguments.threads}
    print(info)
    recorded, failures = {}, 0
    suites = SUITES | {
        "random": lambda: random_cases(seed=arguments.seed),
        "search": lambda: search_cases(seed=arguments.seed),
        "given": lambda: [cases.Case(**{"name": "", **fields}) for fields in arguments.case],
    }
    for suite in ["given"] if arguments.case else arguments.suite:
        if suite in WHOLE_SUITES:
            recorded[suite] = WHOLE_SUITES[suite](arguments)
            continue
        chosen = [case for case in suites[suite]() if re.search(arguments.filter, case.label)]
        if not chosen:
            continue
        turn = SEARCH_TURN_SECONDS if suite == "search" else TURN_SECONDS
        accelerates = arguments.accelerate or suite == "passed"
        contenders = [report.COPY, report.ACCELERATED, report.STOCK] if accelerates else runtimes
        rows = time_cases(
            chosen, contenders, arguments.threads, arguments.rounds, turn, arguments.baseline
        )
        failures += sum(report.OURS not in row.seconds for row in rows)
        rows = [row for row in rows if report.OURS in row.seconds]
        shown = report.worst_cases(rows) if suite == "search" else report.table(rows)
        print(f"\n{suite}, in milliseconds\n\n{shown}\n")
        print(*report.summary(suite, rows), sep="\n", flush=True)
        recorded[suite] = {row.case.label: row.seconds for row in rows}
        if arguments.chart and suite == "workloads":
            chart.draw(rows, arguments.chart)
    if not any(recorded.values()):
        sys.exit(f"No case matches {arguments.filter!r}.")
    if arguments.json:
        arguments.json.write_text(json.dumps({"build": info, "seconds": recorded}, indent=1))
    if failures:
        sys.exit(f"torch_ops failed {failures} cases.")


if __name__ == "__main__":
    main()
