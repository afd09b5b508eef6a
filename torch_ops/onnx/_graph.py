"""What the ONNX translations share: the exporter's opset, shapes, casts and refusals."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
import onnxscript
import torch
from onnxscript.ir import DataType, Shape, tensor

from torch_ops import _internals

Value: TypeAlias = Any  # a tensor of the graph being built
INT64_MAX = 2**63 - 1
_FIRST_OPSET_WITH_FLOAT8 = 19


class _ExportOpset:
    """The operators of the opset that the running export targets."""

    def __getattr__(self, name: str) -> Any:
        return getattr(onnxscript.evaluator.default().opset, name)  # type: ignore[attr-defined]


op = _ExportOpset()

# ONNX Runtime computes in few types. These wider ones hold every value, or for uint64 every bit.
_WIDER = {
    DataType.BOOL: DataType.INT32,
    DataType.INT8: DataType.INT32,
    DataType.UINT8: DataType.INT32,
    DataType.INT16: DataType.INT32,
    DataType.UINT16: DataType.INT32,
    DataType.UINT32: DataType.INT64,
    DataType.UINT64: DataType.INT64,
}


def computing_type(dtype: DataType) -> DataType:
    """A type that holds ``dtype`` exactly, and that ONNX Runtime can select, compare and add."""
    if dtype.is_floating_point() and dtype != DataType.DOUBLE:
        return DataType.FLOAT
    return _WIDER.get(dtype, dtype)


def summing_type(dtype: DataType) -> DataType:
    """ONNX Runtime adds one term after another, so a long float32 sum would drift."""
    return DataType.DOUBLE if dtype.is_floating_point() else computing_type(dtype)


def promoted_type(first: DataType, second: DataType) -> DataType:
    """As PyTorch promotes them."""
    ours = {onnx: dtype for dtype, onnx in _internals.onnx_dtypes.items()}
    return DataType(_internals.onnx_dtypes[torch.promote_types(ours[first], ours[second])])


def described(value: Value, dtype: DataType, rank: int) -> Value:
    """Gives a node's result what translations ask of an operator's argument."""
    value.dtype, value.shape = dtype, Shape([None] * rank)
    return value


def cast(value: Value, source: DataType, target: DataType) -> Value:
    """The exporter knows the type only of an operator's arguments, so callers name ``source``."""
    return value if source == target else op.Cast(value, to=target)


def ints(*values: int | Value) -> Value:
    """A vector of these, of which some may be known only at run time."""
    if all(isinstance(value, int) for value in values):
        return op.Constant(value_ints=list(values))
    parts = [ints(v) if isinstance(v, int) else op.Reshape(v, ints(1)) for v in values]
    return op.Concat(*parts, axis=0)


def scalar(value: object, dtype: DataType) -> Value:
    return op.Constant(value=tensor(np.array(value, dtype.numpy())))


def counting(count: Value) -> Value:
    """0, 1, 2 and so on, for a ``count`` of one element."""
    return op.Range(0, op.Squeeze(count), 1)


def is_size_of(number: int | Value, value: Value, axis: int) -> bool:
    """Whether the two are equal at every size. Dynamic ones are if they are the same symbol."""
    if isinstance(number, int):
        return bool(value.shape[axis] == number)
    traced = (number.producer() or number).meta["node"].meta["val"]
    return str(traced) == str(value.shape[axis])


def batched(input: Value, spatial_rank: int, dtype: DataType) -> Value:
    """An operator's argument, with a batch axis and in this type."""
    planes = cast(input, input.dtype, dtype)
    return planes if len(input.shape) == spatial_rank + 2 else op.Unsqueeze(planes, ints(0))


def unbatched(result: Value, input: Value, spatial_rank: int) -> Value:
    return result if len(input.shape) == spatial_rank + 2 else op.Squeeze(result, ints(0))


def size(value: Value, axis: int) -> Value:
    """The size of an axis at run time, as a vector of one."""
    return op.Shape(value, start=axis, end=axis + 1)


def reshape(value: Value, *parts: Value) -> Value:
    """Reshapes to the concatenation of ``parts``, in which 0 means 0."""
    return op.Reshape(value, op.Concat(*parts, axis=0), allowzero=1)


def unsqueeze(value: Value, axes: Sequence[int]) -> Value:
    return op.Unsqueeze(value, ints(*axes)) if axes else value


def all_along_last_axis(mask: Value) -> Value:
    least = op.ReduceMin(op.Cast(mask, to=DataType.INT32), ints(-1), keepdims=0)
    return op.Cast(least, to=DataType.BOOL)


def required(is_valid: Value, integers: Value) -> Value:
    """The int64 ``integers``, or an error at run time. ONNX can raise one only by a bad index."""
    return op.Add(integers, op.Gather(ints(0), op.Where(is_valid, 0, INT64_MAX)))


def refuse(operator: str, reason: str) -> NoReturn:
    raise NotImplementedError(f"{operator} cannot be exported to ONNX: {reason}")


def check_static(operator: str, name: str, *values: object) -> None:
    if not all(value is None or isinstance(value, int) for value in values):
        refuse(operator, f"{name} must be a constant, but depends on a dynamic size")


def with_float8(operator: str, translate: Callable[..., Value]) -> Callable[..., Value]:
    """Few nodes but ``Cast`` take float8, so such data goes through ``translate`` as float32."""

    def translate_any(data: Value, *arguments: Any, **options: Any) -> Value:
        if not (data.dtype.is_floating_point() and data.dtype.bitwidth == 8):
            return translate(data, *arguments, **options)
        if op.version < _FIRST_OPSET_WITH_FLOAT8:
            refuse(operator, f"float8 needs opset_version {_FIRST_OPSET_WITH_FLOAT8} or later")
        wide = op.Cast(data, to=DataType.FLOAT)
        wide.dtype, wide.shape = DataType.FLOAT, data.shape
        result = translate(wide, *arguments, **options)
        return op.Cast(result, to=data.dtype, saturate=0)  # which keeps an infinity

    return translate_any
