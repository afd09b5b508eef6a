"""The CMake package, and the operators in a process with no Python."""

import pytest
import torch

from tests.packaging.test_compatibility import each_release
from tests.support.processes import run_program
from tests.support.programs import build_libtorch_programs
from torch_ops._records import RECORDS

pytestmark = pytest.mark.xdist_group("libtorch")


@pytest.fixture(scope="module")
def programs():
    return build_libtorch_programs()


def run_without_python(program, *arguments):
    libraries = [line.split()[0] for line in run_program("ldd", program).splitlines()]
    assert "libtorch_ops.so" in libraries
    assert not [name for name in libraries if "python" in name]
    return run_program(program, *arguments).splitlines()


def test_a_cpp_program_takes_a_second_derivative(programs):
    assert run_without_python(programs / "examples/second_derivative", 1, 3, 2) == [
        "output: 3 3 2",
        "gradient: 0 12 4",
        "gradient of its squared norm: 0 96 16",
    ]


def test_the_cpp_api_gives_known_results_and_derivatives(programs):
    printed = run_without_python(programs / "api")
    covered = {line.removeprefix("passed ") for line in printed}
    assert covered >= {name for name, record in RECORDS.items() if record.is_public}
    assert "accelerate" in covered


@each_release
def test_a_releases_scripted_model_loads_in_cpp(programs, release):
    """Even where Python has lost torch.jit.load."""
    count = len(torch.load(release / "results.pt")[1])
    assert run_without_python(programs / "replay", release) == [f"{count} of {count}"]
