"""``torch.compile(backend="torch_ops")``. pyproject.toml names it as an entry point."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from torch_ops import _internals
from torch_ops._fusion.findings import Finding, report
from torch_ops._fusion.graph import fuse_chains
from torch_ops._fusion.nodes import has_true_examples
from torch_ops._fusion.pools import swap_pools


def rewrite(module: GraphModule) -> list[Finding]:
    """Other modules in it are the bodies of checkpoints, conditions and the like."""
    findings = []
    for each in module.modules():
        if not isinstance(each, GraphModule):
            continue
        if has_true_examples(each):
            findings += fuse_chains(each) + swap_pools(each)
            each.recompile()
        else:
            reason = "it reshapes a tensor in place, or uses forward mode"
            findings.append(Finding("", "a whole graph", reason=reason))
    return findings


def backend(
    module: GraphModule,
    inputs: Sequence[torch.Tensor],
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """Inductor's caches are keyed by the graph that it is given, so they keep ours apart."""
    findings = rewrite(module)
    compiled = _internals.InductorBackend(mode, options, None)(module, inputs)

    @functools.wraps(compiled)
    def run(*arguments: object) -> Any:
        report(findings)
        return compiled(*arguments)

    return run if findings else compiled
