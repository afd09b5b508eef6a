"""The general way to take Lp norms. A window's norm is the norm of its rows' norms."""

import math
from typing import Any

import torch
from torch import Tensor

from torch_ops._decompositions.tensors import cast, laid_out
from torch_ops._decompositions.window import fixed_axes


def _power(x: Tensor, p: float) -> Tensor:
    """At 0, where a fractional power has infinite derivatives, they are all 0."""
    return x.masked_fill(x == 0, 1).pow(p).masked_fill(x == 0, 0)


def _scaled_lp_pool(input: Tensor, p: float, **window: Any) -> Tensor:
    norms = cast(input, torch.float64).abs()
    for axis in fixed_axes(input.shape, **window):
        cells, is_repeat = axis.unfold(norms, *axis.real_cells(input))
        peaks = cells.amax(axis.dim, keepdim=True).detach()
        scales = torch.where((peaks > 0) & (peaks < math.inf), peaks, 1)
        sums = _power((cells / scales).masked_fill(is_repeat, 0), p).sum(axis.dim)
        norms = _power(sums, 1 / p) * scales.squeeze(axis.dim)
    return laid_out(cast(norms, input.dtype))
