"""Keeps explain()'s runs from changing anything of the caller's."""

import copy
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import UninitializedBuffer
from torch.overrides import TorchFunctionMode

from torch_ops._explain.variables import Reach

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


class Isolation:
    """Copies of a model, and of all that it and its inputs can reach by name."""

    def __init__(self, model: Callable[..., object], inputs: object) -> None:
        self._reach = Reach(model, inputs)
        self._copies: dict[int, object] = {id(value): value for value in self._reach.shared}
        self.model = self._copied("the model", model, self._copies)
        self._rebindings = [
            (variable, original, self._copied(f"`{variable.name}`", original, self._copies))
            for variable in self._reach.variables
            for original in [variable.get()]
        ]

    def _copied(self, what: str, value: T, copies: dict[int, object]) -> T:
        try:
            with _CopyingAnyTensor(keeps_storages=copies is self._copies):
                result = copy.deepcopy(value, copies)
        except (TypeError, RuntimeError, NotImplementedError, pickle.PickleError) as error:
            raise TypeError(
                f"explain: it runs on a copy of {what}, so as to change nothing, but "
                f"copy.deepcopy failed: {error}"
            ) from error
        # The copy of a scripted module's parameter would pass its gradient on to the original.
        for module in (copies.get(id(original)) for original in self._reach.scripted):
            for parameter in module.parameters() if isinstance(module, torch.nn.Module) else ():
                if not parameter.is_leaf:
                    parameter.detach_().requires_grad_()
        return result

    def fresh(self, inputs: T) -> T:
        """What the model also holds, such as an optimizer's parameters, stays one with it."""
        return self._copied("the inputs", inputs, dict(self._copies))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Meanwhile, the variables hold the copies."""
        with ExitStack() as afterwards:
            for variable, original, copied in self._rebindings:
                afterwards.callback(variable.set, original)
                variable.set(copied)
            yield


@contextmanager
def random_state_restored() -> Iterator[None]:
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(gpus, device_type="cuda"), ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            afterwards.callback(numpy.random.set_state, numpy.random.get_state())
        yield
