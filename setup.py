"""Packages what CMakeLists.txt builds. CMAKE_ARGS passes options to CMake."""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
# Folders of the torch package, for one wheel that serves them all.
GIVEN_TORCHES = [*filter(None, os.environ.get("TORCH_OPS_TORCH_ROOTS", "").split(os.pathsep))]


def installed_torch() -> list[str]:
    """The user's own, if there is one. pip hides it with variables that -E ignores."""
    script = "import importlib.util as u, os; print(os.path.dirname(u.find_spec('torch').origin))"
    for options in ([], ["-E"]):
        asked = subprocess.run(
            [sys.executable, *options, "-c", script], capture_output=True, text=True
        )
        if asked.returncode == 0:
            return [asked.stdout.strip()]
    return []


def minor_version(torch: str) -> list[int]:
    return [*map(int, runpy.run_path(f"{torch}/version.py")["__version__"].split(".")[:2])]


def required_torch() -> str:
    # uv builds where the user's PyTorch cannot be seen, and would replace it to meet a bound.
    if not GIVEN_TORCHES:
        return "torch"
    oldest, newest = (end(map(minor_version, GIVEN_TORCHES)) for end in (min, max))
    return f"torch>={oldest[0]}.{oldest[1]},<{newest[0]}.{newest[1] + 1}"


TORCHES = GIVEN_TORCHES or installed_torch()


def find_program(name: str) -> str:
    """Prefers this environment's own, even if it has not been activated."""
    found = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    return found or sys.exit("Building torch_ops needs CMake and Ninja: pip install cmake ninja")


class CMakeBuild(build_ext):
    def run(self) -> None:
        in_place = self.inplace or self.editable_mode
        package = (ROOT if in_place else Path(self.build_lib).resolve()) / "torch_ops"
        # Kept between runs and between PyTorch versions, so that only what changed is compiled.
        tree = str(ROOT / "build" / ("wheel" if GIVEN_TORCHES else "cmake"))
        cmake = find_program("cmake")
        options = [
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-DCMAKE_MAKE_PROGRAM={find_program('ninja')}",
            f"-DTORCH_OPS_TORCH_ROOTS={';'.join(TORCHES)}",
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        if not Path(tree, "build.ninja").exists():
            options.append("--fresh")  # a failed attempt would remember its compiler
        jobs = os.environ.get("MAX_JOBS", str(os.cpu_count()))
        self.spawn([cmake, "-S", str(ROOT), "-B", tree, "-G", "Ninja", *options])
        self.spawn([cmake, "--build", tree, "--parallel", jobs])
        # A binding from an earlier build might not fit these kernels.
        shutil.rmtree(package / "lib", ignore_errors=True)
        self.spawn([cmake, "--install", tree, "--prefix", str(package)])

    def get_output_mapping(self) -> dict[str, str]:
        return {}  # there is no Python extension module for an editable install to link


class AnyPythonWheel(bdist_wheel):
    """The library does not link to Python, so one wheel serves every version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    setup_requires=[] if TORCHES else ["torch>=2.11"],
    install_requires=[required_torch()],
    ext_modules=[Extension("torch_ops.lib", sources=[])],
    cmdclass={"build_ext": CMakeBuild, "bdist_wheel": AnyPythonWheel},
)
