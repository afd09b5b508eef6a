"""A fused model is still the model that it was, wherever it goes."""

import copy
import io
import pickle
import sys

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import torch_ops
from tests.fusion.comparison import (
    NODES,
    WIDTH,
    findings_of,
    import_pyg,
    operators,
    reasons,
    rows,
    some_edges,
)
from tests.support.processes import run_python
from torch_ops._fusion.findings import watched

pyg = import_pyg()
X, EDGES = rows(NODES, WIDTH).float(), some_edges()
OPERATORS = {"gather_scatter(max)", "gather_scatter(sum)", "scatter_softmax"}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = pyg.nn.SAGEConv(WIDTH, WIDTH, "max")
        self.second = pyg.nn.GATConv(WIDTH, 2, heads=2, add_self_loops=False)

    def forward(self, x, edges):
        return self.second(self.first(x, edges).relu(), edges)


@pytest.fixture
def models():
    """The fused one, and stock."""
    stock = Model()
    return torch_ops.pyg.fuse(copy.deepcopy(stock)), stock


def test_it_works_in_place_and_only_once():
    model = Model()
    kinds, state = [type(module) for module in model.modules()], list(model.state_dict())
    assert torch_ops.pyg.fuse(torch_ops.pyg.fuse(model)) is model
    assert [type(module) for module in model.modules()] == kinds
    assert list(model.state_dict()) == state
    with watched() as findings:
        assert type(model(X, EDGES)) is torch.Tensor
    assert sorted(finding.operator for finding in findings) == sorted(OPERATORS)


def saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("route", [copy.copy, copy.deepcopy, saved_and_loaded])
def test_a_copy_is_fused(models, route):
    assert operators(findings_of(route(models[0]), models[1], X, EDGES)) == OPERATORS


def test_a_pickle_names_only_the_two_hooks(models):
    words = pickle.dumps(models[0], protocol=0).decode("latin-1").split("\n")
    named = {words[i + 1] for i, word in enumerate(words) if "torch_ops" in word}
    assert named == {"_begin", "_end"}


def exported(model, strict):
    program = torch.export.export(model, (X, EDGES), strict=strict)
    assert "torch_ops" not in str(program.graph)
    return program.module()


CAPTURES = {
    "export": lambda model: exported(model, strict=False),
    "strict export": lambda model: exported(model, strict=True),
    "trace": lambda model: torch.jit.trace(model, (X, EDGES)),
    "make_fx": lambda model: make_fx(model)(X, EDGES),
    "compile": lambda model: torch.compile(model, backend="aot_eager", fullgraph=True),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("route", CAPTURES)
def test_it_can_be_captured(models, route):
    x, edges = X.flip(0), EDGES.flip(0)
    assert_close(CAPTURES[route](models[0])(x, edges), models[1](x, edges))


def test_it_can_be_scripted():
    stock = pyg.nn.SAGEConv(WIDTH, 2, "max")
    assert_close(
        torch.jit.script(torch_ops.pyg.fuse(copy.deepcopy(stock)))(X, EDGES), stock(X, EDGES)
    )


def test_it_can_be_exported_to_onnx(models):
    program = torch.onnx.export(models[0].eval(), (X, EDGES), dynamo=True, verbose=False)
    assert_close(program(X, EDGES)[0], models[1](X, EDGES))


def test_function_transforms_and_forward_mode(models):
    def results(model):
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(model(forward_ad.make_dual(X, X + 1), EDGES)).tangent
        slope = torch.func.grad(lambda x: model(x, EDGES).square().sum())
        return tangent, torch.vmap(slope)(torch.stack([X, -X]))

    assert_close(*map(results, models))


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint(models, use_reentrant):
    def gradient(model):
        x = X.clone().requires_grad_()
        checkpoint(model, x, EDGES, use_reentrant=use_reentrant).square().sum().backward()
        return x.grad

    with watched() as findings:
        assert_close(*map(gradient, models))
    assert operators(findings) == OPERATORS


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("route", ["fuse", "backend"])
def test_compiled_autograd(models, route):
    ours = models[0] if route == "fuse" else torch.compile(models[1], backend="torch_ops")
    x, graphs = X.clone().requires_grad_(), []
    (expected,) = torch.autograd.grad(models[1](x, EDGES).square().sum(), x)
    with watched() as findings:
        loss = ours(x, EDGES).square().sum()

    def compiler(graph):
        graphs.append(graph)
        return torch.compile(graph, backend="aot_eager")

    with torch._dynamo.compiled_autograd._enable(compiler):
        loss.backward()
    assert (operators(findings), len(graphs)) == (OPERATORS, 1)
    assert_close(x.grad, expected)


def test_hooks_see_real_messages(models):
    seen = []
    models[0].first.register_message_forward_hook(lambda layer, inputs, out: seen.append(type(out)))
    assert reasons(findings_of(*models, X, EDGES)) == {"it has hooks"}
    assert seen == [torch.Tensor]


def test_explain_mode_runs_as_before_and_ends(models):
    for model in models:
        pyg.explain.algorithm.utils.set_masks(
            model, torch.rand(EDGES.size(1), generator=torch.Generator().manual_seed(0)), EDGES
        )
    findings = findings_of(*models, X, EDGES)
    assert (operators(findings), reasons(findings)) == (set(), {"it is in explain mode"})
    for model in models:
        pyg.explain.algorithm.utils.clear_masks(model)
    assert operators(findings_of(*models, X, EDGES)) == OPERATORS


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "adjacency", [pyg.utils.to_torch_csr_tensor, pyg.utils.to_torch_coo_tensor, pyg.EdgeIndex]
)
def test_other_adjacencies_run_as_before(adjacency):
    stock = pyg.nn.SAGEConv(WIDTH, 2)
    ours = torch_ops.pyg.fuse(copy.deepcopy(stock))
    edges = adjacency(torch.cat([EDGES, torch.tensor([[NODES - 1]] * 2)], 1))
    with watched() as findings:
        assert_close(ours(X, edges), stock(X, edges))
    assert reasons(findings) == {"its edges are not a plain tensor"}


def test_a_layer_that_goes_a_few_channels_at_a_time():
    stock = pyg.nn.GCNConv(WIDTH, WIDTH, decomposed_layers=2)
    ours = torch_ops.pyg.fuse(copy.deepcopy(stock))
    assert operators(findings_of(ours, stock, X, EDGES)) == {"gather_scatter(sum)"}


def test_a_pyg_that_scatters_in_another_way_costs_only_speed(models, monkeypatch):
    def scatter(src, index, dim, dim_size, reduce):
        groups = [src[index == node] for node in range(dim_size)]
        reduced = torch.amax if reduce == "max" else torch.sum
        return torch.stack(
            [reduced(g, 0) if len(g) else src.new_zeros(src.shape[1:]) for g in groups]
        )

    monkeypatch.setattr(sys.modules["torch_geometric.nn.aggr.base"], "scatter", scatter)
    assert operators(findings_of(*models, X, EDGES)) == {"scatter_softmax"}


def test_a_pyg_without_hooks_is_left_alone(monkeypatch):
    monkeypatch.delattr(pyg.nn.MessagePassing, "register_propagate_forward_hook")
    stock = pyg.nn.GCNConv(WIDTH, 2)
    assert findings_of(torch_ops.pyg.fuse(copy.deepcopy(stock)), stock, X, EDGES) == []


@pytest.mark.usual_sizes
@pytest.mark.parametrize(("count", "found"), [(4095, "too small to gain"), (4096, "")])
def test_small_graphs_stay_with_stock(count, found):
    layer = torch_ops.pyg.fuse(pyg.nn.SimpleConv())
    with watched() as findings:
        layer(torch.ones(500, 64), torch.randint(500, (2, count)))
    assert [finding.reason for finding in findings] == [found]


def test_a_large_table_is_not_copied_for_a_few_edges():
    layer = torch_ops.pyg.fuse(pyg.nn.SimpleConv())
    with watched() as findings:
        layer((torch.ones(500, 4), torch.ones(9, 4)), EDGES)
    assert reasons(findings) == {"stock is as fast here"}


def test_explain_shows_what_was_fused_and_why_not():
    class Mixed(Model):
        def __init__(self):
            super().__init__()
            self.first = pyg.nn.EdgeConv(torch.nn.Linear(2 * WIDTH, WIDTH))

    report = torch_ops.explain(torch_ops.pyg.fuse(Mixed()), X, EDGES)
    assert str(report).splitlines()[:5] == [
        "layer     what                count  outcome",
        "EdgeConv  messages of 35x4        2  not fused: they go through sub",
        "GATConv   softmax of 35x2         1  runs scatter_softmax",
        "GATConv   messages of 35x2x2      1  runs gather_scatter(sum)",
        "",
    ]


def test_explain_compares_with_the_unfused_model():
    layer, x = torch_ops.pyg.fuse(pyg.nn.SimpleConv("max")), torch.randn(NODES, 256)
    report = torch_ops.explain(layer, x.requires_grad_(), EDGES)
    assert report.accelerated_saved_bytes < EDGES.size(1) * 256 * 4 < report.stock_saved_bytes


def test_importing_torch_ops_does_not_import_pyg():
    script = "import sys, torch, torch_ops; torch_ops.pyg.fuse(torch.nn.ReLU())"
    modules = run_python("-c", f"{script}; print(*sys.modules)").split()
    assert "torch_ops.pyg" in modules
    assert "torch_geometric" not in modules


def test_what_is_not_a_model_is_refused():
    with pytest.raises(TypeError, match=r"fuse: model must be a torch.nn.Module, but got list"):
        torch_ops.pyg.fuse([Model()])
