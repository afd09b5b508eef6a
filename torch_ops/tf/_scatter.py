"""TensorFlow's scatters and segment reductions."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import torch
import torch.fx
from torch import Tensor

from torch_ops._arguments import integer, integers
from torch_ops._functional import scatter as scatters
from torch_ops._library import ops
from torch_ops._scripting import has_traced_sizes, is_tracing, scripted
from torch_ops._types import BagReduce, Size
from torch_ops.tf._values import as_indices, as_tensor, out_of_range_for, placed_beside

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Value: TypeAlias = "Tensor | ArrayLike"

# They read ranks and shapes, which a proxy does not have, so torch.fx records each as one call.
torch.fx.wrap("_scatter_into_zeros")
torch.fx.wrap("_scatter_onto")
torch.fx.wrap("_reduce_segments")


def _summable(terms: Tensor) -> Tensor:
    """TensorFlow also adds narrow integers and, as a logical or, booleans."""
    is_taken = terms.is_floating_point() or terms.is_complex() or terms.dtype == torch.int32
    return terms if is_taken else terms.long()


def _comparable(terms: Tensor) -> Tensor:
    """PyTorch cannot compare the wider unsigned integers, nor ONNX Runtime select among int16."""
    is_lacking = terms.dtype in (torch.int16, torch.uint16, torch.uint32)
    return terms.long() if is_lacking else terms


def _added(scatter: Callable[..., Tensor], terms: Tensor, reduce: str = "sum") -> Tensor:
    if terms.is_complex():
        parts = torch.view_as_real(terms.resolve_conj())
        return torch.view_as_complex(scatter(parts, reduce=reduce))
    return scatter(_summable(terms), reduce=reduce).to(terms.dtype)


def _reached(scatter: Callable[..., Tensor], terms: Tensor, lookups: int) -> Tensor:
    """Whether anything arrives at each slice, for terms whose first axes are those of lookups."""
    one_per_slice = (*terms.shape[:lookups], *[1] * (terms.dim() - lookups))
    return scatter(terms.new_ones(one_per_slice, dtype=torch.bool), reduce="last")


def _scatter_to(
    op: str, shape: list[int], indices: Tensor, updates: Tensor, policy: str
) -> Callable[..., Tensor]:
    """The operator, with all but its updates and ``reduce``."""
    if indices.dim() == 0 or indices.shape[-1] > len(shape):
        raise ValueError(
            f"{op}: indices of shape {list(indices.shape)} must have at most {len(shape)} "
            f"coordinates on their last axis, for a result of shape {shape}"
        )
    coordinates = indices.shape[-1]
    expected = [*indices.shape[:-1], *shape[coordinates:]]
    if list(updates.shape) != expected:
        raise ValueError(f"{op}: updates must have shape {expected}, but has {list(updates.shape)}")
    rule = out_of_range_for(op, policy)
    return partial(
        scatters.scatter_nd, indices=indices, size=shape[:coordinates], out_of_range=rule
    )


def _scatter_into_zeros(indices: Any, updates: Any, shape: Any, policy: str) -> Tensor:
    op = "tf.scatter_nd"
    updates = as_tensor(op, "updates", updates)
    indices = as_indices(op, "indices", indices, updates)
    updates = placed_beside(indices, updates)
    sizes = list(shape) if has_traced_sizes(shape) else integers(op, "shape", shape)
    if any(type(size) is int and size < 0 for size in sizes):
        raise ValueError(f"{op}: shape must not be negative, but got {sizes}")
    return _added(_scatter_to(op, sizes, indices, updates, policy), updates)


def _scatter_onto(how: str, start: Any, indices: Any, updates: Any, policy: str) -> Tensor:
    op = f"tf.tensor_scatter_nd_{how}"
    tensor = as_tensor(op, "tensor", start)
    given, updates = updates, as_tensor(op, "updates", updates)
    if not isinstance(given, Tensor) and torch.can_cast(updates.dtype, tensor.dtype):
        updates = as_tensor(op, "updates", given, tensor.dtype)
    if updates.dtype != tensor.dtype:
        raise TypeError(f"{op}: updates must have dtype {tensor.dtype}, but has {updates.dtype}")
    updates = placed_beside(tensor, updates.to(tensor.device))
    indices = as_indices(op, "indices", indices, updates)
    scatter = _scatter_to(op, list(tensor.shape), indices, updates, policy)
    if how in ("add", "sub"):
        is_half = tensor.dtype in (torch.float16, torch.bfloat16)  # which is to round only once
        first, terms = (t.float() if is_half else _summable(t) for t in (tensor, updates))
        # Subtracting leaves a -0 as it is where nothing arrives.
        return (first - _added(scatter, -terms if how == "add" else terms)).to(tensor.dtype)

    dtype = tensor.dtype
    tensor, updates = _comparable(tensor), _comparable(updates)
    arrived = scatter(updates, reduce="last" if how == "update" else how)
    replaces = _reached(scatter, updates, indices.dim() - 1)
    if how != "update":  # the tensor's own value comes first
        holds = tensor >= arrived if how == "max" else tensor <= arrived
        replaces = replaces & ~(holds | tensor.isnan() if tensor.is_floating_point() else holds)
    return torch.where(replaces, arrived, tensor).to(dtype)


def _checked_ids(op: str, ids: Tensor, count: Any, limit: Any) -> Tensor:
    """One that is too large is an error. A negative one stays, to be dropped.

    The check takes it as 0, so ``limit`` is at least 1. With no segments, a real 0 is taken as 1.
    """
    probes = torch.where(
        ids >= integer(op, "num_segments", count), ids.clamp(min=1), ids.clamp(min=0)
    )
    checked = ops._checked_indices(probes, integers(op, "num_segments", limit), False, op)
    return torch.where(ids < 0, ids, checked)


def _reduce_segments(reduce: BagReduce, data: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    op = f"tf.unsorted_segment_{reduce}"
    data = as_tensor(op, "data", data)
    ids = as_indices(op, "segment_ids", segment_ids, data)
    data = placed_beside(ids, data)
    if ids.is_floating_point() or ids.is_complex() or ids.dtype in (torch.bool, torch.uint64):
        raise TypeError(f"{op}: segment_ids must be integers other than uint64, but is {ids.dtype}")
    ids = ids.long()
    is_traced = has_traced_sizes(num_segments)
    count: Any = num_segments if is_traced else integer(op, "num_segments", num_segments)
    if data.shape[: ids.dim()] != ids.shape:
        raise ValueError(
            f"{op}: data of shape {list(data.shape)} must start with the shape of segment_ids, "
            f"which is {list(ids.shape)}"
        )
    if type(count) is int and count < 0:
        raise ValueError(f"{op}: num_segments must not be negative, but got {count}")
    is_captured = torch.compiler.is_compiling() or is_tracing()
    if not is_captured and type(count) is int and count == 0 and bool((ids >= 0).any()):
        raise IndexError(f"{op}: there are no segments, but segment_ids holds {ids.max().item()}")
    larger: Any = max if type(count) is int else torch.sym_max  # PyTorch 2.11 compiles no other
    limit = count.clamp(min=1) if is_traced else larger(count, 1)
    ids = (scripted(_checked_ids) if is_traced else _checked_ids)(op, ids, count, limit)
    scatter = partial(scatters.scatter, indices=ids, size=count, out_of_range="zero")
    if reduce == "mean" and not (data.is_floating_point() or data.is_complex()):
        data = data.double() if data.dtype.itemsize >= 4 else data.float()  # as TensorFlow divides
    if reduce in ("sum", "mean"):
        return _added(scatter, data, reduce)

    if data.dtype == torch.bool:
        raise TypeError(f"{op}: data must hold numbers, but has dtype {data.dtype}")
    best = scatter(_comparable(data), reduce=reduce)
    limits = torch.finfo(data.dtype) if data.is_floating_point() else torch.iinfo(data.dtype)
    start = limits.min if reduce == "max" else limits.max
    falls_short = best < start if reduce == "max" else best > start
    return best.masked_fill(falls_short | ~_reached(scatter, data, ids.dim()), start).to(data.dtype)


def scatter_nd(
    indices: Value,
    updates: Value,
    shape: "Size | Tensor",
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """``tf.scatter_nd``: adds the updates into zeros of this shape.

    A bad index raises IndexError, or is skipped if ``bad_indices_policy`` is ``"IGNORE"``.
    """
    return _scatter_into_zeros(indices, updates, shape, bad_indices_policy)


def tensor_scatter_nd_update(
    tensor: Value, indices: Value, updates: Value, name: str | None = None
) -> Tensor:
    """``tf.tensor_scatter_nd_update``. Of equal indices the last wins, on every device."""
    return _scatter_onto("update", tensor, indices, updates, "")


def tensor_scatter_nd_add(
    tensor: Value,
    indices: Value,
    updates: Value,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """``tf.tensor_scatter_nd_add``, with bad indices as in :func:`scatter_nd`."""
    return _scatter_onto("add", tensor, indices, updates, bad_indices_policy)


def tensor_scatter_nd_sub(
    tensor: Value,
    indices: Value,
    updates: Value,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """``tf.tensor_scatter_nd_sub``, with bad indices as in :func:`scatter_nd`."""
    return _scatter_onto("sub", tensor, indices, updates, bad_indices_policy)


def tensor_scatter_nd_max(
    tensor: Value,
    indices: Value,
    updates: Value,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """``tf.tensor_scatter_nd_max``. The first of tied values takes the whole gradient."""
    return _scatter_onto("max", tensor, indices, updates, bad_indices_policy)


def tensor_scatter_nd_min(
    tensor: Value,
    indices: Value,
    updates: Value,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """``tf.tensor_scatter_nd_min``. The first of tied values takes the whole gradient."""
    return _scatter_onto("min", tensor, indices, updates, bad_indices_policy)


def unsorted_segment_sum(
    data: Value, segment_ids: Value, num_segments: SupportsIndex, name: str | None = None
) -> Tensor:
    """``tf.math.unsorted_segment_sum``. A negative id is dropped."""
    return _reduce_segments("sum", data, segment_ids, num_segments)


def unsorted_segment_mean(
    data: Value, segment_ids: Value, num_segments: SupportsIndex, name: str | None = None
) -> Tensor:
    """``tf.math.unsorted_segment_mean``. An empty segment gives 0."""
    return _reduce_segments("mean", data, segment_ids, num_segments)


def unsorted_segment_max(
    data: Value, segment_ids: Value, num_segments: SupportsIndex, name: str | None = None
) -> Tensor:
    """``tf.math.unsorted_segment_max``. An empty segment gives the lowest finite value."""
    return _reduce_segments("max", data, segment_ids, num_segments)


def unsorted_segment_min(
    data: Value, segment_ids: Value, num_segments: SupportsIndex, name: str | None = None
) -> Tensor:
    """``tf.math.unsorted_segment_min``. An empty segment gives the highest finite value."""
    return _reduce_segments("min", data, segment_ids, num_segments)
