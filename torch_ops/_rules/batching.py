"""``torch.func.vmap`` rules. Each makes one call of its operator for all the mapped examples.

Only primitive operators need one: the composite ones decompose into these.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from torch_ops._library import ops

Operator = Callable[..., Any]
MappedDims = Sequence[int | None]


class _Mapping(Protocol):
    batch_size: int


def _examples_first(mapping: _Mapping, tensor: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return tensor.expand(mapping.batch_size, *tensor.shape)
    return tensor.movedim(dim, 0)


def _fold_into_leading_axis(
    op: Operator, mapping: _Mapping, dims: MappedDims, *arguments: Any, **options: Any
) -> tuple[Any, Any]:
    """For operators that treat each slice of the leading axis (batch, or else channels) alone.

    Folding keeps the rank, so a wrong one is still refused.
    """
    tensors = [
        _examples_first(mapping, argument, dim)
        for argument, dim in zip(arguments, dims, strict=True)
        if isinstance(argument, Tensor)
    ]
    leading = tensors[0].shape[:2]
    folded = [tensor.flatten(0, len(leading) - 1) for tensor in tensors]
    result = op(*folded, *arguments[len(tensors) :], **options)
    if isinstance(result, Tensor):
        return result.unflatten(0, leading), 0
    return tuple(part.unflatten(0, leading) for part in result), (0,) * len(result)


def _map_gathered_data(
    op: Operator,
    mapping: _Mapping,
    dims: MappedDims,
    data: Tensor,
    indices: Tensor,
    axis: int,
    batch_dims: int,
    *rest: Any,
) -> tuple[Tensor, int]:
    """The mapped axis is one more outer axis if the indices are shared, or else a batch axis."""
    data = _examples_first(mapping, data, dims[0])
    if dims[1] is None:
        return op(data.movedim(0, batch_dims), indices, axis + 1, batch_dims, *rest), batch_dims
    return op(data, indices.movedim(dims[1], 0), axis + 1, batch_dims + 1, *rest), 0


def _gather(
    op: Operator, mapping: _Mapping, dims: MappedDims, params: Tensor, *rest: Any
) -> tuple[Tensor, int]:
    if dims[0] is not None:
        # Mapped params move the gathered axis off 0, where no gradient can be sparse.
        return _map_gathered_data(ops._gather, mapping, dims, params, *rest)
    # Shared params just see more indices, so their gradient is not built once for each example.
    indices, axis, batch_dims, *rules = rest
    return op(params, indices.movedim(dims[1], batch_dims), axis, batch_dims, *rules), axis


def _checked_indices(
    op: Operator, mapping: _Mapping, dims: MappedDims, indices: Tensor, *rest: Any
) -> tuple[Tensor, int]:
    """An error's position starts with the number of the example."""
    return op(_examples_first(mapping, indices, dims[0]), *rest), 0


_RULES: dict[str, Callable[..., tuple[Any, Any]]] = {
    "max_pool": _fold_into_leading_axis,
    "_max_pool_with_offsets": _fold_into_leading_axis,
    "_window_select": _fold_into_leading_axis,
    "_window_select_adjoint": _fold_into_leading_axis,
    "_window_indices": _fold_into_leading_axis,
    "avg_pool": _fold_into_leading_axis,
    "_avg_pool_adjoint": _fold_into_leading_axis,
    "quantized_avg_pool": _fold_into_leading_axis,
    "depth_to_space": _fold_into_leading_axis,
    "_depth_to_space_adjoint": _fold_into_leading_axis,
    "space_to_depth": _fold_into_leading_axis,
    "_space_to_depth_adjoint": _fold_into_leading_axis,
    "_gather": _gather,
    "_sparse_gather": _gather,
    "_gather_adjoint": _map_gathered_data,
    "_checked_indices": _checked_indices,
}


def register() -> None:
    """Installs the rules. Importing the package calls this once."""
    for name, rule in _RULES.items():
        torch.library.register_vmap(f"torch_ops::{name}", partial(rule, getattr(ops, name)))
