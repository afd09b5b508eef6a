"""The CMake package, and the operators in a process with no Python."""

import os
import subprocess
import sys
from pathlib import Path

import torch
from helpers import ROOT

import torch_ops


def test_a_cpp_program_takes_a_second_derivative(tmp_path):
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }

    def run(*command):
        result = subprocess.run(
            list(map(str, command)), env=environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run(
        "cmake",
        "-G",
        "Ninja",
        "-S",
        ROOT / "examples/libtorch",
        "-B",
        tmp_path,
        f"-DCMAKE_PREFIX_PATH={torch_ops.cmake_prefix_path}",
    )
    run("cmake", "--build", tmp_path)
    torch.jit.script(torch_ops.nn.MaxPool1d(2, 1)).save(tmp_path / "model.pt")
    program = tmp_path / "second_derivative"
    assert run(program, tmp_path / "model.pt", 1, 3, 2).splitlines() == [
        "output: 3 3",
        "gradient: 0 12 0",
        "gradient of its squared norm: 0 96 0",
    ]
    libraries = [line.split()[0] for line in run("ldd", program).splitlines()]
    assert "libtorch_ops.so" in libraries
    assert not [name for name in libraries if "python" in name]
