"""Switches the library's stand-ins for stock operators on and off. csrc/accelerate has them."""

from collections.abc import Callable, Iterable
from contextlib import ContextDecorator
from threading import RLock
from typing import Any, TypeAlias, TypeVar

import torch

from torch_ops._library import call_unobserved

_Device: TypeAlias = str | torch.device
_Function = TypeVar("_Function", bound=Callable[..., Any])
_MEASURED_DEVICES = ["cpu"]


def _is_checkpointing() -> bool:
    pack, _ = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return "checkpoint" in (getattr(pack, "__module__", None) or "")


_library = torch.library.Library("torch_ops", "FRAGMENT")
_library.impl("_is_checkpointing", _is_checkpointing, "CompositeExplicitAutograd")


def _device_names(devices: object) -> list[str]:
    if devices is None:
        return _MEASURED_DEVICES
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


class Acceleration(ContextDecorator):
    """The result of :func:`accelerate`. Only ``remove``, or the end of a ``with``, ends it."""

    def __init__(self, devices: list[str]) -> None:
        self._devices = devices
        self._is_on = False
        self._blocks = 0
        self._lock = RLock()
        self._switch(on=True)

    def _switch(self, on: bool) -> None:
        with self._lock:
            if on != self._is_on:
                call_unobserved("_accelerate", self._devices, on)
                self._is_on = on

    def _count_blocks(self, change: int) -> None:
        with self._lock:
            self._blocks += change
            if change > 0 or self._blocks == 0:
                self._switch(on=change > 0)

    def remove(self) -> None:
        """Ends this acceleration. Any other goes on, and backward passes still work."""
        self._switch(on=False)

    def __enter__(self) -> "Acceleration":
        self._count_blocks(+1)
        return self

    def __exit__(self, *exception: object) -> None:
        self._count_blocks(-1)

    def __call__(self, function: _Function) -> _Function:
        """As a decorator, it holds only while the function runs."""
        self.remove()
        return super().__call__(function)

    def __repr__(self) -> str:
        return f"<torch_ops.Acceleration of {self._devices}, {'on' if self._is_on else 'removed'}>"


def accelerate(*, devices: Iterable[_Device] | _Device | None = None) -> Acceleration:
    """Makes PyTorch's own pooling, pixel shuffles, ``index_select`` and ``gather`` run our kernels.

    It changes no model, and holds for every thread, whoever makes the call. Whatever we would
    refuse, answer differently or do more slowly stays with stock, and captured graphs stay stock.

    Args:
        devices: Any of ``"cpu"`` and ``"cuda"``. ``None`` means those whose kernels have been
            measured on real hardware, which is the CPU.

    Returns:
        A handle for a ``with`` block, a decorator or ``remove()``. Otherwise it lasts for the
        process.
    """
    return Acceleration(_device_names(devices))
