"""Keeps explain()'s runs from changing anything of the caller's."""

import copy
import gc
import random
import sys
import threading
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import BuiltinMethodType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import UninitializedBuffer
from torch.overrides import TorchFunctionMode

from torch_ops import _internals
from torch_ops._explain.variables import UNSET, Reach

T = TypeVar("T")
_CODE = (FunctionType, BuiltinMethodType, ModuleType, type)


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


class _RefusingOriginals(TorchFunctionMode):
    """Stops a run that has found the caller's own parameters, before it does anything with them."""

    def __init__(self, originals: dict[int, object]) -> None:
        self._originals = originals

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if any(id(value) in self._originals for value in _internals.tree_leaves((args, kwargs))):
            raise TypeError(
                "explain: the model uses parameters that it finds in a way that cannot be "
                "followed, so a run could change them. Pass their module as an input."
            )
        return func(*args, **(kwargs or {}))


class Isolation:
    """Copies of a model, and of all that it and its inputs can reach by name."""

    def __init__(self, model: Callable[..., object], inputs: object) -> None:
        hooks = torch.nn.modules.module
        reach = Reach(model, inputs, hooks._global_forward_hooks, hooks._global_forward_pre_hooks)
        self._originals = {
            id(value): value
            for value in gc.get_objects()
            if issubclass(type(value), torch.nn.Parameter)
        }
        self._reached, self._scopes = reach.values.values(), reach.scopes
        self._scripted = self._of_kind(torch.jit.ScriptModule)
        self._copies: dict[int, object] = {id(value): value for value in reach.shared}
        self._prepare_copies()
        self.model = self._copied("the model", model, self._copies)
        self._rebindings = []
        self._refusals: dict[CodeType | None, TypeError] = {}
        for variable in reach.variables:
            finished = len(self._copies)
            try:
                copied = self._copied(f"`{variable.name}`", variable.get(), self._copies)
            except TypeError as error:
                self._refusals[variable.user] = error
                while len(self._copies) > finished:  # those are half made
                    self._copies.popitem()
            else:
                self._rebindings.append((variable, variable.get(), copied))

    def _of_kind(self, kind: type[T]) -> list[T]:
        return [cast(T, value) for value in self._reached if issubclass(type(value), kind)]

    def _prepare_copies(self) -> None:
        """Of what deepcopy would share, or copy only in part."""
        copies = self._copies
        for optimizer in self._of_kind(torch.optim.Optimizer):
            copies[id(optimizer)] = twin = object.__new__(type(optimizer))
            vars(twin).update(self._copied("an optimizer", vars(optimizer), copies))
        for method in self._of_kind(BuiltinMethodType):
            if isinstance(method.__self__, list | dict | set | deque | Tensor):
                target = self._copied("the model", method.__self__, copies)
                copies[id(method)] = getattr(target, method.__name__)
        for reference in self._of_kind(weakref.ref):
            if isinstance(held := reference(), torch.nn.Module | torch.optim.Optimizer):
                copies[id(reference)] = weakref.ref(self._copied("the model", held, copies))

    def _copied(self, what: str, value: T, copies: dict[int, object]) -> T:
        try:
            with _CopyingAnyTensor(keeps_storages=what != "the inputs"):
                return copy.deepcopy(value, copies)
        except Exception as error:
            raise TypeError(
                f"explain: it runs on a copy of {what}, so as to change nothing, but "
                f"copy.deepcopy failed: {error!r}"
            ) from error

    def fresh(self, inputs: T) -> T:
        """What the model also holds, such as an optimizer's parameters, stays one with it."""
        copies = dict(self._copies)
        result = self._copied("the inputs", inputs, copies)
        # The copy of a scripted module's parameter would pass its gradient on to the original.
        for module in (copies.get(id(each)) for each in self._scripted):
            for parameter in module.parameters() if isinstance(module, torch.nn.Module) else ():
                if not parameter.is_leaf:
                    parameter.detach_().requires_grad_()
        return result

    def _check_other_threads(self) -> None:
        """One that used a variable during a run would work on its copy, and lose that work."""
        names = {
            variable.name
            for variable, original, _ in self._rebindings
            if variable.key[:2] != "__"
            and original is not UNSET
            and not isinstance(original, _CODE)
        }
        for thread, innermost in sys._current_frames().items():
            scopes = {id(frame.f_globals) for frame, _ in traceback.walk_stack(innermost)}
            if names and thread != threading.get_ident() and scopes & self._scopes:
                raise RuntimeError(
                    "explain: another thread is running code that may use the model's variables, "
                    f"such as `{min(names)}`. Let it end first, or pass those as inputs."
                )

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Meanwhile, the variables hold the copies."""
        self._check_other_threads()
        with ExitStack() as afterwards:
            for variable, original, copied in self._rebindings:
                afterwards.callback(variable.set, original)
                variable.set(copied)
            yield

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Raises before a run uses something of which there is no copy. It is slow."""

        def refuse(frame: FrameType, event: str, argument: object) -> None:
            if event == "call" and frame.f_code in self._refusals:
                raise self._refusals[frame.f_code]

        with ExitStack() as afterwards:
            if "torch._dynamo" in sys.modules:  # or it would compile the mode too
                afterwards.enter_context(torch.compiler.set_stance("force_eager"))
            afterwards.enter_context(_RefusingOriginals(self._originals))
            if self._refusals:
                afterwards.callback(sys.setprofile, sys.getprofile())
                sys.setprofile(refuse)
            yield


@contextmanager
def random_state_restored() -> Iterator[None]:
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(gpus, device_type="cuda"), ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            afterwards.callback(numpy.random.set_state, numpy.random.get_state())
        yield
