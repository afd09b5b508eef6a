"""The places where pickles and fx graphs of earlier releases look for functions and classes."""

import sys
from typing import Any

import torch

import torch_ops
from torch_ops import _convert
from torch_ops.nn import _permute as nn_permute
from torch_ops.tf import _index, _permute, _pool


class _FormerlyConverted(torch.nn.Module):
    """Up to 0.2.0, convert() changed a module's class. As it is unpickled, it changes back."""

    stock: type[torch.nn.Module]

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__class__ = self.stock  # type: ignore[assignment]
        state.pop("__module__", None)
        self.__setstate__(state)
        _convert.convert_module(self)


def restore() -> None:
    for stock in _convert.FORWARDS:
        name = f"Converted{stock.__name__}"
        setattr(_convert, name, type(name, (_FormerlyConverted,), {"stock": stock}))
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
