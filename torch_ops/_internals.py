"""The private parts of PyTorch that the package's features use.

Each is looked up when it is first needed. So if a release of PyTorch lacks one, only the feature
beside it fails. Those of Inductor, DTensor and Captum are in their own rules' modules. Code that
Dynamo traces cannot come here, so torch_scatter names two helpers for symbolic sizes itself.
"""

from pkgutil import resolve_name
from typing import Any

_UNOBSERVED = "accelerate(), explain() or empty_cache()"

PLACES = {
    "boolean_dispatched": ("torch._jit_internal:boolean_dispatched", "scripting a max pool"),
    "script": ("torch.jit._script:script", "tracing sizes that come from a shape"),
    "context_decorator": ("torch.utils._contextlib:context_decorator", "accelerating a generator"),
    "top_saved_tensors_hooks": (
        "torch._C:_autograd._top_saved_tensors_default_hooks",
        "pyg.fuse(), or accelerate() under hooks on saved tensors",
    ),
    "DisableTorchDispatch": ("torch._C:_DisableTorchDispatch", _UNOBSERVED),
    "DisableTorchFunction": ("torch._C:DisableTorchFunction", _UNOBSERVED),
    "ExcludeDispatchKeys": ("torch._C:_ExcludeDispatchKeyGuard", _UNOBSERVED),
    "DispatchKeySet": ("torch._C:DispatchKeySet", _UNOBSERVED),
    "parse_dispatch_key": ("torch._C:_dispatch_key_parse", _UNOBSERVED),
    "has_storage": ("torch._C:_has_storage", "explain()"),
    "tree_leaves": ("torch.utils._pytree:tree_leaves", "explain()"),
    "FakeTensor": ("torch._subclasses.fake_tensor:FakeTensor", "convert()"),
    "FunctionalTensor": ("torch._subclasses.functional_tensor:FunctionalTensor", "convert()"),
    "disable_proxy_tracing": (
        "torch.fx.experimental.proxy_tensor:disable_proxy_modes_tracing",
        "exporting a converted model",
    ),
    "InductorBackend": ("torch:_TorchCompileInductorWrapper", "the torch.compile backend"),
    "statically_known_true": (
        "torch.fx.experimental.symbolic_shapes:statically_known_true",
        "the torch.compile backend",
    ),
    "guard_or_false": (
        "torch.fx.experimental.symbolic_shapes:guard_or_false",
        "the torch.compile backend",
    ),
    "DisableTorchFunctionSubclass": ("torch._C:DisableTorchFunctionSubclass", "pyg.fuse()"),
    "make_wrapper_subclass": ("torch:Tensor._make_wrapper_subclass", "pyg.fuse()"),
    "refuse_data_access": ("torch._C:_set_storage_access_error_msg", "pyg.fuse()"),
    "are_transforms_active": ("torch._C:_are_functorch_transforms_active", "pyg.fuse()"),
    "tree_map": ("torch.utils._pytree:tree_map", "pyg.fuse()"),
    "onnx_dtypes": ("torch.onnx._internal.exporter._core:_TORCH_DTYPE_TO_ONNX", "ONNX export"),
    "DispatchKey": ("torch._C:DispatchKey", "decompositions()"),
    "shapes_config": ("torch.fx.experimental._config", "decompositions()"),
}


class MissingInternalError(ImportError):
    """This PyTorch lacks something that a feature needs."""


def __getattr__(name: str) -> Any:
    if name not in PLACES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    place, feature = PLACES[name]
    try:
        return globals().setdefault(name, resolve_name(place))
    except (ImportError, AttributeError) as error:
        raise MissingInternalError(
            f"torch_ops: {feature} needs {place}, which this PyTorch lacks"
        ) from error
