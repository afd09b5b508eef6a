"""Fits the constants of csrc/cpu/pool/costs.h to this machine, and says how well they choose."""

import argparse
import re
import subprocess
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

import torch_ops

ROOT = Path(__file__).resolve().parents[2]
HEADER = ROOT / "csrc/cpu/pool/costs.h"
PROGRAM = ROOT / "build/cmake/benchmarks/costs/time_strategies"
CONSTANT = r"\.(\w+) = ([\d.e+-]+),"


def measure(cases: int, instruction_set: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each timing: its call's number, the time, and the terms of its estimate."""
    lines = subprocess.check_output([PROGRAM, str(cases), instruction_set], text=True).splitlines()
    table = np.array([[call, *numbers] for call, _, *numbers in map(str.split, lines)], float)
    return table[:, 0], table[:, 1], table[:, 2:]


def fit(times: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Least squares of the relative errors, with no constant negative."""
    return nnls(terms / times[:, None], np.ones(len(times)))[0]


def losses(calls: np.ndarray, times: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """For each call, the time of the strategy that is estimated quickest over the quickest's."""
    each = (calls == call for call in np.unique(calls))
    return np.array([times[own][estimates[own].argmin()] / times[own].min() for own in each])


def main() -> None:
    parser = argparse.ArgumentParser(prog="make fit-costs", description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument(
        "--write", action="store_true", help="put the fitted constants in the header"
    )
    arguments = parser.parse_args()

    instruction_set = torch_ops.build_info()["cpu_capability"]
    calls, times, terms = measure(arguments.cases, instruction_set)
    present = {name: float(value) for name, value in re.findall(CONSTANT, HEADER.read_text())}
    fitting = calls % 2 == 0
    weights = fit(times[fitting], terms[fitting])
    weights *= present["staged_tap"] / weights[list(present).index("staged_tap")]
    fitted = dict(zip(present, weights, strict=True))

    print(f"{instruction_set:<22}{'present':>10}{'fitted':>10}")
    for name, value in present.items():
        print(f"{name:<22}{value:>10.3g}{fitted[name]:>10.3g}")
    print("\nThe chosen strategy's time over the quickest's, on the calls left out of the fit:")
    for label, constants in (("present", present), ("fitted", fitted)):
        lost = losses(calls[~fitting], times[~fitting], terms[~fitting] @ list(constants.values()))
        print(f"{label}: geometric mean {np.exp(np.log(lost).mean()):.3f}, worst {lost.max():.2f}")
    if arguments.write:
        HEADER.write_text(
            re.sub(CONSTANT, lambda m: f".{m[1]} = {fitted[m[1]]:.3g},", HEADER.read_text())
        )


if __name__ == "__main__":
    main()
