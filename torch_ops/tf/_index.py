"""TensorFlow's gathers."""

from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import torch
import torch.fx
from torch import Tensor

from torch_ops._functional import index
from torch_ops.tf._values import (
    as_indices,
    as_strings,
    as_tensor,
    holds_strings,
    out_of_range_for,
    placed_beside,
    strings_at,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

# It reads ranks and shapes, which a proxy does not have, so torch.fx records it as one call.
torch.fx.wrap("_gather_from")


def _gather_from(name: str, params: Any, indices: Any, **options: Any) -> "Tensor | NDArray[Any]":
    """Calls the named gather on tensors, whatever ``params`` and ``indices`` are given as."""
    if holds_strings(params):
        # No tensor holds strings, so gather their numbers. An ignored index gives 0: no string.
        strings = as_strings(params)
        numbers = torch.arange(1, strings.size + 1).view(strings.shape)
        return strings_at(strings, _gather_from(name, numbers, indices, **options))

    params = as_tensor(f"tf.{name}", "params", params)
    indices = as_indices(f"tf.{name}", "indices", indices, params)
    gather = index.gather if name == "gather" else index.gather_nd
    return gather(placed_beside(indices, params), indices, **options)


@overload
def gather(
    params: Tensor,
    indices: "Tensor | ArrayLike",
    validate_indices: bool | None = None,
    axis: SupportsIndex | None = None,
    batch_dims: int | None = 0,
    name: str | None = None,
) -> Tensor: ...


@overload
def gather(
    params: "ArrayLike",
    indices: "Tensor | ArrayLike",
    validate_indices: bool | None = None,
    axis: SupportsIndex | None = None,
    batch_dims: int | None = 0,
    name: str | None = None,
) -> "Tensor | NDArray[Any]": ...


def gather(
    params: "Tensor | ArrayLike",
    indices: "Tensor | ArrayLike",
    validate_indices: bool | None = None,
    axis: SupportsIndex | None = None,
    batch_dims: int | None = 0,
    name: str | None = None,
) -> "Tensor | NDArray[Any]":
    """``tf.gather``. A bad index raises IndexError on every device.

    Args:
        params: A tensor, an array or a list. For strings, the result is a NumPy array.
        indices: A tensor, an array, a list or an int.
        validate_indices: Ignored, as in TensorFlow.
        axis: An int or a 0-d tensor. Defaults to ``batch_dims``.
    """
    return _gather_from("gather", params, indices, axis=axis, batch_dims=batch_dims)


@overload
def gather_nd(
    params: Tensor,
    indices: "Tensor | ArrayLike",
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor: ...


@overload
def gather_nd(
    params: "ArrayLike",
    indices: "Tensor | ArrayLike",
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> "Tensor | NDArray[Any]": ...


def gather_nd(
    params: "Tensor | ArrayLike",
    indices: "Tensor | ArrayLike",
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> "Tensor | NDArray[Any]":
    """``tf.gather_nd``, with ``params`` and ``indices`` as in :func:`gather`.

    A bad index raises IndexError, or gives zeros if ``bad_indices_policy`` is ``"IGNORE"``.
    """
    rule = out_of_range_for("tf.gather_nd", bad_indices_policy)
    return _gather_from("gather_nd", params, indices, batch_dims=batch_dims, out_of_range=rule)
