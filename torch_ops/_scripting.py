"""What it takes for plain Python functions to behave as stock ones do under TorchScript."""

import contextlib
import functools
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from torch_ops import _internals
from torch_ops._arguments import is_sequence
from torch_ops._types import IN_TORCHSCRIPT

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")


def scriptable(function: Function) -> Function:
    """Shows TorchScript a twin of ``function``, to which our type names mean types that it has."""

    @functools.cache
    def twin() -> FunctionType:
        names = function.__globals__ | IN_TORCHSCRIPT
        return FunctionType(
            function.__code__, names, argdefs=function.__defaults__, closure=function.__closure__
        )

    function.__dict__["__prepare_scriptable__"] = twin
    return function


def keyword_only_from(first: str) -> Callable[[Function], Function]:
    """As :func:`scriptable`, and puts a ``*`` before the parameter ``first``.

    TorchScript cannot parse a ``*`` that defaults follow, so it gets the function as written.
    """

    def decorate(function: Function) -> Function:
        code, defaults = function.__code__, function.__defaults__ or ()
        names = code.co_varnames[code.co_varnames.index(first) : code.co_argcount]
        starred = FunctionType(
            code.replace(co_argcount=code.co_argcount - len(names), co_kwonlyargcount=len(names)),
            function.__globals__,
            argdefs=defaults[: -len(names)],
        )
        starred.__kwdefaults__ = dict(zip(names, defaults[-len(names) :], strict=True))
        starred.__annotations__ = function.__annotations__
        starred.__dict__.update(scriptable(function).__dict__)
        return cast(Function, starred)

    return decorate


def by_return_indices(
    with_indices: Callable[..., Any], without_indices: Callable[..., Any]
) -> Callable[..., Any]:
    """One function out of two. TorchScript needs one for each return type."""
    name = "return_indices"
    position = without_indices.__code__.co_varnames.index(name)

    @functools.wraps(without_indices)
    def either(*args: Any, **kwargs: Any) -> Any:
        wanted = args[position] if len(args) > position else kwargs.get(name)
        return (with_indices if wanted else without_indices)(*args, **kwargs)

    choice: dict[str, Any] = {
        "if_true": scriptable(with_indices),
        "if_false": scriptable(without_indices),
        "index": position,
        "default": False,
        "arg_name": name,
    }
    with contextlib.suppress(_internals.MissingInternalError):  # then only scripting it fails
        _internals.boolean_dispatched[either] = choice
    return either


def holds_tensor(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(holds_tensor(item) for item in value)
    return isinstance(value, Tensor)


def is_tracing() -> bool:
    return bool(torch.jit.is_tracing())


def has_traced_sizes(sizes: Any) -> bool:
    """Whether ``torch.jit.trace`` is running, and some size was computed from a tensor's shape."""
    return is_tracing() and holds_tensor(sizes)


def as_traced(value: Any) -> Any:
    """A size or a nest of sizes as one tensor, which is what a trace can follow into a call."""
    if value is None or isinstance(value, str | Tensor):
        return value
    if is_sequence(value):
        return torch.stack([as_traced(item) for item in value]) if len(value) else None
    return torch.full((), operator.index(value))


def scripted(function: Callable[..., Result]) -> Callable[..., Result]:
    """A trace freezes an operator's integer arguments, but it keeps a scripted call as it is."""
    # Not torch.jit.script: PyTorch 2.16 lacks that name, but its older ONNX exporter still traces.
    return cast(Callable[..., Result], _internals.script(function))
