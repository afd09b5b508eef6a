"""Gives stock modules a forward that uses our kernels wherever those can stand in.

The forward is an attribute of the instance, because many tools look up a module's exact type.
"""

import functools
import re
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar, cast

import torch
import torch.fx
import torch.nn.functional as F  # noqa: F401 (TorchScript looks here for the names in stock's source)
from torch import Tensor

from torch_ops import _internals, nn
from torch_ops._accelerate import may_stand_in
from torch_ops._library import build_info

Model = TypeVar("Model", bound=torch.nn.Module)

# Any other subclass may know only the stock operators. distributed.register() adds DTensor.
supported_tensor_types: set[type] = {Tensor, torch.nn.Parameter}
_BUILT_WITH_CUDA = bool(build_info()["cuda_architectures"])


def _is_exporting_to_onnx() -> bool:
    # The first two tests keep an ordinary call from importing torch.onnx.
    is_capturing = torch.jit.is_tracing() or torch.compiler.is_exporting()
    return is_capturing and torch.onnx.is_in_onnx_export()


def _can_be_handed_to_us(input: Tensor) -> bool:
    if type(input) not in supported_tensor_types or _is_exporting_to_onnx():
        return False
    # Older PyTorch has named tensors, in eager mode only.
    if not torch.compiler.is_compiling() and any(getattr(input, "names", ())):
        return False
    is_plain = input.layout == torch.strided and not input.is_quantized and not input.is_nested
    return is_plain and (input.is_cpu or (_BUILT_WITH_CUDA and input.is_cuda))


def _converted_forward(
    name: str, operator: str, *settings: str
) -> tuple[type[torch.nn.Module], Callable[..., Any]]:
    """The module calls stock's `operator` on its input, and then its attributes `settings`."""
    kind = getattr(torch.nn, name)
    stock, ours = kind.forward, getattr(nn, name).forward

    # TorchScript compiles the source of what is wrapped, so a scripted module is stock's.
    @functools.wraps(stock)
    def forward(self: torch.nn.Module, input: Tensor) -> Any:
        if type(self) is not kind:  # something has changed its class since
            return type(self).forward(self, input)
        arguments = [getattr(self, setting) for setting in settings]
        if not (_can_be_handed_to_us(input) and may_stand_in(operator, input, *arguments)):
            return stock(self, input)
        result = ours(self, input)
        return result.contiguous() if name == "AvgPool3d" else result  # as stock's always is

    return kind, forward


_WINDOW = ("kernel_size", "stride", "padding")
_AVERAGE = (*_WINDOW, "ceil_mode", "count_include_pad")

FORWARDS = dict(
    [
        _converted_forward("MaxPool1d", "max_pool1d", *_WINDOW, "dilation", "ceil_mode"),
        _converted_forward("MaxPool2d", "max_pool2d", *_WINDOW, "dilation", "ceil_mode"),
        _converted_forward("MaxPool3d", "max_pool3d", *_WINDOW, "dilation", "ceil_mode"),
        _converted_forward("AvgPool1d", "avg_pool1d", *_AVERAGE),
        _converted_forward("AvgPool2d", "avg_pool2d", *_AVERAGE, "divisor_override"),
        _converted_forward("AvgPool3d", "avg_pool3d", *_AVERAGE, "divisor_override"),
        _converted_forward("PixelShuffle", "pixel_shuffle", "upscale_factor"),
        _converted_forward("PixelUnshuffle", "pixel_unshuffle", "downscale_factor"),
    ]
)


def _reduce(module: torch.nn.Module, protocol: int) -> tuple[Any, ...]:
    """A copy or a pickle gets methods that are bound to itself."""
    state = cast(Any, module).__getstate__()
    del state["__reduce_ex__"]
    is_ours = getattr(state.get("forward"), "__func__", None) in FORWARDS.values()
    if is_ours:
        del state["forward"]
    is_converted = is_ours and type(module) in FORWARDS
    return blank_converted if is_converted else object.__new__, (type(module),), state


def convert_module(module: torch.nn.Module) -> None:
    supported_tensor_types.update([_internals.FakeTensor, _internals.FunctionalTensor])
    vars(module).update(
        forward=MethodType(FORWARDS[type(module)], module),
        __reduce_ex__=MethodType(_reduce, module),
    )


def blank_converted(stock: type[torch.nn.Module]) -> torch.nn.Module:
    """Users' pickles name this function, so its name and its place are permanent."""
    module = object.__new__(stock)
    convert_module(module)
    return module


def _holds_captured_layers(module: torch.nn.Module) -> bool:
    """Whether scripting or export has turned convertible modules into calls of operators."""
    if isinstance(module, torch.jit.ScriptModule):
        calls = str(module.inlined_graph) if hasattr(module, "forward") else ""
    elif isinstance(graph := getattr(module, "graph", None), torch.fx.Graph):
        calls = " ".join(str(node.target) for node in graph.nodes)
    else:
        return False
    return re.search(r"aten(::|\.)((max|avg)_pool|pixel_(un)?shuffle)", calls) is not None


def convert(model: Model) -> Model:
    """Makes the max pool, average pool and pixel-shuffle modules of ``model`` run our kernels.

    Each module stays the same object, of the same type, and only gets another ``forward``.
    Subclasses of the stock modules are left alone. Results keep stock's dtype and layout, and an
    input that our kernels cannot take goes to the stock function. A scripted, traced or exported
    model has no such modules left, and gets a warning.

    Returns:
        ``model``.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"convert: model must be a torch.nn.Module, but got {type(model).__name__}")
    if any(map(_holds_captured_layers, model.modules())):
        warnings.warn(
            "convert: the layers of a scripted, traced or exported module cannot be converted, and "
            "still use stock operators. Convert the model before capturing it.",
            stacklevel=2,
        )
    for module in model.modules():
        # Another library may have given it a forward already.
        if type(module) in FORWARDS and "forward" not in vars(module):
            convert_module(module)
    return model
