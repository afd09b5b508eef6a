"""Counts the memory that a forward pass keeps for its backward pass."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from torch_ops import _internals


def _storage_sizes(tensors: Iterable[Tensor]) -> dict[int, int]:
    storages = (tensor.untyped_storage() for tensor in tensors if _internals.has_storage(tensor))
    return {storage._cdata: storage.nbytes() for storage in storages}


def saved_bytes(forward: Callable[[], object], model: torch.nn.Module) -> int | None:
    """Memory that several nodes save counts once, and the model's own does not count.

    It is None for a model that differentiates with torch.func, which refuses to be watched.
    """
    saved: list[Tensor] = []
    own: list[Tensor] = [*model.parameters(), *model.buffers()]

    def pack(tensor: Tensor) -> Tensor:
        base = tensor if tensor._base is None else tensor._base
        kept = own if isinstance(base, torch.nn.Parameter) else saved
        kept.append(tensor.detach())
        return kept[-1]

    try:
        with torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x):
            forward()
    except RuntimeError as error:
        if "saved tensor hooks" not in str(error):
            raise
        return None
    free = _storage_sizes(own)
    return sum(size for storage, size in _storage_sizes(saved).items() if storage not in free)
