"""What the build says to a PyTorch or a compiler that it does not know."""

import subprocess
import sys

import pytest

from tests.support.helpers import ROOT, with_programs

FAKE_TORCH = """
import types
__version__ = "{}"
version = types.SimpleNamespace(cuda=None)
compiled_with_cxx11_abi = lambda: True
"""


def configure(folder, torch_version="2.16.0", **environment):
    """Whether CMake succeeds, and its warnings and errors on one line."""
    (folder / "torch").mkdir()
    (folder / "torch/__init__.py").write_text(FAKE_TORCH.format(torch_version))
    (folder / "torch/version.py").touch()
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
