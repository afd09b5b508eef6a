"""Packages what CMakeLists.txt builds. CMAKE_ARGS passes options to CMake."""

import os
import shlex
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
TORCH_MINOR = ".".join(version("torch").split(".")[:2])


def find_program(name: str) -> str:
    """Prefers this environment's own, even if it has not been activated."""
    found = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    return found or sys.exit("Building torch_ops needs CMake and Ninja: pip install cmake ninja")


class CMakeBuild(build_ext):
    def run(self) -> None:
        in_place = self.inplace or self.editable_mode
        package = (ROOT if in_place else Path(self.build_lib).resolve()) / "torch_ops"
        # Kept between runs and between PyTorch versions, so that only what changed is compiled.
        tree = str(ROOT / "build" / "cmake")
        cmake = find_program("cmake")
        options = [
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-DCMAKE_MAKE_PROGRAM={find_program('ninja')}",
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        if not Path(tree, "build.ninja").exists():
            options.append("--fresh")  # a failed attempt would remember its compiler
        jobs = os.environ.get("MAX_JOBS", str(os.cpu_count()))
        self.spawn([cmake, "-S", str(ROOT), "-B", tree, "-G", "Ninja", *options])
        self.spawn([cmake, "--build", tree, "--parallel", jobs])
        self.spawn([cmake, "--install", tree, "--prefix", str(package)])

    def get_output_mapping(self) -> dict[str, str]:
        return {}  # there is no Python extension module for an editable install to link


class AnyPythonWheel(bdist_wheel):
    """The library does not link to Python, so one wheel serves every version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    install_requires=[f"torch=={TORCH_MINOR}.*"],
    ext_modules=[Extension("torch_ops.lib", sources=[])],
    cmdclass={"build_ext": CMakeBuild, "bdist_wheel": AnyPythonWheel},
)
