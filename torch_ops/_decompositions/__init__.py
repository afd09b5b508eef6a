"""Lowers the operators to stock ATen operators."""

from collections.abc import Callable
from typing import Any

from torch._ops import OpOverload


def decompositions() -> dict[OpOverload, Callable[..., Any]]:
    """The table for ``ExportedProgram.run_decompositions``."""
    return {}
