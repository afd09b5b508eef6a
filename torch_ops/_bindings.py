"""Chooses, of the bindings that were built, the one for a version of PyTorch."""

import re

_OLDEST = (2, 11)
_FROM_SOURCE = """build torch_ops against this PyTorch:
    pip install setuptools cmake ninja
    pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation SOURCE
SOURCE is the folder or URL of torch_ops, and `uv pip` works too. In a checkout, run `make`."""


def minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _interface(version: str) -> str:
    """PyTorch's C++ interface changes between minor versions, and at any time before a release."""
    public = version.partition("+")[0]
    return minor(public) if re.fullmatch(r"[\d.]+(\.post\d+)?", public) else version


def choose(built_against: list[str], running: str) -> str:
    """Any other binding would fail to load, or crash later."""
    for version in built_against:
        if _interface(version) == _interface(running):
            return version
    served = [_interface(version) for version in built_against]
    is_too_old = tuple(map(int, running.split(".")[:2])) < _OLDEST
    raise ImportError(
        f"This torch_ops works with PyTorch {', '.join(served)}, but this is PyTorch {running}. "
        "Install a PyTorch that it works with" + ("." if is_too_old else f", or {_FROM_SOURCE}")
    )
