"""Loads the shared library, which registers ``torch.ops.torch_ops``."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol, TypedDict, cast

import torch

from torch_ops import _bindings, _internals

try:
    from torch_ops import _build
except ImportError:
    raise ImportError(
        f"torch_ops in {Path(__file__).parent} has not been built. Run `make` in its checkout, "
        "or import an installed copy from another directory."
    ) from None


class _Operator(Protocol):
    def __call__(self, *args: object, **kwargs: object) -> torch.Tensor: ...


class _Operators(Protocol):
    def __getattr__(self, name: str) -> _Operator: ...


class BuildInfo(TypedDict):
    """The result of :func:`build_info`."""

    torch_version: str
    cpu_capability: str
    cuda_architectures: list[str]


VERSION = _build.VERSION
PACKAGE = Path(_build.__file__).parent
_BOUND_TO = _bindings.choose(_build.TORCH_VERSIONS, torch.__version__)
torch.ops.load_library(
    str(PACKAGE / "lib" / f"torch-{_bindings.minor(_BOUND_TO)}" / _build.LIBRARY)
)
ops = cast(_Operators, torch.ops.torch_ops)

# The same without their Python wrappers, which are a tenth of a small call. Dynamo needs those.
_OFTEN_SMALL = [
    *("avg_pool", "lp_pool", "max_pool", "max_pool_with_indices"),
    *("min_pool", "min_pool_with_indices"),
    *("gather", "gather_elements", "scatter", "scatter_elements"),
    *("depth_to_space", "space_to_depth"),
]
eager_ops = cast(
    _Operators,
    SimpleNamespace(**{name: getattr(torch.ops.torch_ops, name).op for name in _OFTEN_SMALL}),
)


def call_unobserved(operator: str, *arguments: object) -> Any:
    """Calls an operator that changes the library's state. Nothing may record or skip that."""
    tracer = _internals.DispatchKeySet(_internals.parse_dispatch_key("Tracer"))
    with (
        _internals.DisableTorchDispatch(),
        _internals.DisableTorchFunction(),
        _internals.ExcludeDispatchKeys(tracer),
    ):
        return getattr(ops, operator)(*arguments)


def empty_cache() -> None:
    """Gives the system the memory that freed CPU results have left for reuse, 112 MiB at most."""
    call_unobserved("_empty_cache")


def build_info() -> BuildInfo:
    """The PyTorch version built against, the instruction set in use, and the GPUs built for."""
    return {
        "torch_version": _BOUND_TO,
        "cpu_capability": torch.ops.torch_ops._cpu_capability(),
        "cuda_architectures": list(_build.CUDA_ARCHITECTURES),
    }
