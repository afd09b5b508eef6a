"""torch_scatter adds ``eps`` to sums of exponentials, lest it take the logarithm of 0."""

import torch
from torch import Tensor

from torch_ops.torch_scatter._bins import Bins, counted, reduced, spread
from torch_ops.torch_scatter._compaction import compacted


def with_eps(bins: Bins, src: Tensor, eps: float) -> tuple[Bins, Tensor]:
    """Appends terms that add ``eps`` times its largest to each sum. The default is left out."""
    if eps <= 1e-12:
        return bins, src
    _, slots = compacted(bins)
    shares = (eps / counted(slots, torch.float64)).log().to(src.dtype)
    extra = spread(slots, reduced(slots, src, "max") + shares)
    twice = torch.cat([bins.numbers, bins.numbers], bins.dim)
    return Bins(twice, bins.dim, bins.size, bins.is_vector), torch.cat([src, extra], bins.dim)
