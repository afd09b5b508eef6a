"""What the rules read, and what they answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import torch
from torch import Tensor

from torch_ops import _internals

Size: TypeAlias = int | torch.SymInt
Operand: TypeAlias = Any  # a tensor, or the proxy of one in a graph

TOO_SMALL = "too small to gain"
ITS_DTYPE = "its dtype"
ITS_STRIDES = "its strides"
AS_FAST = "stock is as fast here"


@dataclass(frozen=True, eq=False)
class Form:
    """What a tensor is known to hold. That stays true while nothing that it `reads` changes."""

    shape: tuple[Size, ...]
    dtype: torch.dtype

    @property
    def reads(self) -> Sequence["Value"]:
        return ()

    @property
    def subject(self) -> str:
        """For explain(), if it would be worth saying why this was not fused."""
        return ""


@dataclass(frozen=True, eq=False)
class Filled(Form):
    number: float


@dataclass(frozen=True, eq=False)
class Repeated(Form):
    """It varies only along one axis."""

    axis: int


class Value(Protocol):
    """A tensor of the program."""

    @property
    def form(self) -> Form | None: ...

    @property
    def example(self) -> Tensor:
        """It has the shape and the dtype, and perhaps no data."""

    def get(self) -> Operand: ...

    def size(self, axis: int) -> Operand: ...


@dataclass(frozen=True)
class Fusion:
    operator: str
    compute: Callable[[], Operand]
    # For an update: whether the result is still to be added to the call's destination.
    adds: bool = False
    spares: Value | None = None  # a factor that it does not build either


# A string is why a call that looks like part of a chain is left alone.
Outcome: TypeAlias = Form | Fusion | str | None


def is_known(condition: Any) -> bool:
    """For every size that a graph may meet. It adds no guard."""
    return condition if isinstance(condition, bool) else _internals.statically_known_true(condition)


def are_equal(first: Sequence[Size], second: Sequence[Size]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(is_known(a == b) for a, b in pairs)


def can_be_equal(first: Sequence[Size], second: Sequence[Size]) -> bool:
    """If they are in this call, a guard keeps them so."""
    tests = [a == b for a, b in zip(first, second, strict=True)]
    return all(
        test if isinstance(test, bool) else _internals.guard_or_false(test) for test in tests
    )


def typical(size: Size) -> float:
    """In the call that a graph was traced on. A size that depends on data counts as large."""
    hint: Any = size if isinstance(size, int) else size.node.hint
    return float("inf") if hint is None else float(hint)


def shape_name(shape: Sequence[Size]) -> str:
    return "x".join(f"{typical(size):.0f}".replace("inf", "?") for size in shape)


def share_memory(first: Tensor, second: Tensor) -> bool:
    return first.untyped_storage() is second.untyped_storage()


def _steps(tensor: Tensor) -> list[Size]:
    """The size and the stride of each axis along which it varies."""
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    return [
        n for axis in axes if not (is_known(axis[0] == 1) or is_known(axis[1] == 0)) for n in axis
    ]


def hold_the_same(first: Value, second: Value) -> bool:
    """Apart from axes along which they only repeat."""
    a, b = first.example, second.example
    places = [[tensor.storage_offset(), *_steps(tensor)] for tensor in (a, b)]
    return share_memory(a, b) and are_equal(*places)


@dataclass(frozen=True)
class Index:
    """Indices of whole slices."""

    value: Value
    wraps: bool = False  # whether a negative one counts from the end
    axis: int | None = None  # if the value repeats one vector, the axis that it lies along

    @staticmethod
    def of_slices(value: Value, wraps: bool = False) -> "Index | None":
        is_index = value.example.dtype in (torch.int64, torch.int32) and value.example.dim() > 0
        return Index(value, wraps) if is_index else None

    @staticmethod
    def of_elements(value: Value, axis: int) -> "Index | None":
        """As `gather` and `scatter` take them, if all the elements of a slice share one."""
        example, form = value.example, value.form
        repeats = (isinstance(form, Repeated) and form.axis == axis) or all(
            dim == axis or is_known(size == 1) or is_known(example.stride(dim) == 0)
            for dim, size in enumerate(example.shape)
        )
        return Index(value, axis=axis) if repeats and Index.of_slices(value) else None

    @property
    def shape(self) -> tuple[Size, ...]:
        shape = tuple(self.value.example.shape)
        return shape if self.axis is None else (shape[self.axis],)

    def get(self) -> Operand:
        if self.axis is None:
            return self.value.get()
        dims = range(self.value.example.dim())
        return self.value.get()[tuple(slice(None) if dim == self.axis else 0 for dim in dims)]

    def from_zero(self, indices: Operand, size: Operand) -> Operand:
        """For an operator that does not wrap, because its other indices must not."""
        return torch.where(indices < 0, indices + size, indices) if self.wraps else indices
