"""Models that call every function, for the tracers."""

import torch
from torch import Tensor

from torch_ops import torch_scatter as ts
from torch_ops.torch_scatter import scatter


class Sized(torch.nn.Module):
    """The sizes come from shapes."""

    def forward(
        self, x: Tensor, index: Tensor, each: Tensor, indptr: Tensor, table: Tensor
    ) -> list[Tensor]:
        size = table.size(0)
        lows, low_args = ts.scatter_min(x, index, 0, None, size)
        highs, high_args = ts.scatter_max(x, each, dim=0, dim_size=size)
        return [
            lows,
            low_args,
            highs,
            high_args,
            scatter(x.t(), index, dim_size=size, reduce="max"),
            ts.scatter_sum(x, index, 0, dim_size=size),
            ts.scatter_add(x, each, 0, dim_size=size),
            ts.scatter_mul(x, index, 0, dim_size=size),
            ts.scatter_mul(x, each, 0, dim_size=size),
            ts.scatter_mean(x, each, 0, dim_size=size),
            ts.scatter_mean(each - 2, index, 0, dim_size=size),
            ts.scatter_std(x, index, 0, dim_size=size),
            ts.scatter_logsumexp(x, index, 0, dim_size=size),
            ts.scatter_softmax(x, index, 0, size),
            ts.scatter_log_softmax(x, each, 0, dim_size=size),
            ts.segment_coo(x, index, None, size, "min"),
            ts.segment_sum_coo(x, index, dim_size=size),
            ts.segment_add_coo(x.t(), index[None], dim_size=size),
            ts.segment_mean_coo(each - 2, index, dim_size=size),
            ts.segment_min_coo(x, index, dim_size=size)[1],
            ts.segment_max_coo(x, index, dim_size=size)[0],
            ts.gather_coo(table, index),
            ts.segment_csr(x, indptr, reduce="max"),
            ts.segment_sum_csr(x, indptr),
            ts.segment_add_csr(x.t(), indptr[None]),
            ts.segment_mean_csr(x, indptr),
            ts.segment_min_csr(x, indptr)[0],
            ts.segment_max_csr(x, indptr)[1],
        ]


class Inferred(torch.nn.Module):
    """The sizes come from data."""

    def forward(
        self, x: Tensor, index: Tensor, each: Tensor, indptr: Tensor, table: Tensor
    ) -> list[Tensor]:
        highs, args = ts.scatter_max(x, index, 0)
        return [
            highs,
            args,
            ts.scatter_sum(x, each, 0),
            ts.scatter_mul(x, index, 0),
            ts.scatter_std(x, index, 0),
            ts.scatter_logsumexp(x, index, 0),
            ts.scatter_softmax(x, index, 0),
            ts.segment_mean_coo(x, index),
            ts.gather_csr(table, indptr),
        ]


class Updating(torch.nn.Module):
    def forward(
        self, x: Tensor, index: Tensor, each: Tensor, indptr: Tensor, table: Tensor
    ) -> list[Tensor]:
        highs, args = ts.scatter_max(x, index, 0, table.clone())
        return [
            highs,
            args,
            ts.scatter_sum(x, index, 0, table.clone()),
            ts.scatter_mul(x, each, 0, table.clone()),
            ts.scatter_mean(x.t(), index, 1, table.t().clone()),
            ts.scatter_logsumexp(x, index, 0, table.clone()),
            ts.scatter_std(x, index, 0, table * table),
            ts.segment_coo(x, index, table.clone(), reduce="min"),
            ts.segment_csr(x, indptr, table.clone()),
            ts.gather_coo(table, index, x.clone()),
            ts.gather_csr(table, indptr, x.clone()),
        ]


MODELS = [Sized(), Inferred(), Updating()]


def inputs(rows=7, bins=5, device="cpu"):
    """The indices miss the last bin, and the pointers a row at each end."""
    x, table = (torch.randn(size, 3, dtype=torch.float64) for size in (rows, bins))
    index, each = torch.randint(bins - 1, (rows,)), torch.randint(bins - 1, (rows, 3))
    indptr = (
        torch.randint(1, rows, (bins + 1,)).sort().values if rows else torch.zeros(bins + 1).long()
    )
    return tuple(tensor.to(device) for tensor in (x, index, each, indptr, table))
