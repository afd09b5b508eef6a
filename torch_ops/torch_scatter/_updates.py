"""Reductions into an ``out`` whose contents take part, at a cost that its size does not set."""

import math

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_exporting

from torch_ops._library import ops
from torch_ops.torch_scatter._bins import (
    Bins,
    counted,
    indexing,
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
from torch_ops.torch_scatter._reductions import divisors, is_integral, log_sum_exp, quotients


def _is_worth_compacting(bins: Bins, src: Tensor, out: Tensor, reduce: str) -> bool:
    """Sorting an index takes about as long as moving 16 elements. Arithmetic is cheaper still."""
    factor = 8 if reduce in ("sum", "mul", "mean") else 1
    is_small = out.numel() <= factor * (src.numel() + 16 * bins.numbers.numel())
    if not torch.jit.is_scripting():
        if is_exporting():  # one graph has to serve every size
            return not torch.fx.experimental.symbolic_shapes.statically_known_true(is_small)
    return not surely(is_small)


def _is_done_directly(
    bins: Bins, src: Tensor, out: Tensor, reduce: str, args: Tensor | None = None
) -> bool:
    """In a crowded table, it is quicker to find the extremes first, and then to merge them."""
    if is_compiling() or (reduce in ("max", "min") and src.size(bins.dim) > 16 * bins.size):
        return False
    indices, batch_dims, inner_dims = indexing(bins, src)
    return bool(
        ops._updated_directly(
            out, src, indices, bins.dim, batch_dims, False, False, False, inner_dims, reduce, args
        )
    )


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
    elif src.element_size() == 2:
        means = reduced(bins, src, "mean")
        table.div_(divisors(bins, torch.float32)).add_(means)
    else:
        if not _is_done_directly(bins, src, table, "sum"):
            table.add_(summed(bins, src))
        table.div_(divisors(bins, src.dtype))


def _add_exponentials(bins: Bins, src: Tensor, table: Tensor, eps: float) -> None:
    """Stock's ``logaddexp`` has NaN among its derivatives at -inf, where such a table starts."""
    arrived = log_sum_exp(bins, src, eps).masked_fill(counted(bins, torch.int64) == 0, -math.inf)
    pairs = torch.stack([widened(table), arrived])
    together = Bins(torch.zeros([2], dtype=torch.int64, device=src.device), 0, 1, True)
    table.copy_(log_sum_exp(together, pairs)[0])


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
    if reduce not in ("mean", "logsumexp") and _is_done_directly(bins, src, out, reduce):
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
    args = torch.full(out.shape, src.size(bins.dim), dtype=torch.int64, device=out.device)
    if _is_done_directly(bins, src, out, reduce, args):
        return args
    return _contest(bins, src, out, reduce)


def overwrite(op: str, result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    check_out(op, out, list(result.shape), result.dtype)
    return out.copy_(result)
