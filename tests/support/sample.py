"""A sample is one call of an operator. It gets every cross-cutting test."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from tests.support.helpers import MOVABLE, ops
from torch_ops._records import RECORDS, by_name


@dataclass
class Sample:
    """A call `op(x, *arguments, **options)`. Callable arguments make tensors."""

    op: str
    shape: tuple[int, ...]
    arguments: tuple = ()
    options: dict = field(default_factory=dict)
    layout: Callable = torch.clone
    rounds: bool = False  # even on small integers
    saves_offsets: bool = False
    saves_winners: bool = False  # an int64 for each element of the result
    saves_values: bool = False  # as a composition of PyTorch's own operators does
    only: list | None = None  # the dtypes to try, if not all that the operator takes

    @property
    def record(self):
        return RECORDS[self.op]

    @property
    def named(self):
        """Every argument, with None for `x`."""
        return by_name(self.operator.default, (None, *self.arguments), self.options)

    @property
    def is_batched(self):
        per_axis = self.named.get("kernel_size", self.named.get("output_size"))
        return not isinstance(per_axis, list) or len(self.shape) == len(per_axis) + 2

    @property
    def operator(self):
        return getattr(ops, self.op)

    @property
    def dtypes(self):
        return self.only or [dtype for dtype in MOVABLE if str(dtype) in self.record.dtypes]

    def result_dtype(self, dtype):
        return torch.int64 if self.op == "group" else dtype

    def input(self, device="cpu", dtype=None):
        """Floats are all different, so that a small step does not move a maximum."""
        dtype = dtype or self.dtypes[0]
        generator = torch.Generator().manual_seed(1)
        count = torch.Size(self.shape).numel()
        values = torch.randperm(count, generator=generator).view(self.shape)
        if dtype.is_floating_point or dtype.is_complex:
            values = (values - count / 2) / 8
            values = values + 0.5j * values.flip(-1) if dtype.is_complex else values
        return self.layout(values.to(dtype).to(device))

    def rest(self, device="cpu"):
        return [a().to(device) if callable(a) else a for a in self.arguments]

    def function(self, device="cpu"):
        """Of `x` alone, returning the first result."""
        operator, rest, options = self.operator, self.rest(device), self.options

        def call(x):
            result = operator(x, *rest, **options)
            return result[0] if isinstance(result, tuple) else result

        return call

    def of_all_tensors(self, device="cpu", dtype=None):
        """The call as a function of every tensor that it takes, and those tensors."""
        tensors = [self.input(device, dtype), *filter(torch.is_tensor, self.rest(device))]
        operator, constants, options = (
            self.operator,
            self.arguments[len(tensors) - 1 :],
            self.options,
        )
        return lambda *tensors: operator(*tensors, *constants, **options), tensors


def indices(shape, low, high, dtype=torch.int64):
    return lambda: torch.randint(
        low, high, shape, generator=torch.Generator().manual_seed(2), dtype=dtype
    )


def plane_input(*shape):
    return lambda: torch.zeros(shape)
