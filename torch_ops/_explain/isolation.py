"""Keeps explain()'s runs from changing the model, its inputs or the random state."""

import copy
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Literal, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import UninitializedBuffer
from torch.overrides import TorchFunctionMode

T = TypeVar("T")


def as_module(model: object) -> torch.nn.Module:
    """The model itself, the module whose method or partial it is, or else an empty one."""
    if isinstance(model, partial):
        return as_module(model.func)
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, torch.nn.Module) else torch.nn.Module()


def _without_history(tensor: Tensor) -> Tensor:
    """A copy with the same strides. Of a slice, deepcopy would copy the whole data set."""
    # What a model may change in place must not become a leaf, and a leaf must get its gradient.
    source = tensor if tensor.is_leaf else tensor.detach().requires_grad_()
    is_plain = type(source) is Tensor and source.layout == torch.strided
    if is_plain and not (source.is_nested or source.is_contiguous()):
        steps = zip(source.shape, source.stride(), strict=True)
        span = source.as_strided([1 + sum((size - 1) * step for size, step in steps)], [1])
        result = span.clone().as_strided(source.shape, source.stride())
    else:
        result = source.clone()
    return result.detach().requires_grad_(tensor.requires_grad) if tensor.is_leaf else result


class _CopyingAnyTensor(TorchFunctionMode):
    """deepcopy refuses a lazy buffer, and a tensor with a history, such as a kept activation."""

    def __init__(self, keeps_storages: bool) -> None:
        self._keeps_storages = keeps_storages

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func is not Tensor.__deepcopy__:
            return func(*args, **(kwargs or {}))
        tensor, copies = args
        if isinstance(tensor, UninitializedBuffer):
            return cast(Any, type(tensor))(tensor.requires_grad, tensor.device, tensor.dtype)
        if tensor.is_leaf and self._keeps_storages:
            return cast(Any, func)(tensor, copies)
        result = copies[id(tensor)] = _without_history(tensor)
        if type(tensor) is Tensor:
            vars(result).update(copy.deepcopy(vars(tensor), copies))
        return result


def copied(what: Literal["model", "inputs"], value: T) -> T:
    try:
        with _CopyingAnyTensor(keeps_storages=what == "model"):
            return copy.deepcopy(value)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"explain: it runs on a copy of the {what}, but copy.deepcopy failed: {error}. "
            "To run on the original, which may then change, pass a function that calls it."
        ) from error


@contextmanager
def random_state_restored() -> Iterator[None]:
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(gpus, device_type="cuda"), ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            afterwards.callback(numpy.random.set_state, numpy.random.get_state())
        yield
