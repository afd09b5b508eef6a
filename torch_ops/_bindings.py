"""Chooses, of the bindings that were built, the one for a version of PyTorch."""

import re

_FROM_SOURCE = """build torch_ops against this PyTorch, with one of
    pip install --force-reinstall --no-deps --no-cache-dir <the source of torch_ops>
    uv pip install setuptools cmake ninja && \
uv pip install --reinstall --no-deps --no-cache --no-build-isolation <the source of torch_ops>
or, in its checkout, `make`."""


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
    raise ImportError(
        f"This torch_ops works with PyTorch {', '.join(served)}, but this is PyTorch {running}. "
        f"Either install a PyTorch that it works with, or {_FROM_SOURCE}"
    )
