"""Turns sizes and padding, as people write them, into the lists that the operators take.

TorchScript compiles what it reaches here, and skips ``if not is_scripting()`` blocks.
"""

import numbers
import operator
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling, is_exporting

from torch_ops import _internals

SAME = ("same", "SAME")
NAMED_PADDINGS = (*SAME, "valid", "VALID")


def _is_unknown_to_onnx_export(dtype: torch.dtype) -> bool:
    """If that is running. Its own refusal is a bare KeyError."""
    if not torch.onnx.is_in_onnx_export():
        return False
    return dtype not in _internals.onnx_dtypes


# As torch.compiler.assume_constant_result does, which would import Dynamo.
_is_unknown_to_onnx_export.__dict__["_dynamo_marked_constant"] = True


def check_tensor(op: str, name: str, value: Any, advice: str = "") -> None:
    """The dispatcher's own refusal is a page of schema. A ``torch.fx`` proxy passes."""
    if not (isinstance(value, Tensor) or hasattr(value, "__torch_function__")):
        advice = advice or "convert it with torch.as_tensor"
        raise TypeError(f"{op}: {name} must be a tensor, but got {type(value).__name__}; {advice}")
    if is_exporting() and _is_unknown_to_onnx_export(value.dtype):
        raise TypeError(f"{op} cannot be exported to ONNX: the exporter has no {value.dtype}")


def check_padding_name(op: str, name: str) -> None:
    if name.lower() not in ["same", "same_upper", "same_lower", "valid"]:
        raise ValueError(
            f"{op}: a padding string must be 'same', 'same_lower' or 'valid', but got '{name}'"
        )


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0


def plain(op: str, name: str, value: Any) -> Any:
    """``value`` with Python ints for any other integers, and tuples for any other sequences.

    A symbolic size stays one.
    """
    if value is None or type(value) is int or isinstance(value, str | torch.SymInt):
        return value
    if is_sequence(value):
        items = [item if type(item) is int else plain(op, name, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    is_fraction = isinstance(value, Tensor) and value.is_floating_point()
    if isinstance(value, bool) or is_fraction or not hasattr(value, "__index__"):
        raise TypeError(f"{op}: {name} must consist of integers, but got {value!r}")
    # Under torch.export, item() gives a symbolic size.
    return value.item() + 0 if isinstance(value, Tensor) else operator.index(value)


def _eager_integers(op: str, name: str, value: Any) -> list[int]:
    value = plain(op, name, value)
    items = list(value) if isinstance(value, tuple | list) else [] if value is None else [value]
    for item in items:
        if not isinstance(item, int | torch.SymInt):
            raise TypeError(f"{op}: {name} must consist of integers, but got {value!r}")
    return items


def integers(op: str, name: str, value: Any) -> list[int]:
    """An int or a flat sequence of them, as a list. None is the empty list."""
    if not torch.jit.is_scripting():
        return [value] if type(value) is int else _eager_integers(op, name, value)
    return _scripted_integers(op, name, value)


def integer(op: str, name: str, value: Any) -> int:
    if not torch.jit.is_scripting():
        if type(value) is int:
            return value
    given = optional_integer(op, name, value)
    if given is None:
        raise TypeError(f"{op}: {name} must be one integer, but got None")
    return given


def optional_integer(op: str, name: str, value: Any) -> int | None:
    """The dispatcher would silently truncate a NumPy float or a tensor."""
    if not torch.jit.is_scripting():
        if value is None or type(value) is int:
            return value
    values = integers(op, name, value)
    if len(values) > 1:
        raise TypeError(f"{op}: {name} must be one integer, but got {values}")
    return values[0] if len(values) == 1 else None


def real(op: str, name: str, value: Any) -> float:
    if not torch.jit.is_scripting():
        if getattr(value, "requires_grad", False):
            raise TypeError(f"{op}: {name} cannot be learned, but is a tensor that requires grad")
        number = value.item() if getattr(value, "shape", None) == () else value
        if isinstance(number, numbers.Real) and not isinstance(number, bool):
            return float(number)
        raise TypeError(f"{op}: {name} must be a number, but got " + repr(value))
    elif isinstance(value, float):
        return value
    elif isinstance(value, int):
        return float(value)
    raise TypeError(f"{op}: {name} must be a number, but got {value}")


def _scripted_integers(op: str, name: str, value: Any) -> list[int]:
    if isinstance(value, int):
        return [value]
    if torch.jit.isinstance(value, list[int]):
        return list(value)
    if torch.jit.isinstance(value, tuple[int]):
        return list(value)
    if torch.jit.isinstance(value, tuple[int, int]):
        return list(value)
    if torch.jit.isinstance(value, tuple[int, int, int]):
        return list(value)
    if torch.jit.isinstance(value, tuple[int, int, int, int]):
        return list(value)
    if torch.jit.isinstance(value, tuple[int, int, int, int, int]):
        return list(value)
    if torch.jit.isinstance(value, tuple[int, int, int, int, int, int]):
        return list(value)
    if isinstance(value, Tensor):
        sizes: list[int] = value.flatten().tolist()
        return sizes
    if torch.jit.isinstance(value, list[Tensor]):  # also the type of a literal []
        return [int(item) for item in value]
    if torch.jit.isinstance(value, None) or torch.jit.isinstance(value, tuple[()]):
        return []
    raise TypeError(f"{op}: {name} must be an int or one int per axis, but got {value}")


def _as_pairs(op: str, value: Any) -> list[list[int]]:
    """The items of a sequence of sequences, or nothing if ``value`` is not one."""
    pairs: list[list[int]] = []
    if not torch.jit.is_scripting():
        if is_sequence(value) and any(is_sequence(item) for item in value):
            pairs = [integers(op, "padding", item) for item in value]
    elif torch.jit.isinstance(value, list[list[int]]):
        pairs = value
    elif torch.jit.isinstance(value, list[tuple[int, int]]):
        pairs = [list(pair) for pair in value]
    elif torch.jit.isinstance(value, tuple[tuple[int, int]]):
        pairs = [list(pair) for pair in list(value)]
    elif torch.jit.isinstance(value, tuple[tuple[int, int], tuple[int, int]]):
        pairs = [list(pair) for pair in list(value)]
    elif torch.jit.isinstance(value, tuple[tuple[int, int], tuple[int, int], tuple[int, int]]):
        pairs = [list(pair) for pair in list(value)]
    elif isinstance(value, Tensor):
        if value.dim() == 2:
            pairs = torch.jit.annotate(list[list[int]], value.tolist())
    return pairs


def _per_axis(op: str, rank: int, name: str, value: Any) -> list[int]:
    sizes = integers(op, name, value)
    if len(sizes) == 1:
        return sizes * rank
    if len(sizes) == rank or (len(sizes) == 0 and name != "kernel_size"):
        return sizes
    hint = ""
    if name == "padding" and len(sizes) == 2 * rank:
        pairs = ", ".join([f"({sizes[2 * i]}, {sizes[2 * i + 1]})" for i in range(rank)])
        hint = f"; for uneven padding give one (before, after) pair per axis, as [{pairs}]"
    wanted = "1 value" if rank == 1 else f"1 value or {rank}, one per axis"
    raise ValueError(f"{op}: {name} must have {wanted}, but got {sizes}{hint}")


def _padding(op: str, rank: int, value: Any) -> list[int]:
    if isinstance(value, int):
        return _per_axis(op, rank, "padding", value)
    pairs = _as_pairs(op, value)
    if len(pairs) == 0:
        return _per_axis(op, rank, "padding", value)
    flat: list[int] = []
    for pair in pairs * rank if len(pairs) == 1 else pairs:
        if len(pair) != 2 or (len(pairs) != 1 and len(pairs) != rank):
            raise ValueError(
                f"{op}: padding must have one (before, after) pair for each of {rank} axes, "
                f"but got {pairs}"
            )
        flat.extend(pair)
    return flat


def kernel_for_each_axis(op: str, input: Tensor, kernel_size: Any) -> list[int]:
    """For a function that counts the spatial axes by its kernel size. One int does not tell."""
    sizes = integers(op, "kernel_size", kernel_size)
    is_bare = isinstance(kernel_size, int) or (
        isinstance(kernel_size, Tensor) and kernel_size.dim() == 0
    )
    if not torch.jit.is_scripting():
        is_bare = not is_sequence(kernel_size)
    if is_bare and len(sizes) == 1 and input.dim() > 2:
        raise ValueError(
            f"{op}: kernel_size must have a size for each spatial axis of an input of shape "
            f"{list(input.shape)}, such as {sizes * 2} for two, but got {sizes[0]}"
        )
    return sizes


def if_usual(value: Any, rank: int) -> Any:
    """``value`` for each axis, if it is a Python int or already one for each of the 1 to 3 axes."""
    kind = type(value)
    if kind is int:
        return [value] * rank
    if (kind is tuple or kind is list) and len(value) == rank:
        if type(value[0]) is type(value[rank // 2]) is type(value[-1]) is int:
            return value
    return None


def usual_window(
    input: Any, rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil: Any
) -> tuple[Any, ...] | None:
    """The operator's first arguments, for an eager call whose sizes are written as in most.

    Checking the general forms, or passing another list, takes longer than pooling a small tensor.
    """
    if type(input) is not Tensor:
        return None
    kernel = if_usual(kernel_size, rank)
    steps = kernel if stride is None else if_usual(stride, rank)
    if kernel is None or steps is None or is_dynamo_compiling():
        return None
    is_plain = type(dilation) is int and dilation == 1 and ceil is False
    kind = type(padding)
    is_named = kind is str and padding in NAMED_PADDINGS
    if is_plain and (is_named or (kind is int and padding == 0)):
        return (kernel,) if steps == kernel else (kernel, steps)
    pads = [] if is_named and ceil is False else if_usual(padding, rank)
    if is_plain:
        return None if pads is None else (kernel, steps, pads)
    spacing = if_usual(dilation, rank)
    return None if pads is None or spacing is None else (kernel, steps, pads, spacing, ceil)


def window(
    op: str, rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any
) -> tuple[list[int], list[int], list[int], list[int], str]:
    """The operators' ``kernel_size``, ``stride``, ``padding``, ``dilation`` and ``auto_pad``."""
    amounts: list[int] = []
    if isinstance(padding, str):
        auto_pad = padding
        check_padding_name(op, padding)
    else:
        auto_pad = "explicit"
        amounts = _padding(op, rank, padding)
    return (
        _per_axis(op, rank, "kernel_size", kernel_size),
        _per_axis(op, rank, "stride", stride),
        amounts,
        _per_axis(op, rank, "dilation", dilation),
        auto_pad,
    )
