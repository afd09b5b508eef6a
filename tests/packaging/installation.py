"""Installing as users do, in new environments outside the checkout. Run by `make test-install`.

The wheel is the one in dist/. The sources are what is committed.
"""

import email
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support.processes import ROOT, run_program

MINORS = [f"2.{minor}" for minor in range(11, 17)]
CPU_ONLY_TORCH = "torch==2.13.0+cpu"
# Only what runs here, which takes a quarter of the time.
QUICK_BUILD = {"TORCH_OPS_CPU": "native", "TORCH_OPS_CUDA": "OFF"}
README_EXAMPLE = "".join(
    re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
)
USE = """
import pathlib, torch, torch_ops
package = pathlib.Path(torch_ops.__file__).parent
assert "site-packages" in package.parts and (package / "py.typed").exists()
x = torch.tensor([[1.0, 3, 2]], requires_grad=True)
y = torch_ops.gather(torch_ops.max_pool1d(x, 2, 1, "same"), torch.tensor([2, 0, 0]), 1)
print(y.tolist(), torch.autograd.grad(y.sum(), x)[0].tolist())
print(torch_ops.build_info()["torch_version"])
"""


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.bin = folder / "venv/bin"
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        self.variables |= QUICK_BUILD | {"VIRTUAL_ENV": str(folder / "venv")}
        run_program(sys.executable, "-m", "venv", folder / "venv")

    def attempt(self, *command, **variables):
        """Whether it succeeded, and all that it printed."""
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.variables | variables,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        return result.returncode == 0, result.stdout

    def run(self, *command):
        succeeded, printed = self.attempt(*command)
        assert succeeded, printed[-4000:]
        return printed.strip()

    def python(self, code):
        return self.run(self.bin / "python", "-W", "ignore", "-c", code)

    def pip_install(self, *arguments):
        return self.run(self.bin / "pip", "install", *arguments)

    def uv_install(self, *arguments):
        return self.run(Path(sys.executable).with_name("uv"), "pip", "install", *arguments)

    def torch_version(self):
        return self.python("import torch; print(torch.__version__)")

    def assert_works_with(self, minor):
        values, bound_to = self.python(USE).splitlines()
        assert values == "[[2.0, 3.0, 3.0]] [[0.0, 2.0, 1.0]]"
        assert bound_to.startswith(f"{minor}.")
        assert self.torch_version().startswith(f"{minor}.")


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path)
    shutil.rmtree(tmp_path / "venv")  # several gigabytes


@pytest.fixture
def clone(tmp_path):
    run_program("git", "clone", "--quiet", ROOT, tmp_path / "source")
    return tmp_path / "source"


@pytest.fixture
def wheel():
    (found,) = (ROOT / "dist").glob("*.whl")
    return found


def test_the_wheel_holds_the_kernels_once_and_nothing_of_pytorchs(wheel):
    with zipfile.ZipFile(wheel) as archive:
        sizes = {
            file.filename: file.file_size for file in archive.filelist if ".so" in file.filename
        }
        metadata = archive.read(f"{wheel.name.partition('-py3')[0]}.dist-info/METADATA")
    assert sizes.pop("torch_ops/lib/libtorch_ops_kernels.so")
    assert set(sizes) == {f"torch_ops/lib/torch-{minor}/libtorch_ops.so" for minor in MINORS}
    assert max(sizes.values()) < 2e6
    assert wheel.stat().st_size < 60e6
    (requirement,) = email.message_from_bytes(metadata).get_all("Requires-Dist")
    assert set(requirement.removeprefix("torch").split(",")) == {">=2.11", "<2.17"}
    assert re.search(r"-py3-none-manylinux_2_\d+_", wheel.name)


def test_the_wheel_needs_no_compiler_and_outlives_an_upgrade(environment, wheel):
    environment.variables["PATH"] = str(environment.bin)
    environment.pip_install("torch==2.14.*", wheel)
    for minor in ["2.14", "2.16"]:
        environment.pip_install("--upgrade", f"torch=={minor}.*")
        environment.assert_works_with(minor)
        assert re.search(r"(\d+) of \1 calls run our kernels", environment.python(README_EXAMPLE))
    built_for = environment.python(
        "import torch_ops as t; print(*t.build_info()['cuda_architectures'])"
    )
    assert built_for == "sm_75 sm_80 sm_90 sm_100 sm_120"


def test_the_wheel_beside_a_cpu_only_pytorch_from_python_and_from_cpp(environment, wheel):
    environment.pip_install(CPU_ONLY_TORCH, wheel)
    environment.assert_works_with("2.13")
    prefix = environment.python("import torch_ops; print(torch_ops.cmake_prefix_path)")
    tree, examples = environment.folder / "examples", ROOT / "examples/libtorch"
    run_program("cmake", "-G", "Ninja", "-S", examples, "-B", tree, f"-DCMAKE_PREFIX_PATH={prefix}")
    run_program("cmake", "--build", tree, "--target", "second_derivative")
    printed = environment.run(tree / "second_derivative", "1", "3", "2")
    assert printed.splitlines()[:2] == ["output: 3 3 2", "gradient: 0 12 4"]


def test_the_source_distribution_is_whole_and_keeps_the_users_pytorch(environment, clone):
    options = ["--sdist", "--no-isolation", "--outdir", environment.folder]
    run_program(sys.executable, "-m", "build", *options, clone)
    (sdist,) = environment.folder.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    assert set(run_program("git", "-C", clone, "ls-files").splitlines()) - held == set()

    environment.pip_install(CPU_ONLY_TORCH)
    command = [environment.bin / "pip", "install", sdist]
    succeeded, printed = environment.attempt(*command, CXX="/nowhere/c++")
    assert not succeeded
    assert "No working C++ compiler was found" in printed
    assert "Uninstalling" not in environment.run(*command)
    environment.assert_works_with("2.13")


def test_pip_installs_a_git_url_where_there_is_no_pytorch_yet(environment, clone):
    environment.pip_install(f"git+{clone.as_uri()}")
    environment.assert_works_with(".".join(environment.torch_version().split(".")[:2]))


def test_uv_installs_a_git_url_and_keeps_an_older_pytorch(environment, clone):
    url = f"git+{clone.as_uri()}"
    environment.uv_install(url)
    environment.assert_works_with(".".join(environment.torch_version().split(".")[:2]))

    # uv hides this one from the build. So the import fails, and gives a command that works.
    environment.uv_install("torch==2.14.*")
    environment.uv_install("--reinstall-package", "torch_ops", url)
    assert environment.torch_version().startswith("2.14.")
    succeeded, printed = environment.attempt(environment.bin / "python", "-c", "import torch_ops")
    assert not succeeded
    for arguments in [
        ["setuptools", "cmake", "ninja"],
        ["--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation", url],
    ]:
        assert " ".join(["pip install", *arguments]).removesuffix(url) in printed
        environment.uv_install(*arguments)
    environment.assert_works_with("2.14")
