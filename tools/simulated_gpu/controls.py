"""The controls of this process's simulated GPU. gpu.h and ptx.h explain the words."""

import contextlib
import ctypes
import json
import subprocess
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

BUILD_TREE = Path(__file__).resolve().parents[2] / "build/cmake"
PYTHON = BUILD_TREE / "tools/simulated_gpu/python"
KERNELS = PYTHON.with_name("libtorch_ops_kernels.so")
ORDERS = ["forwards", "backwards", "shuffled"]
MISTAKES = [None, "a wrong stream", "a wrong device", "a wait"]

_runtime = ctypes.CDLL(None)
if not hasattr(_runtime, "simulated_gpu_configure"):
    raise ImportError(f"there is no simulated GPU in this process. Start it with {PYTHON}")


def _text_from(name: str) -> str:
    function = getattr(_runtime, f"simulated_gpu_{name}")
    function.restype = ctypes.c_char_p
    return function().decode()


def configure(order: str, *, counts: bool = False, sampled_blocks: int = 0) -> None:
    _runtime.simulated_gpu_configure(ORDERS.index(order), counts, sampled_blocks)


def launch_count() -> int:
    return _runtime.simulated_gpu_launch_count()


def launches() -> dict[str, int]:
    return json.loads(_text_from("launches"))


def take_counts() -> list[dict[str, Any]]:
    return json.loads(_text_from("take_counts"))


def take_fault() -> str:
    return _text_from("take_fault")


def counts_of(
    call: Callable[[], object], order: str = "shuffled", sampled_blocks: int = 0
) -> list[dict[str, Any]]:
    """What each of its launches did."""
    configure(order, counts=True, sampled_blocks=sampled_blocks)
    try:
        call()
    finally:
        configure(order)
        counts = take_counts()
    return counts


@cache
def kernels() -> ctypes.CDLL:
    """library/surroundings.cpp has its functions."""
    import torch_ops  # noqa: F401  whose binding loads it

    return ctypes.CDLL(str(KERNELS))


@contextlib.contextmanager
def planted(mistake: str | None) -> Iterator[None]:
    """Each call of our kernels makes it."""
    kernels().plant(MISTAKES.index(mistake))
    try:
        yield
    finally:
        kernels().plant(0)


def demangled(names: Iterable[str]) -> list[str]:
    return subprocess.check_output(["c++filt"], input="\n".join(names), text=True).splitlines()
