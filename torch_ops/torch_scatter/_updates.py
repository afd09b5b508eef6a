"""Reductions into an ``out`` whose contents take part, at a cost that its size does not set."""

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_exporting

from torch_ops.torch_scatter._bins import (
    Bins,
    is_done_directly,
    multiplied,
    reduced,
    resized,
    selected,
    spread,
    summed,
    widened,
)
from torch_ops.torch_scatter._checks import check_out, surely
from torch_ops.torch_scatter._compaction import compacted, write_back
from torch_ops.torch_scatter._reductions import (
    divisors,
    exponential_sums,
    is_integral,
    never_zero,
    quotients,
)


def _is_worth_compacting(bins: Bins, src: Tensor, out: Tensor, reduce: str) -> bool:
    """Sorting an index takes about as long as moving 16 elements. Arithmetic is cheaper still."""
    factor = 8 if reduce in ("sum", "mul", "mean") and not is_integral(src) else 1
    is_small = out.numel() <= factor * (src.numel() + 16 * bins.numbers.numel())
    if not torch.jit.is_scripting():
        if is_exporting():  # one graph has to serve every size
            return not torch.fx.experimental.symbolic_shapes.statically_known_true(is_small)
    return not surely(is_small)


def _is_crowded(bins: Bins, src: Tensor) -> bool:
    """Then it is quicker to find the extremes first, and to merge them with ``out`` afterwards."""
    return not is_compiling() and src.size(bins.dim) > 16 * bins.size


def _contest(bins: Bins, src: Tensor, table: Tensor, reduce: str) -> Tensor:
    """The table's own values win ties. Returns the args."""
    values, winners = selected(bins, src, reduce)
    holds = values <= table if reduce == "max" else values >= table
    keeps = holds | (table != table) | (winners < 0)
    table.copy_(torch.where(keeps, table, values))
    return torch.where(keeps, src.size(bins.dim), winners)


def _average(bins: Bins, src: Tensor, table: Tensor, rounding: str) -> None:
    """A table of integers or of 16-bit floats could not hold the sums."""
    if is_integral(src):
        table.copy_(quotients(summed(bins, src.long()) + table, bins, rounding))
    else:
        means = reduced(bins, src, "mean")
        table.div_(divisors(bins, torch.float32 if src.element_size() == 2 else src.dtype)).add_(
            means
        )


def _add_exponentials(bins: Bins, src: Tensor, table: Tensor, eps: float) -> None:
    values, held = widened(src), widened(table)
    maxima = held.detach().clone()
    if not is_done_directly(bins, values.detach(), maxima, "max", ""):
        _contest(bins, values.detach(), maxima, "max")
    shifts = maxima.nan_to_num(0.0, 0.0, 0.0)
    sums = exponential_sums(bins, (values - spread(bins, shifts)).exp_(), eps)
    sums.add_(shifts.neg_().add_(held).exp_())
    table.copy_(never_zero(sums).log_().add_(maxima))


def _combine(
    bins: Bins, src: Tensor, table: Tensor, reduce: str, rounding: str, eps: float
) -> None:
    if reduce == "sum":
        table.add_(summed(bins, widened(src)))
    elif reduce == "mul":
        table.mul_(multiplied(bins, widened(src)))
    elif reduce == "mean":
        _average(bins, src, table, rounding)
    elif reduce == "logsumexp":
        _add_exponentials(bins, src, table, eps)
    else:
        _contest(bins, src, table, reduce)


def update(
    op: str,
    bins: Bins,
    src: Tensor,
    out: Tensor,
    reduce: str,
    rounding: str = "floor",
    eps: float = 0.0,
) -> Tensor:
    check_out(op, out, resized(list(src.shape), bins.dim, bins.size), src.dtype)
    has_kernel = reduce != "logsumexp" and not (reduce in ("max", "min") and _is_crowded(bins, src))
    if has_kernel and is_done_directly(bins, src, out, reduce, rounding):
        return out
    if _is_worth_compacting(bins, src, out, reduce):
        held, slots = compacted(bins)
        table = spread(held, out)
        _combine(slots, src, table, reduce, rounding, eps)
        write_back(held, table, out)
    elif reduce in ("max", "min"):
        update_extremes(op, bins, src, out, reduce)
    else:
        _combine(bins, src, out, reduce, rounding, eps)
    return out


def update_extremes(op: str, bins: Bins, src: Tensor, out: Tensor, reduce: str) -> Tensor:
    """Returns the args."""
    check_out(op, out, resized(list(src.shape), bins.dim, bins.size), src.dtype)
    args = torch.empty([0], dtype=torch.int64, device=out.device)
    if not _is_crowded(bins, src) and is_done_directly(bins, src, out, reduce, "", args):
        return args
    return _contest(bins, src, out, reduce)


def overwrite(op: str, result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    check_out(op, out, list(result.shape), result.dtype)
    return out.copy_(result)
