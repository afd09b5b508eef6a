"""`import torch_scatter` finds ours after one line, and not before."""

import importlib.metadata

import pytest

from tests.support.helpers import needs_torchscript
from tests.support.processes import ROOT, run_python, run_script

SUBMODULES = """
import importlib.util, pickle, sys, torch
import torch_ops
assert "torch_scatter" not in sys.modules

torch_ops.torch_scatter.install()
torch_ops.torch_scatter.install()
import torch_scatter
import torch_scatter.composite.softmax
from torch_scatter.composite import scatter_softmax
from torch_scatter.composite.logsumexp import scatter_logsumexp
from torch_scatter.composite.std import scatter_std
from torch_scatter.scatter import broadcast, scatter_sum
from torch_scatter.segment_coo import gather_coo
from torch_scatter.segment_csr import segment_csr
from torch_scatter.utils import broadcast

assert torch_scatter is torch_ops.torch_scatter and importlib.util.find_spec("torch_scatter")
composites = (scatter_softmax, scatter_logsumexp, scatter_std)
for function in (*composites, scatter_sum, gather_coo, segment_csr):
    assert getattr(torch_scatter, function.__name__) is function
assert pickle.loads(b"ctorch_scatter.scatter\\nscatter_sum\\n.") is scatter_sum
sums = torch_scatter.scatter(torch.ones(2), torch.tensor([1, 1]))
print(torch_scatter.__version__, sums.tolist())
print(broadcast(torch.tensor([0, 1]), torch.ones(2, 2), -2).tolist())
"""

TOO_LATE = """
import sys, types, torch_ops
sys.modules["torch_scatter"] = other = types.ModuleType("torch_scatter")
try:
    torch_ops.torch_scatter.install()
except RuntimeError as error:
    print(error, sys.modules["torch_scatter"] is other, "torch_scatter.utils" in sys.modules)
"""

UNDER_PYG = """
import torch, torch_ops
torch_ops.torch_scatter.install()
import torch_geometric as pyg
from torch_geometric.utils._scatter import scatter_argmax
from tests.support.helpers import operators_run_by

assert pyg.typing.WITH_TORCH_SCATTER
torch.manual_seed(0)
x = torch.randn(9, 4, dtype=torch.float64, requires_grad=True)
batch, ptr = torch.tensor([0] * 4 + [2] * 5), torch.tensor([0, 4, 4, 9])
edges = torch.randint(9, (2, 30))
adjacency = pyg.utils.to_torch_csr_tensor(pyg.utils.coalesce(edges), size=9)
attention = pyg.nn.GATConv(4, 2, heads=2, add_self_loops=False).double()
calls = [
    *(lambda r=r: pyg.utils.segment(x, ptr, r) for r in ("sum", "mean", "min", "max")),
    lambda: pyg.utils.softmax(x, ptr=ptr),
    lambda: scatter_argmax(x[:, 0], batch // 2),
    lambda: pyg.nn.aggr.SoftmaxAggregation()(x, ptr=ptr),
    lambda: pyg.nn.aggr.MaxAggregation()(x, ptr=ptr),
    lambda: attention(x, adjacency),
]


def outcome(call):
    result = call()
    return [result, *(torch.autograd.grad(result.exp().sum(), x) if result.requires_grad else ())]


for call in calls:
    pyg.typing.WITH_TORCH_SCATTER = False
    expected = outcome(call)
    pyg.typing.WITH_TORCH_SCATTER = True
    torch.testing.assert_close(outcome(call), expected)
    print(any(name.startswith("torch_ops::scatter") for name in operators_run_by(call)))
scripted = torch.jit.script(pyg.nn.GCNConv(4, 2).double())
assert scripted(x, edges).shape == (9, 2)
torch.testing.assert_close(torch.jit.script(pyg.utils.segment)(x, ptr, "max"), calls[3]())


class OwnLayer(pyg.nn.MessagePassing):
    def forward(self, x, edges):
        return self.propagate(edges, x=x)

    def aggregate(self, inputs, index, dim_size):
        import torch_scatter
        return torch_scatter.scatter(inputs, index, 0, dim_size=dim_size, reduce="mean")


torch_ops._fusion.messages.FEWEST_ELEMENTS["cpu"] = 0
expected = pyg.nn.SimpleConv("mean")(x, edges)
for layer in (OwnLayer(), torch_ops.pyg.fuse(OwnLayer())):
    torch.testing.assert_close(layer(x, edges), expected)
"""


def test_the_package_and_its_submodules_are_found():
    assert run_script(SUBMODULES).splitlines() == ["2.1.2 [0.0, 2.0]", "[[0, 0], [1, 1]]"]


def test_another_torch_scatter_is_not_half_replaced():
    printed = run_script(TOO_LATE)
    assert "must come before the first import of torch_scatter" in printed
    assert printed.endswith("True False\n")


@needs_torchscript  # as PyG does
@pytest.mark.slow
def test_pyg_calls_ours_and_gives_its_own_results(tmp_path):
    (script := tmp_path / "under_pyg.py").write_text(UNDER_PYG)  # PyG reads a layer's source
    assert run_python(script).split() == ["True"] * 9


def test_no_package_of_that_name_is_shipped():
    assert not (ROOT / "torch_scatter").exists()
    assert importlib.metadata.distribution("torch_ops").read_text("top_level.txt") == "torch_ops\n"
