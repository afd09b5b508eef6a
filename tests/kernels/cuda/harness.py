"""Runs the kernel tests on the CUDA kernels, compiled for the host under AddressSanitizer.

    python -m tests.kernels.cuda.harness BUILD_TREE [pytest options]

Each test runs twice: as [cuda] with the real limit of 32-bit indices, and as [cpu] with one so low
that small tensors are pooled in batches or take 64-bit indices. Without options, the run also fails
if a compiled variant of a kernel was never launched.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

TESTS = Path(__file__).resolve().parents[2]
NARROW_LIMITS = {"cuda": 2**30 - 1, "cpu": 150}
FILES = [
    *TESTS.glob("*/test_kernels.py"),
    *TESTS.glob("*/test_strategies.py"),
    TESTS / "kernels/cuda/test_variants.py",
]


def restart_under_sanitizer():
    """Its runtime has to be loaded first, and can intercept exceptions only if libstdc++ is too."""
    compiler = os.environ.get("CXX", "c++")
    libraries = [
        subprocess.check_output([compiler, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = {
        **os.environ,
        "LD_PRELOAD": " ".join(libraries),
        # New memory is filled with junk, so an element that no thread writes is wrong.
        "ASAN_OPTIONS": f"detect_leaks=0:max_malloc_fill_size={2**30}:malloc_context_size=0",
    }
    os.execve(sys.executable, sys.orig_argv, environment)


def load_in_place_of_library(path):
    import torch

    harness = ctypes.CDLL(str(path))
    with mock.patch.object(torch.ops, "load_library"):
        import torch_ops
    assert torch_ops.build_info()["cpu_capability"] == "cuda_harness"
    return harness


class BothLimits:
    """A pytest plugin. Tensors stay on the host, and a test's two device ids choose the limit."""

    def __init__(self, harness):
        self.harness = harness

    def pytest_collection_modifyitems(self, items):
        """The low limit would change the strategy that these expect."""
        items[:] = [i for i in items if i.path.name != "test_strategies.py" or "[cpu" not in i.name]

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef, request):
        if fixturedef.argname == "device":
            self.harness.set_largest_narrow_index(NARROW_LIMITS[request.param])
            request.param = "cpu"


def check_division(harness, bits):
    """Up to the largest index, which tensors that fit here come nowhere near."""
    harness.divide.restype = ctypes.c_int64
    largest = 2 ** (bits - 1) - 1
    edges = {base**power + step for base in (2, 3, 7) for power in range(64) for step in (-1, 0, 1)}
    for divisor in (edge for edge in edges if 1 <= edge <= largest):
        last = largest // divisor * divisor
        for dividend in (n for n in {*edges, last - 1, last} if n <= largest):
            quotient = harness.divide(ctypes.c_int64(dividend), ctypes.c_int64(divisor), bits)
            assert quotient == dividend // divisor, f"{dividend} // {divisor} gave {quotient}"


def launch_counts(harness):
    counts = {}

    @ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64)
    def record(name, launches):
        counts[name.decode().replace("torch_ops::cuda::", "")] = launches

    harness.for_each_variant(record)
    return counts


def main():
    if "libasan" not in os.environ.get("LD_PRELOAD", ""):
        restart_under_sanitizer()
    tree, *options = sys.argv[1:]
    harness = load_in_place_of_library(Path(tree).resolve() / "tests/libcuda_harness.so")
    check_division(harness, 32)
    check_division(harness, 64)
    # A sanitizer's report goes straight to the descriptor, and would die with a captured one.
    arguments = ["-q", "--capture=sys", *map(str, FILES), *options]
    status = pytest.main(arguments, plugins=[BothLimits(harness)])
    if status or options:
        return status

    counts = launch_counts(harness)
    missed = [name for name, launches in counts.items() if launches == 0]
    print(f"{sum(counts.values())} launches of {len(counts) - len(missed)}/{len(counts)} variants")
    for name in missed:
        print("never launched:", name)
    return bool(missed) or not counts


if __name__ == "__main__":
    sys.exit(main())
