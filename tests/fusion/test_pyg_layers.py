"""PyG's layers give the same results and derivatives by either route, and fuse if they can."""

import copy

import pytest
import torch

import torch_ops
from tests.fusion.comparison import (
    NODES,
    WIDTH,
    findings_of,
    operators,
    rewritten,
    rows,
    some_edges,
)
from tests.fusion.layers import LAYERS, MAX, SOFTMAX, SUM, nn
from tests.support.helpers import operators_run_by

each_layer = pytest.mark.parametrize("name", LAYERS)
ROUTES = {"fuse": torch_ops.pyg.fuse, "backend": rewritten}
each_route = pytest.mark.parametrize(
    "route", ["fuse", pytest.param("backend", marks=pytest.mark.compiles)]
)


def compared(name, route, device, edges, orders=1):
    stock = LAYERS[name].make().double().to(device)
    inputs = LAYERS[name].inputs(rows(NODES, WIDTH, device=device), edges.to(device))
    return findings_of(ROUTES[route](copy.deepcopy(stock)), stock, *inputs, orders=orders)


@each_layer
@each_route
@pytest.mark.may_launch_nothing
def test_a_layer_comes_to_its_operators(device, name, route):
    findings = compared(name, route, device, some_edges(), orders=2)
    assert operators(findings) >= LAYERS[name].operators
    if not LAYERS[name].operators:
        assert findings
        assert route == "fuse" or not operators(findings)


@each_layer
def test_inference_runs_the_operators_that_it_reports(name):
    stock = LAYERS[name].make().double().eval()
    ours, found = torch_ops.pyg.fuse(copy.deepcopy(stock)), []
    inputs = LAYERS[name].inputs(rows(NODES, WIDTH), some_edges())
    with torch.inference_mode():
        ran = operators_run_by(lambda: found.extend(findings_of(ours, stock, *inputs, orders=0)))
    assert operators(found) >= LAYERS[name].operators
    assert ("torch_ops::_edge_sum" in ran) == (SUM in operators(found))
    assert ("torch_ops::_edge_extreme" in ran) >= (MAX in operators(found))
    assert ("torch_ops::_scatter_softmax" in ran) == (SOFTMAX in operators(found))


@pytest.mark.parametrize("name", [name for name in LAYERS if name != "SAGE median"])
@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.may_launch_nothing
def test_no_edges_or_one(device, name, count):
    compared(name, "fuse", device, some_edges()[:, :count])


@pytest.mark.parametrize("name", ["GCN", "SAGE max", "GAT bipartite", "GraphConv mean"])
@pytest.mark.parametrize("count", [0, 1])
def test_no_edges_or_one_in_a_graph(name, count):
    compared(name, "backend", "cpu", some_edges()[:, :count])


@each_route
@pytest.mark.parametrize("kind", ["HeteroConv", "to_hetero", "HANConv", "HGTConv"])
def test_heterogeneous_graphs(device, route, kind):
    relations = [("user", "buys", "item"), ("item", "of", "user"), ("user", "knows", "user")]
    if kind == "HeteroConv":
        layers = [nn.SAGEConv(WIDTH, 3, "max"), nn.GATConv((WIDTH, WIDTH), 3, add_self_loops=False)]
        stock = nn.HeteroConv(dict(zip(relations, [*layers, nn.GCNConv(WIDTH, 3)], strict=True)))
    elif kind != "to_hetero":
        stock = getattr(nn, kind)(WIDTH, WIDTH, (["user", "item"], relations), heads=2)
    else:
        stock = nn.to_hetero(nn.GraphSAGE(WIDTH, 3, 2, aggr="max"), (["user", "item"], relations))

    class Flat(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, users, items):
            return tuple(self.model({"user": users, "item": items}, edges).values())

    edges, stock = dict.fromkeys(relations, some_edges(device)), Flat(stock).double().to(device)
    nodes = rows(NODES, WIDTH, device=device), rows(NODES + 2, WIDTH, device=device, seed=1)
    found = operators(findings_of(ROUTES[route](copy.deepcopy(stock)), stock, *nodes))
    assert found >= {"HeteroConv": {MAX, SUM, SOFTMAX}, "to_hetero": {MAX}}.get(
        kind, {SUM, SOFTMAX}
    )


@each_route
@pytest.mark.parametrize("name", ["GCN", "GAT", "SAGE max"])
def test_autocast(device, route, name):
    class Cast(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = LAYERS[name].make()

        def forward(self, x, edges):
            with torch.autocast(device, torch.bfloat16):
                return self.layer(x, edges)

    stock, x = Cast().to(device), rows(NODES, WIDTH, device=device).float()
    ours = ROUTES[route](copy.deepcopy(stock))
    findings = findings_of(ours, stock, x, some_edges(device), atol=0.15, rtol=0.05)
    assert operators(findings) >= LAYERS[name].operators - {SOFTMAX}
