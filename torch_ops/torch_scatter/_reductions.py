"""The reductions that scatters and segments share."""

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_ops.torch_scatter._bins import (
    Bins,
    counted,
    multiplied,
    reduced,
    selected,
    spread,
    summed,
    widened,
)


def reduce_name(op: str, reduce: str, names: list[str]) -> str:
    name = str(reduce).lower()
    if name not in names:
        raise ValueError(f"{op}: reduce must be one of {names}, but got '{reduce}'")
    return "sum" if name == "add" else name


def is_integral(src: Tensor) -> bool:
    return not (src.is_floating_point() or src.is_complex())


def divisors(bins: Bins, dtype: torch.dtype) -> Tensor:
    return counted(bins, dtype).clamp_min_(1)


def quotients(sums: Tensor, bins: Bins, rounding: str) -> Tensor:
    counts = divisors(bins, torch.int64)
    if not is_compiling():
        return sums.div(counts, rounding_mode=rounding)
    # ONNX export would take that division through float32.
    if rounding == "trunc":
        sums = sums - sums.sign().clamp(max=0) * (counts - 1)
    return sums // counts


def ones_at_zeros(values: Tensor) -> Tensor:
    """To add, where a zero would have an infinite derivative. A mask would take longer."""
    return 1 - values.detach().sign().abs_()


def eps_counts(eps: float) -> bool:
    """It is added to sums of at least 1, where its default is too small to matter."""
    return eps > 1e-12


def never_zero(sums: Tensor, eps: float) -> Tensor:
    ones = ones_at_zeros(sums)
    return sums.add_(ones + eps * (1 - ones) if eps_counts(eps) else ones)


def log_sum_exp(bins: Bins, src: Tensor, eps: float = 0.0) -> Tensor:
    """In the precision of sums. An empty bin is 0, as its maximum is."""
    values = widened(src)
    maxima = reduced(bins, values if eps_counts(eps) else values.detach(), "max")
    terms = (values - spread(bins, maxima.nan_to_num(0.0, 0.0, 0.0))).exp_()
    return never_zero(reduced(bins, terms, "sum"), eps).log() + maxima


def statistic(bins: Bins, src: Tensor, reduce: str, rounding: str) -> Tensor:
    """``rounding`` is that of the mean of integers."""
    if reduce == "sum":
        return summed(bins, src)
    if reduce == "mul":
        return multiplied(bins, src)
    if reduce == "mean" and is_integral(src):
        return quotients(summed(bins, src.long()), bins, rounding).to(src.dtype)
    return reduced(bins, src, reduce)


def extremes(bins: Bins, src: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    """An empty bin's arg is the size of ``src``."""
    values, winners = selected(bins, src, reduce)
    # On a CPU, torch.where() would mispredict a branch for each element.
    return values, winners.clamp(max=0).mul_(-1 - src.size(bins.dim)).add_(winners)
