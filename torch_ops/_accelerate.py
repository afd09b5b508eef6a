"""Switches the library's stand-ins for stock operators on and off. csrc/accelerate has them."""

from collections.abc import Callable, Iterable
from threading import RLock
from typing import Any, TypeAlias, TypeVar, cast

import torch
from torch.compiler import is_dynamo_compiling

from torch_ops import _internals
from torch_ops._decorating import running_within
from torch_ops._library import call_unobserved, ops

_Device: TypeAlias = str | torch.device
_Function = TypeVar("_Function", bound=Callable[..., Any])
_lock = RLock()


def _is_checkpointing() -> bool:
    pack, _ = _internals.top_saved_tensors_hooks(True)
    return "checkpoint" in (getattr(pack, "__module__", None) or "")


_library = torch.library.Library("torch_ops", "FRAGMENT")
_library.impl("_is_checkpointing", _is_checkpointing, "CompositeExplicitAutograd")


def _ask(operator: str, *arguments: object, **options: object) -> torch.Tensor:
    answer: torch.Tensor = getattr(ops, f"_may_stand_in_for_{operator}")(*arguments, **options)
    return answer


def _ask_unrecorded(operator: str, *arguments: object, **options: object) -> torch.Tensor:
    """Export keeps calls whose results are unused, so a saved program would hold the question."""
    with _internals.disable_proxy_tracing():
        return _ask(operator, *arguments, **options)


def _prepare_for_export() -> bool:
    """Returns whether an export is running. A strict one must not trace into _ask_unrecorded."""
    if not torch.compiler.is_exporting():
        return False
    torch.compiler.allow_in_graph(_ask_unrecorded)
    return True


# As torch.compiler.assume_constant_result does, which would import Dynamo.
_prepare_for_export.__dict__["_dynamo_marked_constant"] = True


def may_stand_in(operator: str, *arguments: object, **options: object) -> bool:
    """Whether ours can answer this call of stock's `operator`, and agrees wherever stock answers.

    It does not tell whether stock would raise an error. Tensors may be fake, with symbolic sizes,
    and Dynamo can trace this. csrc/accelerate/rule.h has the rule.
    """
    ask = _ask_unrecorded if _prepare_for_export() else _ask
    return ask(operator, *arguments, **options).dim() == 1


def _device_names(devices: object) -> list[str]:
    if devices is None:
        return ["cpu", "cuda"] if call_unobserved("_can_accelerate_cuda") else ["cpu"]
    given = [devices] if isinstance(devices, str | torch.device) else devices
    rule = 'accelerate: devices must be a sequence of "cpu" and "cuda", or None, but got'
    if not isinstance(given, Iterable):
        raise TypeError(f"{rule} {devices!r}")
    names = []
    for device in given:
        if not isinstance(device, str | torch.device):
            raise TypeError(f"{rule} {device!r} among them")
        names.append(str(device).lower())
        if names[-1] not in ("cpu", "cuda"):
            raise ValueError(f"{rule} {device!r} among them")
    return names


class Acceleration:
    """The result of :func:`accelerate`. Only ``remove``, or the end of a ``with``, ends it."""

    def __init__(self, devices: list[str]) -> None:
        self._devices = devices
        self._is_on = False
        self._blocks = 0
        self._switch(on=True)

    def _switch(self, on: bool) -> None:
        with _lock:
            if on != self._is_on:
                call_unobserved("_accelerate", self._devices, on)
                self._is_on = on

    def remove(self) -> None:
        """Ends this acceleration. Any other goes on, and backward passes still work."""
        self._switch(on=False)

    # Dynamo cannot trace the switch, and would capture the same graph either way.
    def __enter__(self) -> "Acceleration":
        if not is_dynamo_compiling():
            with _lock:
                self._switch(on=True)
                self._blocks += 1
        return self

    def __exit__(self, *exception: object) -> None:
        if not is_dynamo_compiling():
            with _lock:
                self._blocks = max(self._blocks - 1, 0)
                if self._blocks == 0:
                    self._switch(on=False)

    def __call__(self, function: _Function) -> _Function:
        """As a decorator, it holds only while the function runs, and not while it is suspended."""
        self.remove()
        return running_within(self, function)

    # A second object could end the same acceleration again, and with it another.
    def __copy__(self) -> "Acceleration":
        return self

    def __deepcopy__(self, copies: object) -> "Acceleration":
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A decorated function may be sent to another process, where it is off."""
        return vars(self) | {"_is_on": False, "_blocks": 0}

    def __repr__(self) -> str:
        return f"<torch_ops.Acceleration of {self._devices}, {'on' if self._is_on else 'removed'}>"


class _Captured:
    """The handle within compiled code, which holds stock operators either way."""

    def __init__(self) -> None:  # TorchScript wants one
        pass

    def __enter__(self) -> "_Captured":
        return self

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> None:
        pass

    def remove(self) -> None:
        pass

    def __call__(self, function: Any) -> Any:
        return function


def _accelerate_in_torchscript(devices: Any = None) -> _Captured:
    return _Captured()


def accelerate(*, devices: Iterable[_Device] | _Device | None = None) -> Acceleration:
    """Makes PyTorch's own pooling, pixel shuffles, indexing and embeddings run our kernels.

    It changes no model, and holds for every thread, whoever makes the call. Whatever we would
    refuse, answer differently or do more slowly stays with stock, and captured graphs stay stock.

    Args:
        devices: Any of ``"cpu"`` and ``"cuda"``. ``None`` means all that the build has kernels
            for.

    Returns:
        A handle for a ``with`` block, a decorator or ``remove()``. Otherwise it lasts for the
        process.
    """
    if is_dynamo_compiling():
        return cast(Acceleration, _Captured())
    return Acceleration(_device_names(devices))


accelerate.__dict__["__prepare_scriptable__"] = lambda: _accelerate_in_torchscript
