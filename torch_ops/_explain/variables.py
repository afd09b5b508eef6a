"""Finds the variables through which a function can reach what it was not given.

deepcopy shares functions, classes and modules, and so whatever they name: a closure's model, a
global optimizer, the list that a hook fills.
"""

import dis
import enum
import gc
import site
import sys
import sysconfig
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from types import BuiltinMethodType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch

_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_TRAINABLE = (torch.Tensor, torch.nn.Module, torch.optim.Optimizer)
# They cannot be copied, and a run leaves nothing in them.
_SHARED = (
    *(torch.jit.ScriptFunction, torch.utils.data.DataLoader),
    *(type(threading.Lock()), type(threading.RLock())),
)
UNSET = object()


class Variable(NamedTuple):
    """An attribute of its owner, or an item if that is a dict."""

    name: str
    owner: Any
    key: str
    user: CodeType | None = None  # the code that names it, if that is the user's own

    def get(self) -> Any:
        if type(self.owner) is dict:
            return self.owner.get(self.key, UNSET)
        with suppress(ValueError):  # from an empty cell
            return getattr(self.owner, self.key)
        return UNSET

    def set(self, value: object) -> None:
        is_item = type(self.owner) is dict
        if value is not UNSET:
            (dict.__setitem__ if is_item else setattr)(self.owner, self.key, value)
        elif self.get() is not UNSET:
            (dict.__delitem__ if is_item else delattr)(self.owner, self.key)


def _is_users(names: dict[str, Any]) -> bool:
    """Whether a module with these globals is a script or a notebook, and no installed library."""
    if names.get("__name__", "").partition(".")[0] in ("torch", "torch_ops"):
        return False
    places = [names["__file__"]] if names.get("__file__") else list(names.get("__path__", ()))
    return not places[0].startswith(_INSTALLED) if places else names.get("__spec__") is None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def target_of(value: object) -> object:
    """What a method is bound to, or a weak reference is to. Anything else is its own."""
    if isinstance(value, MethodType | BuiltinMethodType):
        return value.__self__
    return value() if type(value) is weakref.ref else value


class Reach:
    """It takes every variable of the user's code, and those of a library that may be the user's."""

    def __init__(self, *roots: object) -> None:
        self.variables: list[Variable] = []
        self.values: dict[int, object] = {}
        self.shared: list[object] = [UNSET, sys.stdout, sys.stderr]
        self.scopes: set[int] = set()  # the ids of the globals of the user's functions and modules
        self._modules: list[ModuleType] = []
        self._attributes: dict[str, CodeType] = {}
        self._waiting = list(roots)
        while self._waiting:
            if id(value := self._waiting.pop()) not in self.values:
                self.values[id(value)] = value
                self._visit(value)

    def _take(self, variable: Variable) -> None:
        self.variables.append(variable)
        self._waiting.append(variable.get())

    def _take_from(self, modules: list[ModuleType], names: dict[str, CodeType]) -> None:
        """As in `config.model`, wherever the code got that module from."""
        for scope in map(vars, modules):
            for name in names.keys() & scope.keys():
                if not name.startswith("__"):
                    self._take(Variable(name, scope, name, names[name]))

    def _visit(self, value: object) -> None:
        kind = type(value)  # a proxy may answer isinstance for another, or raise
        if issubclass(kind, (*_SHARED, ModuleType)):
            self.shared.append(value)
            if isinstance(value, ModuleType) and _is_users(vars(value)):
                self.scopes.add(id(vars(value)))
                self._modules.append(value)
                self._take_from([value], self._attributes)
        elif kind is FunctionType:
            self._visit_function(value)
        elif issubclass(kind, type):
            self._visit_class(value)
        elif kind is weakref.ref and isinstance(target_of(value), _TRAINABLE):
            self._waiting.append(target_of(value))
        elif kind is not FrameType:
            self._waiting += [kind, *gc.get_referents(value)]

    def _visit_function(self, function: Any) -> None:
        code, scope = function.__code__, function.__globals__
        user = code if _is_users(scope) else None
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            variable = Variable(name, cell, "cell_contents", user)
            held = target_of(variable.get())
            is_pytorchs = scope.get("__name__", "").startswith("torch.")
            if (
                user
                or isinstance(held, _TRAINABLE)
                or (type(held) in (list, dict) and not is_pytorchs)
            ):
                self._take(variable)
            elif callable(held):  # as in a decorator
                self._waiting.append(held)
        if not user:
            for name in scope.keys() & code.co_names:
                if isinstance(scope[name], _TRAINABLE):
                    self._take(Variable(name, scope, name))
            return

        self.scopes.add(id(scope))
        for key in ("__defaults__", "__kwdefaults__", "__dict__"):
            self._take(Variable(f"{function.__name__}.{key}", function, key, user))
        attributes = {}
        for step in _instructions(code):
            if step.opname.endswith("_GLOBAL"):
                self._take(Variable(step.argval, scope, step.argval, user))
            elif step.opname == "IMPORT_NAME":
                self._waiting.append(sys.modules.get(step.argval))
            elif step.opcode in dis.hasname and step.argval not in self._attributes:
                attributes[step.argval] = code
        self._attributes |= attributes
        self._take_from(self._modules, attributes)

    def _visit_class(self, kind: Any) -> None:
        if issubclass(kind, enum.Enum) or not _is_users(
            vars(sys.modules.get(kind.__module__, torch))
        ):
            return
        self._waiting += kind.__bases__
        for name, value in vars(kind).items():
            if hasattr(type(value), "__get__"):  # a method or a property
                self._waiting.append(value)
            elif not name.startswith(("__", "_abc_")):
                self._take(Variable(f"{kind.__name__}.{name}", kind, name))
