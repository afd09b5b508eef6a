"""The places where pickles and fx graphs saved by 0.1.0 look for functions."""

import sys

import torch_ops
from torch_ops.nn import _permute as nn_permute
from torch_ops.tf import _index, _permute, _pool


def restore() -> None:
    for module in ("_avg_pool", "_max_pool", "_movement"):
        sys.modules[f"torch_ops.{module}"] = torch_ops  # which exports all that they defined
    vars(torch_ops.nn).update(_shuffle_pixels=nn_permute._shuffle_pixels)
    vars(torch_ops.tf).update(
        _avg_pool=_pool._avg_pool,
        _gather_from=_index._gather_from,
        _max_pool=_pool._max_pool,
        _max_pool_with_argmax=_pool._max_pool_with_argmax,
        _rearrange=_permute._rearrange,
    )
