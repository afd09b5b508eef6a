"""Finds the variables through which a function can reach what it was not given.

deepcopy shares functions and classes, and so whatever they name: a closure's model, a global
optimizer, the list that a hook fills.
"""

import gc
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch

_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_TRAINABLE = (torch.Tensor, torch.nn.Module, torch.optim.Optimizer)
# They cannot be copied, and a run leaves nothing in them.
_SHARED = (ModuleType, torch.jit.ScriptFunction, type(threading.Lock()), type(threading.RLock()))


class Variable(NamedTuple):
    """An attribute of its owner, or an item if that is a dict."""

    name: str
    owner: Any
    key: str

    def get(self) -> Any:
        return self.owner[self.key] if type(self.owner) is dict else getattr(self.owner, self.key)

    def set(self, value: object) -> None:
        (dict.__setitem__ if type(self.owner) is dict else setattr)(self.owner, self.key, value)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _is_users(names: dict[str, Any]) -> bool:
    """Whether a module with these globals is a script or a notebook, and no installed library."""
    if names.get("__name__", "").partition(".")[0] in ("torch", "torch_ops"):
        return False
    file = names.get("__file__")
    return not file.startswith(_INSTALLED) if file else names.get("__spec__") is None


def _globals_named(names: set[str], scope: dict[str, Any]) -> Iterator[Variable]:
    """With those of the user's own modules, as in `config.model`."""
    for name in names & scope.keys():
        value = scope[name]
        if not isinstance(value, ModuleType):
            yield Variable(name, scope, name)
        elif _is_users(vars(value)):
            yield from _globals_named(names - {name}, vars(value))


def _variables_of(function: FunctionType) -> Iterator[Variable]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is empty
            cell.cell_contents  # noqa: B018
            yield Variable(name, cell, "cell_contents")
    yield from _globals_named(_names_in(function.__code__), function.__globals__)
    for defaults in ("__defaults__", "__kwdefaults__"):
        yield Variable(f"a default of {function.__name__}", function, defaults)


class Reach:
    """Of the user's own code it takes every variable. Of a library's, only what can be trained."""

    def __init__(self, *roots: object) -> None:
        self.variables: list[Variable] = []
        self.shared: list[object] = []
        self.scripted: list[torch.jit.ScriptModule] = []
        seen: dict[int, object] = {}
        waiting = list(roots)
        while waiting:
            if id(value := waiting.pop()) not in seen:
                seen[id(value)] = value
                waiting += self._visit(value)

    def _visit(self, value: object) -> list[object]:
        """Returns what it leads to."""
        if isinstance(value, _SHARED):
            self.shared.append(value)
            return []
        if isinstance(value, FunctionType):
            return self._visit_function(value)
        if isinstance(value, type):
            return self._visit_class(value)
        if isinstance(value, torch.jit.ScriptModule):
            self.scripted.append(value)
        return [] if isinstance(value, FrameType) else [type(value), *gc.get_referents(value)]

    def _visit_function(self, function: FunctionType) -> list[object]:
        following = []
        for variable in _variables_of(function):
            value = variable.get()
            held = value.__self__ if isinstance(value, MethodType) else value
            if _is_users(function.__globals__) or isinstance(held, _TRAINABLE):
                self.variables.append(variable)
                following.append(value)
            elif variable.key == "cell_contents" and callable(value):  # as in a decorator
                following.append(value)
        return following

    def _visit_class(self, kind: type) -> list[object]:
        if not _is_users(vars(sys.modules.get(kind.__module__, torch))):
            return []
        for name, value in vars(kind).items():
            if isinstance(value, (*_TRAINABLE, list, dict, set, int, float)) and name[:2] != "__":
                self.variables.append(Variable(f"{kind.__name__}.{name}", kind, name))
        return [
            *kind.__bases__,
            *(v for name, v in vars(kind).items() if callable(v) or name[:2] != "__"),
        ]
