"""Running programs and scripts. Their processes import this, so it must not import torch_ops."""

import contextlib
import io
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]


def with_programs(**variables):
    """The environment, with this Python's own CMake and Ninja on its path."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**os.environ, "PATH": path, **variables}


def run_program(*command, **variables):
    """Returns what it printed."""
    result = subprocess.run(
        list(map(str, command)),
        env=with_programs(**variables),
        capture_output=True,
        text=True,
        cwd=ROOT,
        check=False,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def run_python(*arguments, **environment):
    """Runs a new interpreter that imports this same torch_ops, and returns what it printed."""
    path = os.pathsep.join([str(Path(find_spec("torch_ops").origin).parents[1]), str(ROOT)])
    return run_program(sys.executable, *arguments, **{"PYTHONPATH": path, **environment})


def _execute(script, arguments):
    sys.argv[1:] = map(str, arguments)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(script, {"__name__": "script"})
    return printed.getvalue()


def run_script(script, *arguments):
    """As run_python("-c", ...), but seconds quicker: its process has imported PyTorch already."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(_execute, script, arguments).result()
