"""Extends a module that is slow to import, if and when something else imports it."""

import importlib
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NamedTuple


def _extend(trigger: str, extension: str) -> None:
    """The trigger must go on working for those who never call our operators."""
    try:
        importlib.import_module(extension)
    except Exception as error:
        warnings.warn(f"torch_ops could not add its rules to {trigger}: {error!r}", stacklevel=1)


class _Finder(NamedTuple):
    trigger: str
    extension: str

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.trigger:
            return None
        spec: Any = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        run = spec.loader.exec_module

        def run_and_extend(module: ModuleType) -> None:
            run(module)
            _extend(self.trigger, self.extension)

        spec.loader.exec_module = run_and_extend
        return spec  # type: ignore[no-any-return]


def import_after(trigger: str, extension: str) -> None:
    if trigger in sys.modules:
        _extend(trigger, extension)
    else:
        sys.meta_path.insert(0, _Finder(trigger, extension))
