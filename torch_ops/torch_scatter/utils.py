"""A helper that programs import from torch_scatter, though it is not among its functions."""

from torch import Tensor

from torch_ops.torch_scatter._bins import with_axes_of


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Expands the index ``src`` to the shape of ``other``, as a scatter along ``dim`` reads it."""
    return with_axes_of(other, src, dim + other.dim() if dim < 0 else dim).expand_as(other)
