"""The values of eager code, some of which are calls that have been put off."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_ops import _internals
from torch_ops._fusion.findings import Finding
from torch_ops._fusion.values import Form, share_memory


class Mode(NamedTuple):
    """How autograd treats a call."""

    is_inference: bool
    records: bool
    hooks: tuple[Callable[..., Any], Callable[..., Any]] | None  # on saved tensors

    @staticmethod
    def current() -> "Mode":
        hooks = _internals.top_saved_tensors_hooks(True)
        return Mode(torch.is_inference_mode_enabled(), torch.is_grad_enabled(), hooks)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """A checkpoint that has begun meanwhile must not count what an earlier call saves."""
        with ExitStack() as contexts:
            if self.hooks != Mode.current().hooks:
                hooks = self.hooks or (Tensor.detach, Tensor.detach)
                contexts.enter_context(torch.autograd.graph.saved_tensors_hooks(*hooks))
            contexts.enter_context(torch.inference_mode(self.is_inference))
            contexts.enter_context(torch.set_grad_enabled(self.records))
            yield


def _version_of(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


@dataclass(eq=False)
class Scope:
    """One call of a layer."""

    place: str
    is_open: bool = True
    findings: list[Finding] = field(default_factory=list)
    deferred: "weakref.WeakSet[EagerValue]" = field(default_factory=weakref.WeakSet)


@dataclass(eq=False)
class Call:
    """Its tensors are values."""

    function: Callable[..., Tensor]
    arguments: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def operands(self) -> list["EagerValue"]:
        leaves = _internals.tree_leaves((self.arguments, self.options))
        return [leaf for leaf in leaves if isinstance(leaf, EagerValue)]

    def run(self, tensor_of: Callable[["EagerValue"], Tensor]) -> Any:
        arguments, options = _internals.tree_map(
            lambda leaf: tensor_of(leaf) if isinstance(leaf, EagerValue) else leaf,
            (self.arguments, self.options),
        )
        return self.function(*arguments, **options)


class EagerValue:
    def __init__(self, example: Tensor, form: Form | None = None, call: Call | None = None) -> None:
        """Without a `call`, the example is the tensor itself."""
        self.example, self.form, self.call = example, form, call
        self.mode, self.is_bypassed = Mode.current(), False
        self._version = _version_of(example)

    def as_it_is_now(self) -> "EagerValue":
        """For a call that may read it later."""
        return self if self.call else EagerValue(self.example, self.form)

    def hold_a_copy(self) -> None:
        self.example = self.get().clone()
        self._version = _version_of(self.example)

    def get(self) -> Tensor:
        if self.call is not None:
            with self.mode.entered():
                self.example = self.call.run(EagerValue.get)
            self.call, self._version = None, _version_of(self.example)
        if _version_of(self.example) != self._version:
            raise RuntimeError(
                "torch_ops.pyg.fuse: a tensor that messages were multiplied by has been changed in "
                "place, and they were not yet computed. Change a copy instead."
            )
        return self.example

    def bypass(self) -> None:
        """A fusion has taken the place of its call, so no gradient will pass through it."""
        if self.call is not None:
            self.is_bypassed = True
            for operand in self.call.operands:
                operand.bypass()

    def size(self, axis: int) -> int:
        return self.example.size(axis)

    def hand_over(self, scope: Scope) -> Tensor:
        """To code that may change it, so what was put off and would read it is computed now."""
        operands = self.call.operands if self.call else []
        tensor = self.get() if self.call else self.example
        for operand in operands:
            if share_memory(operand.example, tensor):  # this is a view of it
                operand.hand_over(scope)
        self.form = None
        for other in list(scope.deferred):
            if other.call and any(operand.example is tensor for operand in other.call.operands):
                other.get()
                other.form = None
        return tensor
