"""DeepLift finds its rule for max pooling by a module's exact type, and skips any other."""

from functools import partial
from typing import Any

import torch
from captum.attr._core import deep_lift

import torch_ops


def _max_pool_rule(rank: int, module: torch.nn.Module, *tensors: Any, **options: Any) -> Any:
    pool, unpool = (getattr(torch_ops, f"max_{name}{rank}d") for name in ("pool", "unpool"))
    return deep_lift.maxpool(module, pool, unpool, *tensors, **options)


for _rank in (1, 2, 3):
    _module = getattr(torch_ops.nn, f"MaxPool{_rank}d")
    deep_lift.SUPPORTED_NON_LINEAR[_module] = partial(_max_pool_rule, _rank)
