"""Gathered rows, perhaps times weights, and the operators that reduce them without holding them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, cast

import torch

from torch_ops._fusion.values import (
    AS_FAST,
    ITS_DTYPE,
    ITS_STRIDES,
    TOO_SMALL,
    Filled,
    Form,
    Fusion,
    Index,
    Operand,
    Outcome,
    Size,
    Value,
    are_equal,
    is_known,
    shape_name,
    typical,
)
from torch_ops._library import ops

Factor: TypeAlias = Value | float
FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)

# Elements of messages. With fewer, stock's calls take less time than it takes to set ours up.
FEWEST_ELEMENTS = {"cpu": 1 << 18, "cuda": 1 << 25}

_ASSERT = {"out_of_range": "assert"}  # as stock's kernels do


def is_too_small(shape: Sequence[Size], device: torch.device) -> bool:
    return math.prod(map(typical, shape)) < FEWEST_ELEMENTS.get(device.type, math.inf)


def objection_to(shape: Sequence[Size], like: torch.Tensor) -> str | None:
    if like.dtype not in FLOATS:
        return ITS_DTYPE
    return TOO_SMALL if is_too_small(shape, like.device) else None


@dataclass(frozen=True, eq=False)
class Messages(Form):
    table: Value
    axis: int
    sources: Index
    factors: tuple[Factor, ...] = ()
    reshaped: Value | None = None  # the rows, if they were given another shape before any factor

    @property
    def reads(self) -> Sequence[Value]:
        tensors = (factor for factor in self.factors if not isinstance(factor, int | float))
        return [self.table, self.sources.value, *tensors]

    @property
    def slice_axis(self) -> int:
        """The first. Those from `axis` up to it number the edges."""
        if self.reshaped is not None and self.keeps_slices:
            return len(self.shape) - (self.table.example.dim() - self.axis - 1)
        return self.axis + len(self.sources.shape)

    @property
    def keeps_slices(self) -> bool:
        slice_shape = self.table.example.shape[self.axis + 1 :]
        return are_equal(self.shape[len(self.shape) - len(slice_shape) :], slice_shape)

    @property
    def subject(self) -> str:
        has_rows = len(self.shape) > self.slice_axis
        return f"messages of {shape_name(self.shape)}" if has_rows else ""

    @property
    def are_few(self) -> bool:
        """Then a pass over the whole table would cost more than it saves."""
        shapes = (self.shape, self.table.example.shape)
        own, whole = (math.prod(map(typical, shape)) for shape in shapes)
        return own < whole

    def _aligned(self, factor: Value) -> tuple[Size, ...]:
        return (1,) * (len(self.shape) - factor.example.dim()) + tuple(factor.example.shape)

    def _is_of_edges(self, factor: Factor) -> bool:
        """Any other can multiply the table instead."""
        if isinstance(factor, int | float):
            return False
        return not all(is_known(n == 1) for n in self._aligned(factor)[self.axis : self.slice_axis])

    def times(self, factor: Factor) -> "Messages | None":
        if self.factors and self.dtype.itemsize == 2:  # in another order, they might overflow
            return None
        if isinstance(factor, int | float):
            return None if self.are_few else replace(self, factors=(*self.factors, factor))
        if self.are_few and not (
            self._is_of_edges(factor) and factor.example.dtype in (self.dtype, torch.bool)
        ):
            return None
        example, shape = factor.example, self._aligned(factor)
        pairs = zip(shape, self.shape, strict=False)
        fits = len(shape) == len(self.shape) and all(
            is_known(a == 1) or is_known(a == b) for a, b in pairs
        )
        if not fits or example.is_complex() or example.device != self.table.example.device:
            return None
        if self._is_of_edges(factor):
            leading = (1,) * self.axis + self.shape[self.axis : self.slice_axis]
            if not are_equal(shape[: self.slice_axis], leading):
                return None
        elif self.slice_axis != self.axis + 1 and example.dim() > len(shape) - self.slice_axis:
            return None
        dtype = torch.promote_types(self.dtype, example.dtype) if example.dim() else self.dtype
        return replace(self, dtype=dtype, factors=(*self.factors, factor))

    def reshaped_to(self, result: Value) -> Form | None:
        """Either the slices or the edges may change their shape, but not both."""
        shape = tuple(result.example.shape)
        if self.factors or self.reshaped is not None:
            keeps_edges = are_equal(shape[: self.slice_axis], self.shape[: self.slice_axis])
            return Regrouped(shape, self.dtype, self) if keeps_edges else None
        new = replace(self, shape=shape, reshaped=result)
        same = self.axis if new.keeps_slices else self.slice_axis
        is_valid = new.slice_axis > self.axis and are_equal(shape[:same], self.shape[:same])
        return new if is_valid else None

    def _only_read(self, table: Operand, sources: Operand) -> Operand:
        """A NaN in a row that no edge reads must not reach the gradient of a factor."""
        is_unread = table.new_ones(table.size(self.axis), dtype=torch.bool)
        is_unread = is_unread.index_fill(0, sources.flatten().long(), False)
        return table.masked_fill(is_unread[(..., *[None] * (len(self.shape) - self.slice_axis))], 0)

    def operands(self) -> tuple[Operand, Operand, Operand | None]:
        """The table, the sources and the weights, as our operators take them."""
        table, sources, weights = self.table.get(), self.sources.get(), None
        if self.reshaped is not None and self.keeps_slices:
            sources = sources.reshape(self.reshaped.get().shape[self.axis : self.slice_axis])
        elif self.reshaped is not None:
            slice_shape = self.reshaped.get().shape[self.slice_axis :]
            table = table.reshape(table.shape[: self.axis + 1] + slice_shape)
        for factor in self.factors:
            if isinstance(factor, int | float):
                table = table.to(self.dtype) * factor
                continue
            is_exact = len(self.factors) == 1 and factor.example.is_floating_point()
            own = factor.get() if is_exact else factor.get().to(self.dtype)
            table = table.to(self.dtype) if self.factors[1:] else table
            if not self._is_of_edges(factor):
                table = (
                    self._only_read(table, sources) if factor.example.requires_grad else table
                ) * own
                continue
            extra = factor.example.dim() - (len(self.shape) - self.axis)
            own = own[(0,) * extra + (None,) * -extra]
            weights = own if weights is None else weights * own
        return table, sources, weights

    @property
    def wants_gradient(self) -> bool:
        return any(value.example.requires_grad for value in self.reads)


@dataclass(frozen=True, eq=False)
class Regrouped(Form):
    """Weighted messages whose slices have been given another shape, as when heads are joined."""

    messages: Messages

    @property
    def reads(self) -> Sequence[Value]:
        return self.messages.reads

    @property
    def subject(self) -> str:
        return self.messages.subject


def gathered(table: Value, axis: int, sources: Index) -> Outcome:
    example = table.example
    shape = (*example.shape[:axis], *sources.shape, *example.shape[axis + 1 :])
    if example.device != sources.value.example.device:
        return None
    if objection := objection_to(shape, example):
        return objection
    messages = Messages(shape, example.dtype, table, axis, sources)
    return ITS_STRIDES if messages.are_few and not example.is_contiguous() else messages


def _extremes(table: Operand, ends: tuple[Operand, ...], axis: int, **options: Operand) -> Operand:
    """Ties share their gradient, with each other and with a 0 that the result started as."""
    return ops._gather_scatter_sharing_ties(table, *ends, axis, **options, **_ASSERT)


def _extremes_alone(table: Operand, ends: tuple[Operand, ...], axis: int, reduce: str) -> Operand:
    """Here no such 0 takes a share. Scaling a result of 0 changes only its gradient."""
    result = _extremes(table, ends, axis, reduce=reduce)
    zeros = ops.gather_scatter((table == 0).float(), *ends, axis, **_ASSERT)
    return result * torch.where(result == 0, 1 + 1 / zeros.clamp(min=1), 1).to(result.dtype)


def scattered(
    messages: Messages, destination: Value, targets: Index, reduce: str, includes_self: bool
) -> Outcome:
    """The shapes have been found to fit."""
    axis, start = messages.axis, destination.form
    number = start.number if isinstance(start, Filled) else None
    selects = reduce in ("max", "min")
    is_identity = selects and number == (-math.inf if reduce == "max" else math.inf)
    adds = reduce == "sum" and includes_self and number != 0
    if not (adds or number == 0 or is_identity) or (reduce == "mean" and includes_self):
        return "we cannot tell that the result starts as zeros"
    if selects and len(messages.factors) > (0 if is_identity else 1):
        return "its weights could change which messages tie"
    if typical(destination.example.shape[axis]) > 8 * typical(targets.shape[0]) and adds:
        return AS_FAST

    def compute() -> Operand:
        table, sources, weights = messages.operands()
        size = destination.size(axis)
        sources = messages.sources.from_zero(sources, table.size(axis))
        ends = (sources, targets.from_zero(targets.get(), size), size)
        if not selects:
            return ops.gather_scatter(table, *ends, axis, weights=weights, reduce=reduce, **_ASSERT)
        if is_identity:
            counts = ops.scatter(torch.ones_like(sources), *ends[1:], **_ASSERT)
            counts = counts[(..., *[None] * (len(messages.shape) - axis - 1))]
            if not messages.wants_gradient:
                return _extremes(table, ends, axis, reduce=reduce).masked_fill(counts == 0, number)
            # Messages that only tie with the infinite start share their gradient with it.
            result = _extremes_alone(table, ends, axis, reduce)
            shares = counts.to(result.dtype) / (counts + 1)
            return (result * shares.where(result == number, 1)).masked_fill(counts == 0, number)
        result = _extremes(table, ends, axis, weights=weights, reduce=reduce)
        if includes_self:  # unlike clamp, this passes on a tie's gradient in every release
            return result.masked_fill(result < 0 if reduce == "max" else result > 0, 0)
        return result

    return Fusion(f"gather_scatter({reduce})", compute, adds)


def in_bags(messages: Messages, reduce: str, returns_indices: bool) -> Outcome:
    """Along the last axis of the sources."""
    axis, wraps = messages.axis, messages.sources.wraps
    shares_ties = reduce in ("max", "min") and not returns_indices and messages.wants_gradient
    if reduce in ("max", "min") and len(messages.factors) > (0 if shares_ties else 1):
        return "its weights could change which messages tie"

    def compute() -> Operand:
        table, sources, weights = messages.operands()
        if not shares_ties:
            operator = ops.gather_reduce_with_indices if returns_indices else ops.gather_reduce
            options = {"reduce": reduce, "weights": weights, "wrap_negative": wraps}
            return operator(table, sources, axis, **options, **_ASSERT)
        sources = messages.sources.from_zero(sources, table.size(axis))
        places = torch.ones_like(sources).flatten().cumsum(0) - 1
        ends = (sources.flatten(), places // sources.size(-1), sources[..., 0].numel())
        result = _extremes_alone(table, ends, axis, reduce)
        return result.reshape(table.shape[:axis] + sources.shape[:-1] + table.shape[axis + 1 :])

    return Fusion(f"gather_reduce({reduce})", compute)


def dotted(messages: Messages) -> Outcome:
    """Along the last axis, if they are the products of two gathers."""
    factor, *more = messages.factors or [0]
    other = None if more or isinstance(factor, int | float) else factor.form
    if (
        not isinstance(other, Messages)
        or other.factors
        or not are_equal(other.shape, messages.shape)
    ):
        return None
    if (other.axis, other.slice_axis) != (messages.axis, messages.slice_axis):
        return None
    if other.sources.wraps != messages.sources.wraps or messages.slice_axis != messages.axis + 1:
        return None

    def compute() -> Operand:
        ends = (*replace(messages, factors=()).operands()[:2], *other.operands()[:2])
        return ops.gather_dot(*ends, messages.axis, wrap_negative=other.sources.wraps, **_ASSERT)

    return Fusion("gather_dot", compute, spares=cast(Value, factor))
