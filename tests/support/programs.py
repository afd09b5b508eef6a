"""The tests' C++ programs. They are built in place, so only the first run waits for them."""

import torch

import torch_ops
from tests.support.processes import ROOT, run_program


def build_libtorch_programs():
    """As a user would: with the installed CMake package. Returns the build tree."""
    tree = ROOT / "build" / f"libtorch-{torch.__version__}"
    prefix = f"-DCMAKE_PREFIX_PATH={torch_ops.cmake_prefix_path}"
    run_program("cmake", "-G", "Ninja", "-S", ROOT / "tests/packaging/libtorch", "-B", tree, prefix)
    run_program("cmake", "--build", tree)
    return tree


def run_test_program(name):
    """Runs one that `make test-programs` has built, and returns the tests that passed."""
    return [
        line.removeprefix("passed ")
        for line in run_program(ROOT / "build/cmake/tests" / name).splitlines()
    ]


if __name__ == "__main__":
    build_libtorch_programs()
