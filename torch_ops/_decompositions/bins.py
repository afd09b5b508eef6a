"""Reduces the values that reach each of ``count`` bins. Their bins are aligned positions."""

import torch
from torch import Tensor

from torch_ops._decompositions.gather import take
from torch_ops._decompositions.lookups import stretched
from torch_ops._decompositions.tensors import (
    Size,
    along,
    cast,
    counting,
    replaced,
    summable,
    widened,
)


class Bins:
    def __init__(self, positions: Tensor, axis: int, count: Size) -> None:
        self.axis, self.count = axis, count
        self.slots = positions.masked_fill(positions < 0, count)  # one more collects the strays

    def _scattered(self, values: Tensor, reduce: str, if_empty: int) -> Tensor:
        slots = stretched(self.slots, values, self.axis)
        start = values.new_full(replaced(values.shape, self.axis, self.count + 1), if_empty)
        if reduce == "sum":
            return start.scatter_add(self.axis, slots, values)
        return start.scatter_reduce(self.axis, slots, values, reduce, include_self=False)

    def _without_strays(self, slots: Tensor) -> Tensor:
        return slots.narrow(self.axis, 0, self.count)

    def _arrival_order(self) -> Tensor:
        return along(
            counting(self.slots.shape[self.axis], self.slots), self.axis - self.slots.dim()
        )

    def total(self, values: Tensor, reduce: str) -> Tensor:
        """The sum or the mean."""
        totals = self._scattered(summable(values), "sum", 0)
        if reduce == "mean":
            totals = totals / self._scattered(torch.ones_like(self.slots), "sum", 0).clamp(min=1)
        return cast(self._without_strays(totals), values.dtype)

    def product(self, values: Tensor) -> Tensor:
        return cast(self._without_strays(self._scattered(widened(values), "prod", 1)), values.dtype)

    def winners(self, values: Tensor, reduce: str) -> Tensor:
        """Where the last value of each bin is, or its first extreme one."""
        order = self._arrival_order()
        if reduce == "last":
            return self._without_strays(self._scattered(order.expand_as(self.slots), "amax", -1))
        keys = widened(values)
        extremes = self._scattered(keys, f"a{reduce}", 0)
        is_extreme = keys == extremes.gather(self.axis, stretched(self.slots, keys, self.axis))
        # A NaN has made its bin's extreme NaN, which nothing equals.
        candidates = torch.where(is_extreme | keys.isnan(), order, torch.iinfo(torch.int64).max)
        return self._without_strays(self._scattered(candidates, "amin", -1))

    def sharing_ties(self, values: Tensor, reduce: str) -> Tensor:
        """The extremes, with stock's own derivative."""
        return self._without_strays(self._scattered(values, f"a{reduce}", 0))

    def reduced(self, values: Tensor, reduce: str) -> Tensor:
        if reduce in ("sum", "mean"):
            return self.total(values, reduce)
        return take(values, self.axis, self.winners(values, reduce))
