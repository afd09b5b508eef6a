"""Reductions into an ``out`` whose contents take part, at a cost that its size does not set."""

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_ops._library import ops
from torch_ops.torch_scatter._bins import (
    Bins,
    indexing,
    multiplied,
    reduced,
    resized,
    selected,
    spread,
    summed,
    widened,
)
from torch_ops.torch_scatter._checks import check_out
from torch_ops.torch_scatter._compaction import compacted, counting, write_back
from torch_ops.torch_scatter._reductions import quotients


def _is_worth_compacting(bins: Bins, src: Tensor) -> bool:
    """Sorting an index costs about as much as updating 24 elements."""
    if is_compiling():  # a graph serves every size
        return True
    width = src.numel() // max(bins.numbers.numel(), 1)
    return (bins.size - src.size(bins.dim)) * width > 24 * src.size(bins.dim)


def _contest(bins: Bins, src: Tensor, table: Tensor, reduce: str) -> Tensor:
    """The table's own values win ties. Returns the args."""
    values, winners = selected(bins, src, reduce)
    holds = values <= table if reduce == "max" else values >= table
    keeps = holds | (table != table) | (winners < 0)
    table.copy_(torch.where(keeps, table, values))
    return torch.where(keeps, src.size(bins.dim), winners)


def _combine(bins: Bins, src: Tensor, table: Tensor, reduce: str, rounding: str) -> None:
    if reduce == "sum":
        table.add_(summed(bins, widened(src)))
    elif reduce == "mul":
        table.mul_(multiplied(bins, widened(src)))
    elif reduce == "mean":
        terms = widened(src) if src.is_floating_point() or src.is_complex() else src.long()
        table.copy_(quotients(summed(bins, terms) + table, bins, rounding))
    elif reduce == "logsumexp":
        numbers, dim, size, is_vector = bins
        both = Bins(torch.cat([counting(numbers, dim, size), numbers], dim), dim, size, is_vector)
        table.copy_(reduced(both, torch.cat([table, src], dim), reduce))
    else:
        _contest(bins, src, table, reduce)


def _is_done_directly(bins: Bins, src: Tensor, out: Tensor, reduce: str) -> bool:
    if is_compiling() or reduce in ("mean", "logsumexp"):
        return False
    indices, batch_dims, inner_dims = indexing(bins, src)
    return bool(
        ops._updated_directly(
            out, src, indices, bins.dim, batch_dims, False, False, False, inner_dims, reduce
        )
    )


def update(op: str, bins: Bins, src: Tensor, out: Tensor, reduce: str, rounding: str) -> Tensor:
    check_out(op, out, resized(list(src.shape), bins.dim, bins.size), src.dtype)
    if _is_done_directly(bins, src, out, reduce):
        return out
    if _is_worth_compacting(bins, src):
        held, slots = compacted(bins)
        table = spread(held, out)
        _combine(slots, src, table, reduce, rounding)
        write_back(held, table, out)
    else:
        _combine(bins, src, out, reduce, rounding)
    return out


def update_extremes(op: str, bins: Bins, src: Tensor, out: Tensor, reduce: str) -> Tensor:
    """Returns the args."""
    check_out(op, out, resized(list(src.shape), bins.dim, bins.size), src.dtype)
    if not _is_worth_compacting(bins, src):
        return _contest(bins, src, out, reduce)
    held, slots = compacted(bins)
    table = spread(held, out)
    found = _contest(slots, src, table, reduce)
    write_back(held, table, out)
    args = found.new_full(out.shape, src.size(bins.dim))
    write_back(held, found, args)
    return args


def overwrite(op: str, result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    check_out(op, out, list(result.shape), result.dtype)
    return out.copy_(result)
