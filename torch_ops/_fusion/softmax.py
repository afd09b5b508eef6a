"""The softmax within groups, as stock's calls spell it:

exponentials = (values - scatter_max(values, index)[index]).exp()
exponentials / (scatter_sum(exponentials, index) + tiny)[index]
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import torch

from torch_ops._fusion.messages import objection_to
from torch_ops._fusion.values import (
    Filled,
    Form,
    Fusion,
    Index,
    Operand,
    Outcome,
    Value,
    are_equal,
    hold_the_same,
    shape_name,
)
from torch_ops._library import ops


class Stage(Enum):
    MAXIMA = auto()
    GATHERED_MAXIMA = auto()
    DIFFERENCES = auto()
    EXPONENTIALS = auto()
    TOTALS = auto()
    GATHERED_TOTALS = auto()


@dataclass(frozen=True, eq=False)
class Softmax(Form):
    stage: Stage
    values: Value
    index: Index
    axis: int
    table: Value  # it has a slice for each group
    terms: "Softmax | None" = None  # of totals

    @property
    def reads(self) -> Sequence[Value]:
        return [self.values, self.index.value]

    @property
    def subject(self) -> str:
        is_softmax = self.stage.value >= Stage.EXPONENTIALS.value
        return f"softmax of {shape_name(self.values.example.shape)}" if is_softmax else ""

    def has_groups(self, axis: int, index: Index) -> bool:
        is_vector = are_equal(index.shape, self.index.shape)
        return axis == self.axis and is_vector and hold_the_same(index.value, self.index.value)


def at_stage(value: object, *stages: Stage) -> Softmax | None:
    form = getattr(value, "form", None)
    return form if isinstance(form, Softmax) and form.stage in stages else None


def maxima(
    values: Value, destination: Value, axis: int, index: Index, includes_self: bool
) -> Outcome:
    start, example = destination.form, destination.example
    if includes_self and not (isinstance(start, Filled) and start.number == -torch.inf):
        return None
    # In 16 bits, autocast may give each step another dtype.
    if example.element_size() == 2 or objection_to(values.example.shape, example):
        return None
    shape = tuple(example.shape)
    return Softmax(shape, example.dtype, Stage.MAXIMA, values, index, axis, destination)


def write_maxima(softmax: Softmax) -> Operand:
    """Into their destination. Eager code needs them at once, in case no softmax follows."""
    values, index, table = softmax.values.get(), softmax.index.get(), softmax.table.get()
    size, axis = table.size(softmax.axis), softmax.axis
    maxima = ops.scatter(values, index, size, axis, reduce="max", out_of_range="assert")
    counts = ops.scatter(torch.ones_like(index), index, size, out_of_range="assert")
    is_reached = counts.view(size, *[1] * (table.dim() - axis - 1)) > 0
    return table.copy_(torch.where(is_reached, maxima, table))


def gathered(softmax: Softmax, axis: int, index: Index) -> Outcome:
    if not softmax.has_groups(axis, index):
        return None
    stage = Stage.GATHERED_MAXIMA if softmax.stage is Stage.MAXIMA else Stage.GATHERED_TOTALS
    return replace(softmax, shape=tuple(softmax.values.example.shape), stage=stage)


def differences(values: Value, softmax: Softmax) -> Outcome:
    """The maxima are often those of a detached view, so these values take its place."""
    is_same = are_equal(values.example.shape, softmax.shape) and hold_the_same(
        values, softmax.values
    )
    return replace(softmax, stage=Stage.DIFFERENCES, values=values) if is_same else None


def totals(softmax: Softmax, destination: Value, axis: int, index: Index) -> Outcome:
    start = destination.form
    if not (isinstance(start, Filled) and start.number == 0 and softmax.has_groups(axis, index)):
        return None
    return replace(softmax, shape=start.shape, stage=Stage.TOTALS, terms=softmax)


def with_tiny(softmax: Softmax, number: object) -> Outcome:
    """A total is at least 1, so adding or clamping to such a number changes nothing."""
    is_tiny = isinstance(number, int | float) and 0 <= number <= torch.finfo(softmax.dtype).eps
    return replace(softmax) if is_tiny else None


def quotients(exponentials: Softmax, divisors: Softmax) -> Outcome:
    if divisors.terms is not exponentials:
        return None

    def compute() -> Operand:
        values, index, axis = divisors.values.get(), divisors.index.get(), divisors.axis
        size = divisors.table.size(axis)
        return ops.scatter_softmax(values, index, size, axis, out_of_range="assert")

    return Fusion("scatter_softmax", compute)
