"""Makes a decorator of a context manager, for every kind of function."""

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager
from types import FunctionType, coroutine
from typing import Any, TypeVar, cast

import torch

from torch_ops import _internals

Function = TypeVar("Function", bound=Callable[..., Any])


def _steps(awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
    return (yield from awaitable.__await__())


def running_within(context: AbstractContextManager[Any], function: Function) -> Function:
    """The context is left whenever the function is suspended, as under ``torch.no_grad()``.

    Compiled code does not enter it.
    """
    if inspect.isgeneratorfunction(function):
        return cast(Function, _internals.context_decorator(lambda: context, function))
    step_by_step = coroutine(running_within(context, _steps))

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        return await step_by_step(function(*args, **kwargs))

    async def yielding(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        request = generator.asend(None)
        while True:
            try:
                value = await step_by_step(request)
            except StopAsyncIteration:
                return
            try:
                request = generator.asend((yield value))
            except BaseException as error:
                request = generator.athrow(error)

    is_compiling = torch.compiler.is_dynamo_compiling

    def calling(*args: Any, **kwargs: Any) -> Any:
        if is_compiling():  # PyTorch 2.11 cannot trace a context that was made beforehand
            return function(*args, **kwargs)
        with context:
            return function(*args, **kwargs)

    wrapper: Callable[..., Any]
    if inspect.iscoroutinefunction(function):
        wrapper = awaiting
    elif inspect.isasyncgenfunction(function):
        wrapper = yielding
    else:
        # TorchScript compiles the source of what is wrapped, but with the wrapper's globals.
        # Dynamo limits how often it compiles one code object.
        names = getattr(function, "__globals__", globals())
        wrapper = FunctionType(calling.__code__.replace(), names, closure=calling.__closure__)
    return cast(Function, functools.wraps(function)(wrapper))
