"""Installing from outside the checkout, in new environments. Run by `make test-install`.

It installs what is committed. TORCH names the PyTorch to build against.
"""

import os
import subprocess
import sys

import pytest

from tests.support.helpers import ROOT

TORCH = f"torch=={os.environ['TORCH']}.*"
USE = """
import pathlib, torch, torch_ops
package = pathlib.Path(torch_ops.__file__).parent
assert "site-packages" in package.parts and (package / "py.typed").exists()
assert (pathlib.Path(torch_ops.cmake_prefix_path) / "torch_ops/torch_opsConfig.cmake").exists()
assert (package / "include/torch_ops/torch_ops.h").exists()
x = torch.tensor([[1.0, 3, 2]], requires_grad=True)
y = torch_ops.gather(torch_ops.max_pool1d(x, 2, 1, "same"), torch.tensor([2, 0, 0]), 1)
print(y.tolist(), torch.autograd.grad(y.sum(), x)[0].tolist())
"""


class Environment:
    def __init__(self, folder):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        subprocess.run(["git", "clone", "--quiet", ROOT, folder / "source"], check=True)

    def run(self, *arguments, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.folder / "venv/bin/python", *arguments]
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=inherited | variables,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        return result.returncode, result.stdout

    def python(self, *arguments):
        status, output = self.run(*arguments)
        assert status == 0, output[-4000:]
        return output.strip()

    def install(self, *arguments):
        return self.python("-m", "pip", "install", *arguments)

    def assert_works(self):
        assert self.python("-W", "ignore", "-c", USE) == "[[2.0, 3.0, 3.0]] [[0.0, 2.0, 1.0]]"


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


def test_a_wheel_built_from_the_sdist(environment):
    environment.install(TORCH, "build", "setuptools>=77", "cmake", "ninja")
    environment.python(
        "-m", "build", "--no-isolation", "--outdir", "dist", "source"
    )  # by way of the sdist
    (wheel,) = (environment.folder / "dist").glob("*.whl")
    environment.install(wheel)
    environment.assert_works()
    minor = ".".join(
        environment.python("-W", "ignore", "-c", "import torch; print(torch.__version__)").split(
            "."
        )[:2]
    )
    requires = environment.python(
        "-c", "import importlib.metadata as m; print(*m.requires('torch_ops'))"
    )
    assert requires == f"torch=={minor}.*"


def test_a_git_url(environment):
    environment.install(f"git+{(environment.folder / 'source').as_uri()}")
    environment.assert_works()


def test_beside_an_existing_pytorch(environment):
    environment.install(TORCH, "setuptools>=77", "cmake", "ninja")
    command = ["-m", "pip", "install", "--no-build-isolation", "./source"]
    status, output = environment.run(*command, CXX="/nowhere/c++")
    assert status != 0
    assert "No working C++ compiler was found" in output

    before = environment.python("-m", "pip", "show", "torch").splitlines()[:2]
    assert "Uninstalling" not in environment.python(*command)
    assert environment.python("-m", "pip", "show", "torch").splitlines()[:2] == before
    environment.assert_works()
