"""The reductions that scatters and segments share."""

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_ops.torch_scatter._bins import (
    Bins,
    counted,
    is_done_directly,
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


def exponential_sums(bins: Bins, terms: Tensor, eps: float) -> Tensor:
    """The largest term is about 1, beside which the default ``eps`` is too small to count."""
    sums = reduced(bins, terms, "sum")
    return sums.add_(reduced(bins, terms, "max"), alpha=eps) if eps_counts(eps) else sums


def eps_counts(eps: float) -> bool:
    return eps > 1e-12


def never_zero(sums: Tensor) -> Tensor:
    """In place. An empty bin's sum becomes 1, so that no derivative is infinite."""
    return torch.threshold_(sums, 0.0, 1.0)


def log_sum_exp(bins: Bins, src: Tensor, eps: float) -> Tensor:
    """In the precision of sums. An empty bin is 0, as its maximum is."""
    values = widened(src)
    maxima = reduced(bins, values.detach(), "max")
    terms = (values - spread(bins, maxima.nan_to_num(0.0, 0.0, 0.0))).exp_()
    return never_zero(exponential_sums(bins, terms, eps)).log_().add_(maxima)


def statistic(bins: Bins, src: Tensor, reduce: str, rounding: str) -> Tensor:
    """``rounding`` is that of the mean of integers."""
    if reduce == "sum":
        return summed(bins, src)
    if reduce == "mul":
        return multiplied(bins, src)
    if reduce == "mean" and is_integral(src):
        means = src.new_empty([0])
        if is_done_directly(bins, src, means, reduce, rounding):
            return means
        return quotients(summed(bins, src.long()), bins, rounding).to(src.dtype)
    return reduced(bins, src, reduce)


def extremes(bins: Bins, src: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    """An empty bin's arg is the size of ``src``."""
    values, winners = selected(bins, src, reduce)
    if is_compiling():  # where the size may be symbolic
        return values, torch.where(winners < 0, src.size(bins.dim), winners)
    return values, torch.threshold(winners, -1, src.size(bins.dim))  # which has no branch
