"""The stages of `make gpu-check` and `make gpu-check-more`, on the simulated GPU."""

import os
import re
import subprocess

import pytest

from tests.support.processes import ROOT
from tools.simulated_gpu import controls

pytestmark = pytest.mark.slow

# Stands in for compute-sanitizer: it drops its own options, and runs the program.
SANITIZER = """#!/bin/bash
until [[ $1 == env ]]; do shift; done
exec "$@"
"""


def make(folder, *words):
    """The exit status of each stage, and its log."""
    (sanitizer := folder / "compute-sanitizer").write_text(SANITIZER)
    sanitizer.chmod(0o755)
    subprocess.run(
        ["make", f"PYTHON={controls.PYTHON}", f"LOGS={folder}", "JOBS=1", *words],
        env={"PATH": f"{folder}:{os.environ['PATH']}"},
        cwd=ROOT,
        check=False,
    )
    logs = {log.stem: log.read_text() for log in folder.glob("*.log")}
    ends = {stage: re.search(r": exit status (\d+) after", log) for stage, log in logs.items()}
    return {stage: int(end[1]) for stage, end in ends.items()}, logs


def test_the_first_run_loses_nothing_to_a_hang_or_a_failure(tmp_path):
    statuses, logs = make(
        tmp_path,
        "gpu-check",
        "GPU_FIRST_TESTS=tests/simulated_gpu/planted.py",
        "GPU_OTHER_TESTS=tests/operators/test_cuda.py::test_runs_on_the_tensors_device",
        "GPU_CASES='^(topk_logits|yolo_sppf CF train)$$'",
        "GPU_ROUTING_ARGS=--count=1 --seed=156",
        "GPU_DEMO_ARGS=--quick",
        "HANG_SECONDS=5",
    )
    assert statuses == {
        "gpu-build": 0,
        "gpu-test-first": 1,
        "gpu-bench": 0,
        "gpu-routing": 0,
        "gpu-demo": 0,
        "gpu-test": 0,
    }
    assert "Using the build that is here" in logs["gpu-build"]

    as_they_happened, summary = logs["gpu-test-first"].split("short test summary info")
    assert re.search(
        r"FAILED \S+test_that_fails\[cuda\]\n.*assert 2.0 == 1", as_they_happened, re.S
    )
    assert re.search(
        r"FAILED \S+test_that_poisons_the_gpu.*not on device 0", as_they_happened, re.S
    )
    assert re.search(r"planted.py\", line \d+ in test_that_hangs", as_they_happened)
    failed = set(re.findall(r"FAILED \S+::(\w+)", summary))
    assert failed == {"test_that_fails", "test_that_poisons_the_gpu", "test_that_hangs"}
    assert " 7 passed" in summary

    assert re.search(r"^\| topk_logits \| float32( \| \d+){6} \|", logs["gpu-bench"], re.M)
    assert "4 of 4 cases ran, and 0 failed" in logs["gpu-bench"]
    assert "1 of 1 calls ran, and 0 failed" in logs["gpu-routing"]


def test_the_second_run(tmp_path):
    """But for the stages that need Triton."""
    statuses, logs = make(
        tmp_path,
        "gpu-memcheck",
        "gpu-cpu-threads",
        "GPU_SANITIZED_TESTS=tests/kernels/cuda/test_pool_variants.py::test_unpool_words",
        "GPU_CASES='^topk_logits$$'",
        "CPU_THREADS=2 1",
    )
    assert statuses == {"gpu-build": 0, "gpu-memcheck": 0, "gpu-cpu-threads": 0}
    assert "12 passed" in logs["gpu-memcheck"]
    assert re.findall(r"'threads': (\d+)", logs["gpu-cpu-threads"]) == ["2", "1"]
    assert logs["gpu-cpu-threads"].count("| topk_logits") == 2
