"""Keeps explain()'s runs from changing the model, its inputs or the random state."""

import copy
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_leaves

T = TypeVar("T")


def as_module(model: object) -> torch.nn.Module:
    """The model itself, the module whose method it is, or else an empty one."""
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, torch.nn.Module) else torch.nn.Module()


def _deep_copy(name: str, value: T, copies: dict[int, Any]) -> T:
    try:
        return copy.deepcopy(value, copies)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"explain: it runs on a copy of the {name}, but copy.deepcopy failed: {error}. "
            "To run on the original, pass a function that calls it."
        ) from error


def copied_model(model: T) -> T:
    # deepcopy refuses a tensor with a history, such as an activation that a module has kept.
    kept = tree_leaves([vars(module) for module in as_module(model).modules()])
    computed = [value for value in kept if torch.is_tensor(value) and not value.is_leaf]
    return _deep_copy("model", model, {id(value): value.detach().clone() for value in computed})


def copied_inputs(inputs: T) -> T:
    # Of a slice, deepcopy would copy the whole data set.
    tensors = filter(torch.is_tensor, tree_leaves(inputs))
    return _deep_copy("inputs", inputs, {id(tensor): tensor.clone() for tensor in tensors})


@contextmanager
def random_state_restored() -> Iterator[None]:
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(gpus, device_type="cuda"), ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            afterwards.callback(numpy.random.set_state, numpy.random.get_state())
        yield
