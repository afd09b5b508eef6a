"""Swaps stock modules for ones that use our kernels wherever those can stand in.

Users' pickles name this file and its ``Converted`` classes, so those names are permanent.
"""

import re
import warnings
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar

import torch
import torch.fx
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from torch_ops import nn
from torch_ops._library import build_info

Model = TypeVar("Model", bound=torch.nn.Module)

# Any other subclass may know only the stock operators. distributed.register() adds DTensor.
supported_tensor_types: set[type] = {Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor}
_BUILT_WITH_CUDA = bool(build_info()["cuda_architectures"])


def _is_exporting_to_onnx() -> bool:
    # The first two tests keep an ordinary call from importing torch.onnx.
    is_capturing = torch.jit.is_tracing() or torch.compiler.is_exporting()
    return is_capturing and torch.onnx.is_in_onnx_export()


# TorchScript cannot read a global, but it can read a default.
def _is_supported(input: Tensor, with_cuda: bool = _BUILT_WITH_CUDA) -> bool:
    if not torch.jit.is_scripting():
        if type(input) not in supported_tensor_types or _is_exporting_to_onnx():
            return False
        # Older PyTorch has named tensors, in eager mode only.
        if not torch.compiler.is_compiling() and any(getattr(input, "names", ())):
            return False
    is_plain = input.layout == torch.strided and not input.is_quantized and not input.is_nested
    is_on_our_device = input.is_cpu or (with_cuda and input.is_cuda)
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
    if all([input.stride(axis) < input.stride(1) for axis in spatial]):  # noqa: C419 (TorchScript)
        return True
    long: list[int] = []
    for axis in spatial:
        if input.size(axis) != 1:
            long.append(axis)
    ours = input.size(1) != 1 and len(long) > 0 and _are_nested(input, [1] + long)
    ours = ours and (_are_nested(input, [1] + long + [0]) or input.size(0) == 1)
    return ours == _are_nested(input, [1] + spatial + [0])


def _autocast_widens_3d_pooling(input: Tensor) -> bool:
    if not input.is_cpu or input.dtype not in [torch.float16, torch.bfloat16]:
        return False
    if torch.jit.is_scripting():
        return torch.is_autocast_cpu_enabled()
    return torch.is_autocast_enabled("cpu")


def _forward_named(name: str, module_class: Any) -> FunctionType:
    """TorchScript has no ``super()``, and tells methods apart by their functions' names."""
    forward = module_class.forward
    return FunctionType(forward.__code__, forward.__globals__, name, closure=forward.__closure__)


# TorchScript must infer forward's return type, which depends on return_indices.
# mypy: disable-error-code="no-untyped-def"
class _Converted(torch.nn.Module):
    """Comes before one of our modules, and picks between its forward and the stock module's."""

    if TYPE_CHECKING:  # on Python 3.10, TorchScript takes an Any attribute for a constant
        _our_forward: Any
        _stock_forward: Any

    def __init_subclass__(cls, stock: type[torch.nn.Module] | None = None) -> None:
        super().__init_subclass__()
        if stock is not None:
            cls._our_forward = _forward_named("_our_forward", cls.__bases__[-1])
            cls._stock_forward = _forward_named("_stock_forward", stock)
            _REPLACEMENTS[stock] = cls

    def _can_stand_in(self, input: Tensor) -> bool:
        return True

    def forward(self, input: Tensor):  # noqa: ANN202
        if _is_supported(input) and self._can_stand_in(input):
            return self._our_forward(input)
        return self._stock_forward(input)


_REPLACEMENTS: dict[type[torch.nn.Module], type[_Converted]] = {}


class ConvertedMaxPool1d(_Converted, nn.MaxPool1d, stock=torch.nn.MaxPool1d):
    def _can_stand_in(self, input: Tensor) -> bool:
        # For other strides, stock's layout depends on the device and on the need for a gradient.
        return input.is_contiguous()


class ConvertedMaxPool2d(_Converted, nn.MaxPool2d, stock=torch.nn.MaxPool2d):
    pass


class ConvertedMaxPool3d(_Converted, nn.MaxPool3d, stock=torch.nn.MaxPool3d):
    def _can_stand_in(self, input: Tensor) -> bool:
        # Stock keeps channels last even without a batch axis.
        has_our_layout = input.dim() == 5 or input.is_contiguous()
        return has_our_layout and not _autocast_widens_3d_pooling(input)


class _ConvertedAvgPool(_Converted):
    def _can_stand_in(self, input: Tensor) -> bool:
        return input.is_floating_point()


class ConvertedAvgPool1d(_ConvertedAvgPool, nn.AvgPool1d, stock=torch.nn.AvgPool1d):
    pass


class ConvertedAvgPool2d(_ConvertedAvgPool, nn.AvgPool2d, stock=torch.nn.AvgPool2d):
    pass


class ConvertedAvgPool3d(_Converted, nn.AvgPool3d, stock=torch.nn.AvgPool3d):
    def _can_stand_in(self, input: Tensor) -> bool:
        return input.is_floating_point() and not _autocast_widens_3d_pooling(input)

    def forward(self, input: Tensor):  # noqa: ANN202
        if _is_supported(input) and self._can_stand_in(input):
            return self._our_forward(input).contiguous()  # stock has no channels-last form
        return self._stock_forward(input)


class _ConvertedShuffle(_Converted):
    def forward(self, input: Tensor):  # noqa: ANN202
        if not _is_supported(input):
            return self._stock_forward(input)
        result = self._our_forward(input)
        return result if input.is_cpu else result.contiguous()  # as stock's is on a GPU


class ConvertedPixelShuffle(_ConvertedShuffle, nn.PixelShuffle, stock=torch.nn.PixelShuffle):
    pass


class ConvertedPixelUnshuffle(_ConvertedShuffle, nn.PixelUnshuffle, stock=torch.nn.PixelUnshuffle):
    pass


def _holds_captured_layers(module: torch.nn.Module) -> bool:
    """Whether scripting or export has turned modules that we would swap into calls of operators."""
    if isinstance(module, torch.jit.ScriptModule):
        calls = str(module.inlined_graph) if hasattr(module, "forward") else ""
    elif isinstance(graph := getattr(module, "graph", None), torch.fx.Graph):
        calls = " ".join(str(node.target) for node in graph.nodes)
    else:
        return False
    return re.search(r"aten(::|\.)((max|avg)_pool|pixel_(un)?shuffle)", calls) is not None


def convert(model: Model) -> Model:
    """Swaps the max pool, average pool and pixel-shuffle modules of ``model`` for ours, in place.

    Each module stays the same object, so hooks, sharing, training mode and ``state_dict`` are kept.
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
            "convert: the layers of a scripted, traced or exported module cannot be swapped, and "
            "still use stock operators. Convert the model before capturing it.",
            stacklevel=2,
        )
    for module in model.modules():
        stock = type(module)
        if stock in _REPLACEMENTS:
            module.__class__ = _REPLACEMENTS[stock]
            # torch.fx reads this on the instance to keep a module as one node, as it does stock's.
            module.__module__ = stock.__module__
    return model
