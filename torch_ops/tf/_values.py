"""Takes what TensorFlow takes for a tensor: arrays, nested lists, scalars and strings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from torch_ops._scripting import holds_tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray


def as_tensor(op: str, name: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Sequence) and holds_tensor(value):
        return torch.stack([as_tensor(op, name, item) for item in value])  # keeps their gradients
    is_reversed = any(stride < 0 for stride in getattr(value, "strides", ()))
    try:
        return torch.as_tensor(value.copy() if is_reversed else value)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"{op}: {name} must be a tensor, or an array or list of numbers, "
            f"but got {type(value).__name__}"
        ) from error


def placed_beside(other: Any, tensor: Tensor) -> Tensor:
    """``tensor``, replicated if ``other`` is a DTensor, since the two kinds do not mix."""
    if not hasattr(other, "device_mesh") or hasattr(tensor, "device_mesh"):
        return tensor
    replicated: Tensor = type(other).from_local(tensor, other.device_mesh)
    return replicated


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
