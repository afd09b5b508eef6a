"""What it takes for plain Python functions to behave as stock ones do under TorchScript."""

import contextlib
import functools
import operator
from collections.abc import Callable
from types import FunctionType
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    cast,
    overload,
)

import torch
from torch import Tensor

from torch_ops import _internals
from torch_ops._arguments import is_sequence
from torch_ops._types import IN_TORCHSCRIPT

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")


def _twin(function: Callable[..., Any], **meanings: Any) -> FunctionType:
    """The same function, to which our type names mean types that TorchScript has."""
    names = function.__globals__ | IN_TORCHSCRIPT | meanings
    return FunctionType(
        function.__code__, names, argdefs=function.__defaults__, closure=function.__closure__
    )


def scriptable(function: Function) -> Function:
    """Shows TorchScript a twin of ``function``."""
    function.__dict__["__prepare_scriptable__"] = functools.cache(lambda: _twin(function))
    return function


def _starred(function: Function, first: str) -> Function:
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[code.co_varnames.index(first) : code.co_argcount]
    starred = FunctionType(
        code.replace(co_argcount=code.co_argcount - len(names), co_kwonlyargcount=len(names)),
        function.__globals__,
        argdefs=defaults[: -len(names)],
    )
    starred.__kwdefaults__ = dict(zip(names, defaults[-len(names) :], strict=True))
    starred.__annotations__ = function.__annotations__
    starred.__dict__.update(function.__dict__)
    return cast(Function, starred)


def keyword_only_from(first: str) -> Callable[[Function], Function]:
    """As :func:`scriptable`, and puts a ``*`` before the parameter ``first``.

    TorchScript cannot parse a ``*`` that defaults follow, so it gets the function as written.
    """
    return lambda function: _starred(scriptable(function), first)


def _script_by_return_indices(
    function: Callable[..., Any],
    with_indices: Callable[..., Any],
    without_indices: Callable[..., Any],
) -> None:
    """TorchScript needs a function for each return type."""
    choice: dict[str, Any] = {
        "if_true": with_indices,
        "if_false": without_indices,
        "index": without_indices.__code__.co_varnames.index("return_indices"),
        "default": False,
        "arg_name": "return_indices",
    }
    with contextlib.suppress(_internals.MissingInternalError):  # then only scripting it fails
        _internals.boolean_dispatched[function] = choice


def by_return_indices(
    with_indices: Callable[..., Any], without_indices: Callable[..., Any]
) -> Callable[..., Any]:
    """One function out of two."""
    name = "return_indices"
    position = without_indices.__code__.co_varnames.index(name)

    @functools.wraps(without_indices)
    def either(*args: Any, **kwargs: Any) -> Any:
        wanted = args[position] if len(args) > position else kwargs.get(name)
        return (with_indices if wanted else without_indices)(*args, **kwargs)

    _script_by_return_indices(either, scriptable(with_indices), scriptable(without_indices))
    return either


Selected: TypeAlias = Tensor | tuple[Tensor, Tensor]


def _values(results: list[Tensor]) -> Tensor:
    if len(results) > 1:
        raise ValueError("return_indices must be a constant in scripted code that makes this call")
    return results[0]


def _values_and_indices(results: list[Tensor]) -> tuple[Tensor, Tensor]:
    return results[0], results[1]


def selected(results: list[Tensor]) -> Selected:
    return _values(results) if len(results) == 1 else _values_and_indices(results)


# To a type checker, a function's own signature is then the overload that returns no indices.
if TYPE_CHECKING:
    ReturnIndices: TypeAlias = Literal[False]
else:
    ReturnIndices = bool


class MayReturnIndices(Protocol[Parameters]):
    @overload
    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Tensor: ...

    @overload
    def __call__(
        self, *args: Any, return_indices: Literal[True], **kwargs: Any
    ) -> tuple[Tensor, Tensor]: ...

    @overload
    def __call__(self, *args: Any, return_indices: bool, **kwargs: Any) -> Selected: ...


def may_return_indices(
    keyword_only_from: str,
) -> Callable[[Callable[Parameters, Selected]], MayReturnIndices[Parameters]]:
    """For a function that ends in :func:`selected`. Each of its twins means one type by that."""

    def decorate(function: Callable[Parameters, Selected]) -> MayReturnIndices[Parameters]:
        starred = _starred(function, keyword_only_from)
        with_indices = _twin(function, selected=_values_and_indices, Selected=tuple[Tensor, Tensor])
        without_indices = _twin(function, selected=_values, Selected=Tensor)
        _script_by_return_indices(starred, with_indices, without_indices)
        starred.__dict__["__prepare_scriptable__"] = lambda: without_indices  # if scripted itself
        return cast(MayReturnIndices[Parameters], starred)

    return decorate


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
