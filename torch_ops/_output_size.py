"""Works out the ``output_size`` of adaptive pooling and of unpooling, under TorchScript too."""

from typing import Any

import torch
from torch import Tensor

from torch_ops._arguments import if_usual, integers, is_sequence, window


def spatial_sizes(op: str, rank: int, input: Tensor) -> list[int]:
    if input.dim() not in [rank + 1, rank + 2]:
        raise ValueError(
            f"{op}: input must have rank {rank + 2}, or {rank + 1} without a batch axis, "
            f"but has shape {list(input.shape)}"
        )
    return list(input.shape[-rank:])


def with_kept_axes(op: str, rank: int, input: Tensor, output_size: Any) -> Any:
    """``output_size``, with the input's size for each None."""
    given = list(output_size) if is_sequence(output_size) else [output_size]
    if all(size is not None for size in given):
        return output_size
    kept = spatial_sizes(op, rank, input)
    given = given * rank if len(given) == 1 else given
    _check_length(op, rank, len(given))
    return [kept[axis] if size is None else size for axis, size in enumerate(given)]


def _check_length(op: str, rank: int, length: int) -> None:
    if length != rank:
        wanted = "1 value" if rank == 1 else f"1 value or {rank}, one per axis"
        raise ValueError(f"{op}: output_size must have {wanted}, but has {length}")


def _scripted_optional_integers(op: str, value: Any) -> list[int | None]:
    if torch.jit.isinstance(value, list[int | None]):
        return list(value)
    if torch.jit.isinstance(value, tuple[int | None]):
        return [value[0]]
    if torch.jit.isinstance(value, tuple[int | None, int | None]):
        return [value[0], value[1]]
    if torch.jit.isinstance(value, tuple[int | None, int | None, int | None]):
        return [value[0], value[1], value[2]]
    sizes: list[int | None] = []
    if torch.jit.isinstance(value, None):
        sizes.append(None)
    for size in integers(op, "output_size", value):
        sizes.append(size)
    return sizes


def adaptive_size(op: str, rank: int, input: Tensor, output_size: Any) -> list[int]:
    given: list[int | None] = []
    if not torch.jit.is_scripting():
        usual = if_usual(output_size, rank)
        if usual is not None:
            return list(usual)
        given += integers(op, "output_size", with_kept_axes(op, rank, input, output_size))
    else:
        given = _scripted_optional_integers(op, output_size)
    given = given * rank if len(given) == 1 else given
    _check_length(op, rank, len(given))
    sizes: list[int] = []
    for axis, size in enumerate(given):
        sizes.append(spatial_sizes(op, rank, input)[axis] if size is None else size)
    return sizes


def _is_known_while_compiling(condition: bool) -> bool:
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # slow to import

    return statically_known_true(condition)


def _is_surely(condition: bool) -> bool:
    """Asking of symbolic sizes would tie a captured graph to the answer."""
    if not torch.jit.is_scripting():
        if type(condition) is not bool or torch.compiler.is_dynamo_compiling():
            return _is_known_while_compiling(condition)
    return condition


def unpooled_size(
    op: str, rank: int, input: Tensor, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> list[int]:
    """The size that was pooled: the least that can be, unless ``output_size`` says otherwise."""
    kernel, steps, pads, _, auto_pad = window(op, rank, kernel_size, stride, padding, 1)
    pooled = spatial_sizes(op, rank, input)
    given = integers(op, "output_size", output_size)
    given = given[-rank:] if len(given) in [rank + 2, input.dim()] else given
    is_given = len(given) > 0
    if is_given and len(given) != rank:
        raise ValueError(
            f"{op}: output_size must have {rank} values, or be a whole shape, but got {given}"
        )
    if auto_pad != "explicit" and not is_given:
        raise ValueError(f"{op}: padding '{auto_pad}' needs an output_size")

    sizes: list[int] = []
    sides = len(pads) // rank
    for axis in range(rank):
        step = steps[axis] if len(steps) > 0 else kernel[axis]
        before = pads[sides * axis] if sides > 0 else 0
        after = pads[sides * (axis + 1) - 1] if sides > 0 else 0
        if _is_surely(kernel[axis] < 1) or _is_surely(step < 1):
            raise ValueError(
                f"{op}: kernel_size and stride must be at least 1, but got {kernel} and {steps}"
            )
        if _is_surely(before < 0) or _is_surely(after < 0):
            raise ValueError(f"{op}: padding must not be negative, but got {pads}")
        last_start = (pooled[axis] - 1) * step
        size = last_start + kernel[axis] - before - after
        if is_given:
            is_same = auto_pad.lower().startswith("same")
            least = last_start + 1 if is_same else size - step + 1
            most = last_start + step if is_same else size + step - 1
            least = min(pooled[axis], 1) if _is_surely(least < 1) else least
            size = given[axis]
            if _is_surely(size < least) or _is_surely(size > most):
                raise ValueError(
                    f"{op}: output_size must be from {least} to {most} on spatial axis {axis} "
                    f"for this window and input, but got {given}"
                )
        elif _is_surely(size < 1):  # the padding is more than half of the window
            if _is_surely(pooled[axis] > 0) and _is_surely(size + step <= 1):
                raise ValueError(
                    f"{op}: padding {pads} leaves a size of {size} on spatial axis {axis}; "
                    "no input pools to this one with so much"
                )
            size = min(pooled[axis], 1)
        sizes.append(size)
    return sizes
