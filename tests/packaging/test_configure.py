"""What the build makes of each PyTorch and compiler."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.processes import ROOT, with_programs

FAKE_TORCH = """
import types
backends = types.SimpleNamespace(cpu=types.SimpleNamespace(get_cpu_capability=lambda: "DEFAULT"))
"""


def configure(folder, torch_version="2.16.0", **environment):
    """Whether CMake succeeds, and its warnings and errors on one line."""
    (folder / "torch").mkdir(exist_ok=True)
    (folder / "torch/__init__.py").write_text(FAKE_TORCH)
    (folder / "torch/version.py").write_text(f"__version__, cuda = {torch_version!r}, None")
    result = subprocess.run(
        ["cmake", "-G", "Ninja", "-S", ROOT, "-B", folder, f"-DPython_EXECUTABLE={sys.executable}"],
        env=with_programs(PYTHONPATH=str(folder), TORCH_OPS_CUDA="OFF", **environment),
        capture_output=True,
        text=True,
        check=False,
    )
    return result.returncode == 0, " ".join(result.stderr.split())


@pytest.mark.parametrize("version", ["2.11.0+cpu", "2.16.3+cu130"])
def test_a_tested_release_builds_silently(tmp_path, version):
    assert configure(tmp_path, version) == (True, "")


@pytest.mark.parametrize("version", ["2.17.0.dev20270101", "3.0.0"])
def test_a_newer_release_builds_with_a_warning(tmp_path, version):
    succeeded, said = configure(tmp_path, version)
    assert succeeded
    assert f"tested with PyTorch up to 2.16, but this is {version}" in said


def library_commands(folder):
    entries = json.loads((folder / "compile_commands.json").read_text())
    pattern = rf"{re.escape(str(folder))}/CMakeFiles/([\w.]+)\.dir/(.*)"
    matches = ((re.fullmatch(pattern, str(folder / e["output"])), e["command"]) for e in entries)
    return {match.groups(): command for match, command in matches if match}


def test_another_pytorch_changes_no_command_of_the_kernels(tmp_path):
    assert configure(tmp_path, "2.11.0")[0]
    before = library_commands(tmp_path)
    assert configure(tmp_path, "2.16.0+cpu")[0]
    after = library_commands(tmp_path)
    changed = {target for (target, _), _ in before.items() ^ after.items()}
    assert changed == {"binding_2.11", "torch_ops_2.11", "binding_2.16", "torch_ops_2.16"}
    kernels = [command for (target, _), command in after.items() if "kernels" in target]
    assert kernels
    assert not [command for command in kernels if "torch/include" in command]


def test_a_native_build_has_one_instruction_set(tmp_path):
    assert configure(tmp_path, TORCH_OPS_CPU="native")[0]
    targets = {target for target, _ in library_commands(tmp_path)}
    assert {name for name in targets if name.startswith("cpu_kernels_")} == {"cpu_kernels_baseline"}
    succeeded, said = configure(tmp_path, TORCH_OPS_CPU="fast")
    assert not succeeded
    assert "TORCH_OPS_CPU must be all or native, but is fast" in said


def test_an_older_release_is_refused(tmp_path):
    succeeded, said = configure(tmp_path, "2.9.1")
    assert not succeeded
    assert "needs PyTorch 2.11 or later, but found 2.9.1" in said


@pytest.mark.parametrize(
    ("disguise", "reason"),
    [
        ("-U__GNUC__ -D__GNUC__=9", "which is too old"),
        ("-D__INTEL_COMPILER=2021 -D__INTEL_COMPILER_UPDATE=1", "not supported in any version"),
    ],
)
def test_an_unfit_compiler_is_told_why(tmp_path, disguise, reason):
    compiler = tmp_path / "compiler"
    compiler.write_text(f'#!/bin/sh\nexec g++ -w {disguise} "$@"\n')
    compiler.chmod(0o755)
    succeeded, said = configure(tmp_path, CXX=str(compiler))
    assert not succeeded
    assert reason in said
