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
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from torch_ops import nn
from torch_ops._library import build_info

Model = TypeVar("Model", bound=torch.nn.Module)
_Question = Callable[[Tensor], bool]

# Any other subclass may know only the stock operators. distributed.register() adds DTensor.
supported_tensor_types: set[type] = {Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor}
_BUILT_WITH_CUDA = bool(build_info()["cuda_architectures"])


def _is_exporting_to_onnx() -> bool:
    # The first two tests keep an ordinary call from importing torch.onnx.
    is_capturing = torch.jit.is_tracing() or torch.compiler.is_exporting()
    return is_capturing and torch.onnx.is_in_onnx_export()


def _is_supported(input: Tensor) -> bool:
    if type(input) not in supported_tensor_types or _is_exporting_to_onnx():
        return False
    # Older PyTorch has named tensors, in eager mode only.
    if not torch.compiler.is_compiling() and any(getattr(input, "names", ())):
        return False
    is_plain = input.layout == torch.strided and not input.is_quantized and not input.is_nested
    is_on_our_device = input.is_cpu or (_BUILT_WITH_CUDA and input.is_cuda)
    return is_plain and is_on_our_device and _picks_stocks_layout(input)


def _are_nested(input: Tensor, axes: list[int]) -> bool:
    """Whether each of these axes encloses those before it."""
    span = 1
    for axis in axes:
        if input.stride(axis) < span:
            return False
        span = input.stride(axis) * input.size(axis)
    return True


def _picks_stocks_layout(input: Tensor) -> bool:
    """Stock lets the strides of axes of size 1 decide for or against channels-last. We do not."""
    spatial = list(range(input.dim() - 1, 1, -1))
    if all(input.stride(axis) < input.stride(1) for axis in spatial):
        return True
    long = [axis for axis in spatial if input.size(axis) != 1]
    ours = input.size(1) != 1 and len(long) > 0 and _are_nested(input, [1, *long])
    ours = ours and (_are_nested(input, [1, *long, 0]) or input.size(0) == 1)
    return ours == _are_nested(input, [1, *spatial, 0])


def _is_widened_by_autocast(input: Tensor) -> bool:
    """In 3-D."""
    is_narrow = input.is_cpu and input.dtype in (torch.float16, torch.bfloat16)
    return is_narrow and torch.is_autocast_enabled("cpu")


def _converted_forward(
    name: str, takes: _Question = lambda x: True, is_contiguous: _Question = lambda x: False
) -> tuple[type[torch.nn.Module], Callable[..., Any]]:
    """For inputs that it `takes` we answer as stock does, if some results are made contiguous."""
    kind = getattr(torch.nn, name)
    stock, ours = kind.forward, getattr(nn, name).forward

    # TorchScript compiles the source of what is wrapped, so a scripted module is stock's.
    @functools.wraps(stock)
    def forward(self: torch.nn.Module, input: Tensor) -> Any:
        if type(self) is not kind:  # something has changed its class since
            return type(self).forward(self, input)
        if not (_is_supported(input) and takes(input)):
            return stock(self, input)
        result = ours(self, input)
        return result.contiguous() if is_contiguous(input) else result

    return kind, forward


FORWARDS = dict(
    [
        # For other strides, stock's layout depends on the device and on the need for a gradient.
        _converted_forward("MaxPool1d", lambda x: x.is_contiguous()),
        _converted_forward("MaxPool2d"),
        # Stock keeps channels last even without a batch axis.
        _converted_forward(
            "MaxPool3d",
            lambda x: (x.dim() == 5 or x.is_contiguous()) and not _is_widened_by_autocast(x),
        ),
        _converted_forward("AvgPool1d", lambda x: x.is_floating_point()),
        _converted_forward("AvgPool2d", lambda x: x.is_floating_point()),
        _converted_forward(
            "AvgPool3d",
            lambda x: x.is_floating_point() and not _is_widened_by_autocast(x),
            is_contiguous=lambda x: True,
        ),
        _converted_forward("PixelShuffle", is_contiguous=lambda x: x.is_cuda),
        _converted_forward("PixelUnshuffle", is_contiguous=lambda x: x.is_cuda),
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
