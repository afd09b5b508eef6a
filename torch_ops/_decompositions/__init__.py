"""Lowers the operators to stock ATen operators, so that a program runs without this package."""

from collections.abc import Callable
from typing import Any


def decompositions() -> dict[Any, Callable[..., Any]]:
    """A table for ``ExportedProgram.run_decompositions`` that leaves only stock operators.

    Each call gives a new dict, which may be merged with ``torch.export.default_decompositions()``.
    """
    from torch_ops._decompositions.table import table  # it needs SymPy, which is slow to import

    return table()
