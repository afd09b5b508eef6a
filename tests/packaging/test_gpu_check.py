"""The stages of `make gpu-check`, which need no GPU."""

import os
import re
import subprocess
import time

import pytest

from tests.support.processes import ROOT

RUNS = {
    "gpu-check": {
        "build": "setup.py",
        "test-first": "pytest.* tests/operators/test_cuda.py",
        "bench": "benchmarks.gpu --filter",
        "routing": "benchmarks.gpu_routing",
        "demo": "demo.py --device cuda",
        "test": "pytest.* --ignore=tests/operators/test_cuda.py",
    },
    "gpu-check-more": {
        "build": "setup.py",
        "cpu-threads": "benchmarks .*--threads 16",
        "memcheck": "memcheck",
        "racecheck": "racecheck",
        "bench-compiled": "benchmarks.gpu --compile",
        "test-compiled": "pytest.* -m compiles",
    },
}

# Stands in for Python and for compute-sanitizer.
PROGRAM = """#!/bin/bash
echo "ran $*"
if [[ $* == *$HANGS* ]]; then trap 'echo found so far; exit 0' INT; sleep 60; fi
[[ $* != *$FAILS* ]]
"""


def gpu_check(folder, *settings, run="gpu-check", fails="nothing", hangs="nothing"):
    """Whether it passed, the exit status and limit of each stage in order, and the logs."""
    program = folder / "compute-sanitizer"
    program.write_text(PROGRAM)
    program.chmod(0o755)
    logs = folder / "the logs"
    settings = [f"PYTHON={program}", f"LOGS={logs}", f"BUILT_DIGEST={folder}/digest", *settings]
    made = subprocess.run(
        ["make", run, *settings],
        env={"PATH": f"{folder}:{os.environ['PATH']}", "FAILS": fails, "HANGS": hangs},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=30,
    )
    ends = re.findall(r"gpu-(\S+): exit status (\d+) after \d+ of (\d+) seconds", made.stdout)
    stages = {stage: (int(status), int(limit)) for stage, status, limit in ends}
    return made.returncode == 0, stages, {log.name: log.read_text() for log in logs.iterdir()}


@pytest.mark.parametrize("run", RUNS)
def test_the_stages_run_in_order_within_ten_minutes(tmp_path, run):
    passed, stages, logs = gpu_check(tmp_path, run=run)
    assert passed
    assert list(stages) == list(RUNS[run])
    assert max(limit for _, limit in stages.values()) + 5 < 10 * 60
    for stage, command in RUNS[run].items():
        assert re.search(f"ran .*{command}", logs[f"gpu-{stage}.log"])


def test_time_already_spent_shortens_every_stage(tmp_path):
    _, stages, _ = gpu_check(tmp_path, f"STARTED={int(time.time()) - 100}")
    for (_, limit), deadline in zip(stages.values(), [150, 200, 270, 360, 390, 570], strict=True):
        assert limit <= deadline - 100


def test_later_stages_run_after_one_fails_and_one_is_stopped(tmp_path):
    passed, stages, logs = gpu_check(
        tmp_path, "STAGE_SECONDS=3", fails=" tests/operators/test_cuda.py", hangs="benchmarks"
    )
    assert not passed
    assert [status for status, _ in stages.values()] == [0, 1, 124, 124, 0, 0]
    assert "found so far" in logs["gpu-bench.log"]


def test_nothing_runs_after_a_failed_build(tmp_path):
    passed, stages, _ = gpu_check(tmp_path, fails="setup.py")
    assert not passed
    assert list(stages) == ["build"]


def test_a_build_is_kept_only_if_it_is_of_these_sources_and_runs(tmp_path):
    def builds(**trouble):
        return "build_ext" in gpu_check(tmp_path, run="gpu-build", **trouble)[2]["gpu-build.log"]

    assert builds()
    assert not builds()
    assert builds(fails="torch_ops")
    (tmp_path / "digest").write_text("that of other sources")
    assert builds()
