"""Fuses the message passing of PyTorch Geometric's layers. This module does not import PyG."""

import sys
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

from torch_ops import _internals
from torch_ops._fusion.deferred import Watched, plain, watch_views
from torch_ops._fusion.eager_values import Scope
from torch_ops._fusion.findings import Finding, may_fuse, report
from torch_ops._fusion.messages import is_too_small
from torch_ops._fusion.values import TOO_SMALL, shape_name
from torch_ops._library import call_unobserved

__all__ = ["fuse"]

_Model = TypeVar("_Model", bound=torch.nn.Module)
_Inputs: TypeAlias = tuple[Any, Any, dict[str, Any]]  # the edges, their graph's size, and the rest

_STEPS = ("propagate", "edge_update")
_HOOKED_STEPS = (*_STEPS, "message", "aggregate", "message_and_aggregate")


def _hooks_of(layer: torch.nn.Module) -> list[object]:
    names = (f"_{step}_forward_{kind}" for step in _HOOKED_STEPS for kind in ("pre_hooks", "hooks"))
    return [hook for name in names for hook in vars(layer).get(name, {}).values()]


def _largest_messages(layer: Any, edges: Tensor, named: dict[str, Any]) -> tuple[int, int]:
    axis = getattr(layer, "node_dim", 0)
    tensors = (x for x in _internals.tree_leaves(named) if isinstance(x, Tensor))
    widths = (x.numel() // max(x.size(axis), 1) for x in tensors if -x.dim() <= axis < x.dim())
    return edges.size(1), max(widths, default=1)


def _objection(layer: Any, edges: object, named: dict[str, Any]) -> str | None:
    """What can be told before the layer runs."""
    if type(edges) is not Tensor or edges.layout != torch.strided or edges.dim() != 2:
        return "its edges are not a plain tensor"
    if getattr(layer, "explain", None):
        return "it is in explain mode"
    if any(hook not in (_begin, _end) for hook in _hooks_of(layer)):
        return "it has hooks"
    if _internals.are_transforms_active():
        return "it runs under torch.func"
    if not edges.is_cpu and not (edges.is_cuda and call_unobserved("_can_accelerate_cuda")):
        return "we have no kernels for its device"
    return TOO_SMALL if is_too_small(_largest_messages(layer, edges, named), edges.device) else None


# Users' pickles name these two hooks, so their names and their place are permanent.
def _begin(layer: torch.nn.Module, inputs: _Inputs) -> _Inputs | None:
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or not may_fuse():
        return None
    edges, size, named = inputs
    if reason := _objection(layer, edges, named):
        what = "messages"
        if reason == TOO_SMALL:  # these may be the scores of a softmax
            what = f"values of {shape_name(_largest_messages(layer, edges, named))}"
        report([Finding(type(layer).__name__, what, reason=reason)])
        return None
    edges, named = watch_views((edges, named), [edges], Scope(type(layer).__name__))
    return edges, size, named


def _end(layer: torch.nn.Module, inputs: _Inputs, output: object) -> object:
    if not isinstance(edges := inputs[0], Watched):
        return None
    edges.scope.is_open = False
    report(edges.scope.findings)
    return plain(output)


def fuse(model: _Model) -> _Model:
    """Makes the ``MessagePassing`` layers of ``model`` reduce their messages without building them.

    That holds wherever the messages are gathered rows, weighted or not, and are reduced by sum,
    mean, max or min. Everything else runs as before. Each layer only gains hooks, so it keeps its
    type and its state. :func:`torch_ops.explain` shows what was fused.

    Returns:
        ``model``.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"fuse: model must be a torch.nn.Module, but got {type(model).__name__}")
    kind = getattr(sys.modules.get("torch_geometric.nn"), "MessagePassing", ())
    for layer in model.modules():
        if isinstance(layer, kind) and _begin not in _hooks_of(layer):
            for step in _STEPS:
                before = getattr(layer, f"register_{step}_forward_pre_hook", None)
                after = getattr(layer, f"register_{step}_forward_hook", None)
                if before and after:
                    before(_begin)
                    after(_end)
    return model
