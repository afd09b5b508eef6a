"""Keeps explain()'s runs from changing the model, its inputs or the random state."""

import copy
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_leaves

T = TypeVar("T")


def as_module(model: object) -> torch.nn.Module:
    """The model itself, the module whose method or partial it is, or else an empty one."""
    if isinstance(model, partial):
        return as_module(model.func)
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, torch.nn.Module) else torch.nn.Module()


def _deep_copy(name: str, value: T, copies: dict[int, Any]) -> T:
    try:
        return copy.deepcopy(value, copies)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"explain: it runs on a copy of the {name}, but copy.deepcopy failed: {error}. "
            "To run on the original, which may then change, pass a function that calls it."
        ) from error


def copied_model(model: T) -> T:
    # deepcopy refuses a tensor with a history, such as an activation that a module has kept.
    kept = tree_leaves([vars(module) for module in as_module(model).modules()])
    computed = [value for value in kept if torch.is_tensor(value) and not value.is_leaf]
    return _deep_copy("model", model, {id(value): value.detach().clone() for value in computed})


def _copied_tensor(tensor: torch.Tensor) -> torch.Tensor:
    """With its strides, and without its history. Of a slice, deepcopy would copy the data set."""
    # What a model may change in place must not become a leaf, and a leaf must get its gradient.
    source = tensor if tensor.is_leaf else tensor.detach().requires_grad_()
    is_plain = type(source) is torch.Tensor and source.layout == torch.strided
    if is_plain and not (source.is_nested or source.is_contiguous()):
        steps = zip(source.shape, source.stride(), strict=True)
        span = source.as_strided([1 + sum((size - 1) * step for size, step in steps)], [1])
        result = span.clone().as_strided(source.shape, source.stride())
    else:
        result = source.clone()
    return result.detach().requires_grad_(tensor.requires_grad) if tensor.is_leaf else result


def copied_inputs(inputs: T) -> T:
    tensors = filter(torch.is_tensor, tree_leaves(inputs))
    return _deep_copy("inputs", inputs, {id(tensor): _copied_tensor(tensor) for tensor in tensors})


@contextmanager
def random_state_restored() -> Iterator[None]:
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(gpus, device_type="cuda"), ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            afterwards.callback(numpy.random.set_state, numpy.random.get_state())
        yield
