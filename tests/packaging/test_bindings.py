"""Python and CMake each pick the binding for the PyTorch at hand, or say why there is none."""

import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import torch_ops
from tests.support.processes import run_program, run_script, with_programs
from torch_ops import _bindings

PACKAGE = Path(torch_ops.__file__).parent
BUILT = ["2.11.0+cu130", "2.12.1+cu130", "2.17.0.dev20270101+cpu"]


@pytest.mark.parametrize(
    ("running", "chosen"),
    [
        ("2.11.0+cpu", BUILT[0]),
        ("2.11.0.post100", BUILT[0]),
        ("2.12.0", BUILT[1]),
        ("2.12.1+rocm7.1", BUILT[1]),
        (BUILT[2], BUILT[2]),
    ],
)
def test_a_release_takes_its_minor_versions_binding_and_a_nightly_its_own(running, chosen):
    assert _bindings.choose(BUILT, running) == chosen


@pytest.mark.parametrize(
    "running",
    ["2.1.1", "2.13.0", "2.17.0", "2.17.0.dev20270102+cpu", "2.12.0a0+git1234abc", "3.11.0"],
)
def test_any_other_pytorch_is_told_what_to_do(running):
    with pytest.raises(ImportError) as raised:
        _bindings.choose(BUILT, running)
    assert f"PyTorch 2.11, 2.12, {BUILT[2]}, but this is PyTorch {running}." in str(raised.value)
    assert ("pip install --force-reinstall" in str(raised.value)) == (running != "2.1.1")


def test_another_pytorch_version_is_refused_before_the_library_loads():
    script = """
import torch
torch.__version__ = "2.7.1"
try:
    import torch_ops
except ImportError as error:
    print(error, hasattr(torch.ops.torch_ops, "max_pool"))
"""
    message = run_script(script)
    assert "this is PyTorch 2.7.1" in message
    assert message.strip().endswith("False")


def test_the_libraries_need_nothing_of_cudas_and_the_kernels_nothing_of_pytorchs():
    """Or they would not load beside a CPU-only PyTorch, or without a driver."""
    minor = _bindings.minor(torch.__version__)

    def needed(library):
        lines = run_program("objdump", "--private-headers", PACKAGE / "lib" / library).splitlines()
        names = {line.split()[1] for line in lines if "NEEDED" in line}
        return {name for name in names if any(part in name for part in ("torch", "c10", "cu"))}

    assert needed("libtorch_ops_kernels.so") == set()
    assert needed(f"torch-{minor}/libtorch_ops.so") == {
        "libtorch_ops_kernels.so",
        "libtorch_cpu.so",
        "libc10.so",
    }


PROJECT = """
cmake_minimum_required(VERSION 3.24)
project(user LANGUAGES NONE)
find_package(torch_ops 0.2 REQUIRED)
if(LATER_TORCH)
  set(Torch_VERSION ${LATER_TORCH})
endif()
get_target_property(libraries torch_ops::torch_ops INTERFACE_LINK_LIBRARIES)
message("${libraries}")
"""


def libtorch(folder, minor):
    (folder / "include/torch/headeronly").mkdir(parents=True, exist_ok=True)
    (folder / "include/torch/library.h").touch()
    (folder / "include/torch/headeronly/version.h").write_text(
        f"#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR {minor}\n"
    )
    return folder


@pytest.fixture
def find_package(tmp_path):
    """Finds our CMake package among bindings for 2.11 and 2.12, and returns what CMake said."""
    shutil.copytree(PACKAGE / "share", tmp_path / "torch_ops/share")
    for minor in (11, 12):
        (tmp_path / f"torch_ops/lib/torch-2.{minor}").mkdir(parents=True)
        (tmp_path / f"torch_ops/lib/torch-2.{minor}/libtorch_ops.so").touch()
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)

    def find(succeeds=True, **variables):
        variables["torch_ops_DIR"] = tmp_path / "torch_ops/share/cmake/torch_ops"
        options = [f"-D{name}={value}" for name, value in variables.items()]
        command = ["cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", *options]
        result = subprocess.run(command, env=with_programs(), capture_output=True, text=True)
        assert (result.returncode == 0) == succeeds, result.stderr
        return " ".join(result.stderr.split())

    return find


def test_cmake_follows_the_pytorch_beside_it_through_upgrades(find_package, tmp_path):
    for minor in (11, 12):
        libtorch(tmp_path / "torch", minor)
        assert f"lib/torch-2.{minor}/libtorch_ops.so" in find_package()
    libtorch(tmp_path / "torch", 1)
    assert "is 2.1. Set TORCH_OPS_TORCH_ROOT to another" in find_package(succeeds=False)


def test_cmake_follows_find_package_torch_and_refuses_to_mix_two(find_package, tmp_path):
    beside = libtorch(tmp_path / "torch", 11)
    found = {"TORCH_INSTALL_PREFIX": libtorch(tmp_path / "libtorch", 12), "Torch_VERSION": "2.12.1"}
    assert "lib/torch-2.12/libtorch_ops.so" in find_package(**found)
    said = find_package(succeeds=False, TORCH_OPS_TORCH_ROOT=beside)
    assert "find_package(Torch) found 2.12.1, but" in said


@pytest.mark.parametrize("within", ["", "share/cmake"])
def test_cmake_follows_the_prefix_path_and_refuses_a_later_find(find_package, tmp_path, within):
    libtorch(tmp_path / "torch", 11)
    prefix = libtorch(tmp_path / "libtorch", 12) / within
    assert "lib/torch-2.12/" in find_package(CMAKE_PREFIX_PATH=prefix, LATER_TORCH="2.12.0")
    assert "found 2.11.0, but" in find_package(succeeds=False, LATER_TORCH="2.11.0")


def test_cmake_says_what_to_do_without_a_libtorch(find_package, tmp_path):
    said = find_package(succeeds=False, TORCH_OPS_TORCH_ROOT=tmp_path)
    assert "found no LibTorch 2.11 or later. Set TORCH_OPS_TORCH_ROOT" in said
