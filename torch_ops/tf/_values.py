"""Takes what TensorFlow takes for a tensor: arrays, nested lists, scalars and strings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from torch_ops._scripting import holds_tensor
from torch_ops._types import OutOfRange

if TYPE_CHECKING:
    from numpy.typing import NDArray


def as_tensor(op: str, name: str, value: Any, dtype: torch.dtype | None = None) -> Tensor:
    """``dtype`` is for numbers, which have none of their own."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Sequence) and holds_tensor(value):  # a stack keeps their gradients
        return torch.stack([as_tensor(op, name, item, dtype) for item in value])
    is_reversed = any(stride < 0 for stride in getattr(value, "strides", ()))
    try:
        return torch.as_tensor(value.copy() if is_reversed else value, dtype=dtype)
    except (TypeError, ValueError, RuntimeError) as error:
        raise (ValueError if isinstance(error, ValueError) else TypeError)(
            f"{op}: {name} must be a tensor, or an array or list of numbers, "
            f"but got a {type(value).__name__} that makes no tensor: {error}"
        ) from error


def placed_beside(other: Any, tensor: Tensor) -> Tensor:
    """``tensor``, replicated if ``other`` is a DTensor, since the two kinds do not mix."""
    if not hasattr(other, "device_mesh") or hasattr(tensor, "device_mesh"):
        return tensor
    replicated: Tensor = type(other).from_local(tensor, other.device_mesh)
    return replicated


def as_indices(op: str, name: str, value: Any, data: Tensor) -> Tensor:
    """Where ``data`` is."""
    indices = as_tensor(op, name, value).to(data.device)
    is_untyped = isinstance(value, Sequence) and indices.numel() == 0
    return placed_beside(data, indices.long() if is_untyped else indices)


def out_of_range_for(op: str, bad_indices_policy: str) -> OutOfRange:
    policy = bad_indices_policy.upper()
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise ValueError(
            f"{op}: bad_indices_policy must be '', 'DEFAULT', 'ERROR' or 'IGNORE', "
            f"but got {bad_indices_policy!r}"
        )
    return "zero" if policy == "IGNORE" else "error"


def holds_strings(value: Any) -> bool:
    if isinstance(value, Tensor):
        return False
    if isinstance(value, tuple | list):
        return len(value) > 0 and holds_strings(value[0])
    kind = getattr(getattr(value, "dtype", None), "kind", "?")
    return isinstance(value, str | bytes) or kind in "SUTO"


def as_strings(value: Any) -> "NDArray[Any]":
    """An array of objects if NumPy's string dtypes would lose something, as trailing NULs."""
    import numpy as np

    strings = np.asarray(value)
    if isinstance(value, np.ndarray):
        return strings
    objects = np.asarray(value, object)
    return strings if strings.tolist() == objects.tolist() else objects


def strings_at(strings: "NDArray[Any]", numbers: Any) -> "NDArray[Any]":
    """Counts from 1, and 0 is the empty string."""
    import numpy as np

    empty = b"" if strings.size > 0 and isinstance(strings.flat[0], bytes) else ""
    numbered = np.concatenate([np.full(1, empty, strings.dtype), strings.ravel()])
    picked: NDArray[Any] = numbered[numbers.numpy().ravel()].reshape(numbers.shape)
    return picked
