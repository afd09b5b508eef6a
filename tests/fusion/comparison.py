"""Compares a function with its fused self, and says which of our operators that ran."""

import pytest
import torch
from torch.testing import assert_close

from tests.support.helpers import HAS_TORCHSCRIPT, as_tuple, small_integers
from torch_ops._fusion.backend import rewrite
from torch_ops._fusion.findings import report, watched

NODES, WIDTH = 9, 4


def import_pyg():
    if not HAS_TORCHSCRIPT:
        pytest.skip("PyG cannot be imported without TorchScript", allow_module_level=True)
    import torch_geometric

    return torch_geometric


def rows(*shape, device="cpu", seed=0):
    """With many ties, at 0 too."""
    return small_integers(shape, torch.float64, device, seed, limit=1)


def some_edges(device="cpu"):
    """With repeats and self-loops. The last two nodes are isolated."""
    edges = torch.randint(NODES - 2, (2, 30), generator=torch.Generator().manual_seed(0))
    return torch.cat([edges, edges[:, :3], torch.tensor([[1, 4], [1, 4]])], 1).to(device)


def rewritten(function, **options):
    """Under our rewriting alone, which takes a fraction of Inductor's time."""

    def backend(module, inputs):
        findings = rewrite(module)
        return lambda *arguments: (report(findings), module(*arguments))[1]

    torch.compiler.reset()
    return torch.compile(function, backend=backend, **options)


def outcome(function, inputs, parameters=(), orders=1):
    """The results, and their derivatives by every floating-point input."""
    is_float = lambda x: torch.is_tensor(x) and x.is_floating_point()  # noqa: E731
    inputs = torch.utils._pytree.tree_map_only(
        is_float, lambda x: x.detach().clone().requires_grad_(orders > 0), inputs
    )
    leaves = [*filter(is_float, torch.utils._pytree.tree_leaves(inputs)), *parameters]
    torch.manual_seed(0)
    seen = terms = list(as_tuple(function(*inputs)))
    for order in range(orders):
        terms = [term for term in terms if term.requires_grad]
        if terms:
            total = sum(
                (term * rows(*term.shape, device=term.device).add(2).to(term))
                .nan_to_num(0, 0, 0)
                .sin()
                .sum()
                for term in terms
            )
            terms = torch.autograd.grad(
                total, leaves, create_graph=order + 1 < orders, materialize_grads=True
            )
            seen = [*seen, *terms]
    return [tensor.detach() for tensor in seen]


def findings_of(ours, stock, *inputs, orders=1, **tolerances):
    """After checking that the two agree."""

    def run(function):
        module = function if isinstance(function, torch.nn.Module) else torch.nn.Module()
        return outcome(
            function, inputs, [p for p in module.parameters() if p.requires_grad], orders
        )

    expected = run(stock)
    with watched() as findings:
        assert_close(run(ours), expected, equal_nan=True, **tolerances)
    return findings


def operators(findings):
    return {finding.operator for finding in findings if not finding.reason}


def reasons(findings):
    return {finding.reason for finding in findings if finding.reason}
