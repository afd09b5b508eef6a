"""Extends a module that is slow to import, if and when something else imports it."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NamedTuple


class _Finder(NamedTuple):
    trigger: str
    extension: str

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.trigger:
            return None
        spec: Any = PathFinder.find_spec(name, path)
        run = spec.loader.exec_module

        def run_and_extend(module: ModuleType) -> None:
            run(module)
            importlib.import_module(self.extension)

        spec.loader.exec_module = run_and_extend
        return spec  # type: ignore[no-any-return]


def import_after(trigger: str, extension: str) -> None:
    if trigger in sys.modules:
        importlib.import_module(extension)
    else:
        sys.meta_path.insert(0, _Finder(trigger, extension))
