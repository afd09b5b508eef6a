"""Run-time checks of indices and offsets."""

import torch
from torch import Tensor

from torch_ops._decompositions.tensors import Size, cast, counting, laid_out


def _require(conditions: Tensor, message: str) -> None:
    torch.ops.aten._assert_async.msg(conditions.all(), message)


def check_indices(
    indices: Tensor, sizes: list[Size], wrap_negative: bool, caller: str, name: str = "indices"
) -> None:
    wide = cast(indices, torch.int64)
    for number, size in enumerate(sizes):
        values = wide if len(sizes) == 1 else wide.select(-1, number)
        lowest = -size if wrap_negative else 0
        _require(
            (values >= lowest) & (values < size), f"{caller}: an index is out of range in {name}"
        )


def _checked_indices(
    indices: Tensor,
    axis_sizes: list[Size],
    wrap_negative: bool,
    caller: str,
    keeps_repeats: bool,
    name: str,
) -> Tensor:
    check_indices(indices, axis_sizes, wrap_negative, caller, name)
    return laid_out(indices)


def _checked_offsets(offsets: Tensor, count: Size, caller: str) -> Tensor:
    wide = cast(offsets, torch.int64)
    rule = f"{caller}: offsets must"
    _require(wide.select(-1, 0) == 0, f"{rule} start at 0")
    _require(wide == wide.cummax(-1).values, f"{rule} not decrease")
    _require(wide.select(-1, -1) == count, f"{rule} end at the number of indices")
    return laid_out(wide)


def _checked_segments(indptr: Tensor, rows: Size, caller: str, asserts: bool) -> Tensor:
    wide = laid_out(cast(indptr, torch.int64))
    rule = f"{caller}: indptr must"
    _require((wide >= 0) & (wide <= rows), f"{rule} lie between 0 and the number of rows")
    _require(wide == wide.cummax(-1).values, f"{rule} not decrease")
    places = laid_out(counting(rows, wide).expand(*wide.shape[:-1], rows))
    return torch.searchsorted(wide, places, right=True) - 1


_asserted_indices, _asserted_offsets = _checked_indices, _checked_offsets
