"""PyG's layers, each with the operators that it should come to."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import Linear

from tests.fusion.comparison import NODES, WIDTH, import_pyg, rows

nn = import_pyg().nn
W = WIDTH
SUM, MAX, MIN = (f"gather_scatter({reduce})" for reduce in ("sum", "max", "min"))
SOFTMAX, DOT = "scatter_softmax", "gather_dot"


def plain(x, edges):
    return x, edges


def weighted(x, edges):
    return x, edges, rows(edges.size(1), device=x.device, seed=1) + 2


def attributed(x, edges):
    return x, edges, rows(edges.size(1), W, device=x.device, seed=1)


def placed(x, edges):
    return x, rows(NODES, 3, device=x.device, seed=2), edges


def with_start(x, edges):
    return x, x.flip(0), edges


def typed(x, edges):
    return x, edges, edges.sum(0) % 2


def bipartite(x, edges):
    return (x, rows(NODES + 3, W, device=x.device, seed=3)), edges


def batched(x, edges):
    return torch.stack([x, x.flip(0)]), edges


def with_distances(x, edges):
    return *weighted(x, edges), attributed(x, edges)[2]


def filter_convolution():
    return nn.models.schnet.CFConv(W, W, W, Linear(W, W), cutoff=10.0)


def gated():
    """Stock's GRU cell has a kernel that the simulated GPU lacks."""
    layer = nn.GatedGraphConv(W, 2)
    layer.rnn = torch.nn.RNNCell(W, W)
    return layer


class Layer(NamedTuple):
    make: Callable
    operators: set = {SUM}
    inputs: Callable = plain


LAYERS = {
    "GCN": Layer(lambda: nn.GCNConv(W, W)),
    "GCN weighted": Layer(lambda: nn.GCNConv(W, W, improved=True), inputs=weighted),
    "GCN batched": Layer(lambda: nn.GCNConv(W, W), inputs=batched),
    "GCN reversed": Layer(lambda: nn.GCNConv(W, W, flow="target_to_source")),
    "GCN2": Layer(lambda: nn.GCN2Conv(W, 0.1), inputs=with_start),
    "SAGE mean": Layer(lambda: nn.SAGEConv(W, W)),
    "SAGE max": Layer(lambda: nn.SAGEConv(W, W, "max"), {MAX}),
    "SAGE min": Layer(lambda: nn.SAGEConv(W, W, "min"), {MIN}),
    "SAGE projected": Layer(lambda: nn.SAGEConv(W, W, "max", project=True), {MAX}),
    "SAGE bipartite": Layer(lambda: nn.SAGEConv((W, W), W, "max"), {MAX}, bipartite),
    "SAGE batched": Layer(lambda: nn.SAGEConv(W, W, "max"), {MAX}, batched),
    "SAGE sum and max": Layer(lambda: nn.SAGEConv(W, W, ["sum", "max"]), {SUM, MAX}),
    "GIN": Layer(lambda: nn.GINConv(Linear(W, W), train_eps=True)),
    "GraphConv": Layer(lambda: nn.GraphConv(W, W), inputs=weighted),
    "GraphConv mean": Layer(lambda: nn.GraphConv(W, W, "mean"), inputs=weighted),
    "GraphConv max": Layer(lambda: nn.GraphConv(W, W, "max"), {MAX}, weighted),
    "GAT": Layer(lambda: nn.GATConv(W, W, heads=3, dropout=0.25), {SUM, SOFTMAX}),
    "GAT bipartite": Layer(
        lambda: nn.GATConv((W, W), W, 2, add_self_loops=False), {SUM, SOFTMAX}, bipartite
    ),
    "GAT with attributes": Layer(
        lambda: nn.GATConv(W, W, 2, edge_dim=W), {SUM, SOFTMAX}, attributed
    ),
    "GATv2": Layer(lambda: nn.GATv2Conv(W, W, heads=2), {SUM, SOFTMAX}),
    "Transformer": Layer(lambda: nn.TransformerConv(W, W, heads=2), {SUM, SOFTMAX, DOT}),
    "AGNN": Layer(lambda: nn.AGNNConv(), {SUM, SOFTMAX, DOT}),
    "APPNP": Layer(lambda: nn.APPNP(3, 0.1)),
    "Cheb": Layer(lambda: nn.ChebConv(W, W, 3), inputs=weighted),
    "LightGCN": Layer(lambda: nn.LGConv()),
    "SchNet": Layer(filter_convolution, inputs=with_distances),
    "SG": Layer(lambda: nn.SGConv(W, W, 2)),
    "SSG": Layer(lambda: nn.SSGConv(W, W, 0.1, 2)),
    "TAG": Layer(lambda: nn.TAGConv(W, W, 2)),
    "ARMA": Layer(lambda: nn.ARMAConv(W, W, 2, 2)),
    "MixHop": Layer(lambda: nn.MixHopConv(W, W)),
    "GatedGraph": Layer(gated),
    "Simple": Layer(lambda: nn.SimpleConv("min"), {MIN}, weighted),
    "ClusterGCN": Layer(lambda: nn.ClusterGCNConv(W, W)),
    "MF": Layer(lambda: nn.MFConv(W, W)),
    "WL": Layer(lambda: nn.WLConvContinuous(), inputs=weighted),
    "FA": Layer(lambda: nn.FAConv(W), inputs=with_start),
    "RGCN": Layer(lambda: nn.RGCNConv(W, W, 2), inputs=typed),
    "PDN": Layer(lambda: nn.PDNConv(W, W, W, W), inputs=attributed),
    # Their messages or aggregations are of another kind.
    "SAGE median": Layer(lambda: nn.SAGEConv(W, W, nn.aggr.MedianAggregation()), set()),
    "GINE": Layer(lambda: nn.GINEConv(Linear(W, W)), set(), attributed),
    "Edge": Layer(lambda: nn.EdgeConv(Linear(2 * W, W)), set()),
    "NN": Layer(lambda: nn.NNConv(W, W, Linear(W, W * W)), set(), attributed),
    "CG": Layer(lambda: nn.CGConv(W, W), set(), attributed),
    "GMM": Layer(lambda: nn.GMMConv(W, W, W, 2), set(), attributed),
    "FeaSt": Layer(lambda: nn.FeaStConv(W, W, 2), set()),
    "FiLM": Layer(lambda: nn.FiLMConv(W, W), set()),
    "LE": Layer(lambda: nn.LEConv(W, W), set(), weighted),
    "General": Layer(lambda: nn.GeneralConv(W, W), set()),
    "PointNet": Layer(lambda: nn.PointNetConv(Linear(W + 3, W)), set(), placed),
    "PNA": Layer(lambda: nn.PNAConv(W, W, ["max", "mean"], ["identity"], torch.ones(5)), set()),
    # Only some of their work is of our kind.
    "SAGE std": Layer(lambda: nn.SAGEConv(W, W, "std")),
    "GEN": Layer(lambda: nn.GENConv(W, W), {SOFTMAX}),
    "ResGated": Layer(lambda: nn.ResGatedGraphConv(W, W)),
}
