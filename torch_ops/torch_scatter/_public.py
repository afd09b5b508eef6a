"""What lets each of PyTorch's tracers follow the public functions."""

import functools
import numbers
from typing import Any, cast

import torch
from torch.fx import Proxy

from torch_ops._scripting import Function, is_tracing, scriptable, scripted


def _unboxed(value: Any) -> Any:
    """TorchScript does not know NumPy's integers."""
    return value if type(value) is bool or not isinstance(value, numbers.Integral) else int(value)


def public(function: Function) -> Function:
    """``torch.fx`` records one call, and ``torch.jit.trace`` a scripted one that fixes no size."""

    @functools.wraps(scriptable(function))
    def call(*arguments: Any, **options: Any) -> Any:
        if is_tracing():
            if torch.onnx.is_in_onnx_export():
                raise NotImplementedError(
                    f"torch_scatter.{function.__name__}: export to ONNX with dynamo=True and "
                    "custom_translation_table=torch_ops.onnx.translations()"
                )
            named = {name: _unboxed(value) for name, value in options.items()}
            return scripted(function)(*map(_unboxed, arguments), **named)
        for value in (*arguments, *options.values()):
            if isinstance(value, Proxy):
                return value.tracer.create_proxy("call_function", call, arguments, options)
        return function(*arguments, **options)

    return cast(Function, call)
