"""The reductions that scatters and segments share."""

import torch
from torch import Tensor

from torch_ops.torch_scatter._bins import Bins, counted, multiplied, reduced, selected, summed


def reduce_name(op: str, reduce: str, names: list[str]) -> str:
    name = reduce.lower()
    if name not in names:
        raise ValueError(f"{op}: reduce must be one of {names}, but got '{reduce}'")
    return "sum" if name == "add" else name


def quotients(sums: Tensor, bins: Bins, rounding: str) -> Tensor:
    counts = counted(bins).clamp(min=1)
    if sums.is_floating_point() or sums.is_complex():
        return sums / counts
    return sums.div(counts, rounding_mode=rounding)


def statistic(bins: Bins, src: Tensor, reduce: str, rounding: str) -> Tensor:
    """``rounding`` is that of the mean of integers."""
    if reduce == "sum":
        return summed(bins, src)
    if reduce == "mul":
        return multiplied(bins, src)
    if reduce == "mean" and not src.is_floating_point():
        sums = summed(bins, src if src.is_complex() else src.long())
        return quotients(sums, bins, rounding).to(src.dtype)
    return reduced(bins, src, reduce)


def extremes(bins: Bins, src: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    """An empty bin's arg is the size of ``src``."""
    values, winners = selected(bins, src, reduce)
    return values, torch.where(winners < 0, src.size(bins.dim), winners)
