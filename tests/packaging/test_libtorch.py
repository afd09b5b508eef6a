"""The CMake package, and the operators in a process with no Python."""

import pytest
import torch

import torch_ops
from tests.packaging.test_compatibility import each_release
from tests.support.helpers import ROOT, needs_torchscript, run_program


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    tree = tmp_path_factory.mktemp("libtorch")
    prefix = f"-DCMAKE_PREFIX_PATH={torch_ops.cmake_prefix_path}"
    run_program("cmake", "-G", "Ninja", "-S", ROOT / "tests/packaging/libtorch", "-B", tree, prefix)
    run_program("cmake", "--build", tree)
    return tree


def run_without_python(program, *arguments):
    libraries = [line.split()[0] for line in run_program("ldd", program).splitlines()]
    assert "libtorch_ops.so" in libraries
    assert not [name for name in libraries if "python" in name]
    return run_program(program, *arguments).splitlines()


@pytest.mark.usefixtures("fresh_compiler")
def test_a_cpp_program_runs_a_package(programs, tmp_path):
    model = torch.nn.Sequential(torch_ops.nn.MaxPool1d(2), torch_ops.nn.AvgPool1d(2, 1, "same"))
    any_length = [{2: torch.export.Dim.AUTO}]
    program = torch.export.export(model, (torch.zeros(1, 1, 8),), dynamic_shapes=any_length)
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "m.pt2"))
    printed = run_without_python(programs / "examples/run_package", path, 1, 3, 2, 0, 5, 9)
    assert printed == ["output: 2.5 5.5 9"]


@needs_torchscript
def test_a_cpp_program_takes_a_second_derivative(programs, tmp_path):
    path = tmp_path / "model.pt"
    torch.jit.script(torch_ops.nn.MaxPool1d(2, 1)).save(path)
    assert run_without_python(programs / "examples/second_derivative", path, 1, 3, 2) == [
        "output: 3 3",
        "gradient: 0 12 0",
        "gradient of its squared norm: 0 96 0",
    ]


@each_release
def test_a_releases_scripted_model_loads_in_cpp(programs, release):
    """Even where Python has lost torch.jit.load."""
    count = len(torch.load(release / "results.pt")[1])
    assert run_without_python(programs / "replay", release) == [f"{count} of {count}"]
