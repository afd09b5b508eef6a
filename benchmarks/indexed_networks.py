"""Networks of PyTorch Geometric and a recommender, with random weights and data."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

WIDTH = 64
Network = tuple[nn.Module, tuple[Tensor, ...]]


class Propagation(nn.Module):
    """APPNP: a linear layer, and then steps of personalised PageRank."""

    def __init__(self, inputs: int, outputs: int, num_layers: int) -> None:
        from torch_geometric.nn import APPNP

        super().__init__()
        self.linear, self.steps = nn.Linear(inputs, outputs), APPNP(5 * num_layers, alpha=0.1)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.steps(self.linear(x), edges)


def _on_one_graph(
    name: str,
    scale: float,
    graph: tuple[int, int, int] = (20_000, 300_000, WIDTH),
    **options: object,
) -> Network:
    """Two layers. The graph has that many nodes and shuffled edges, and that width."""
    from torch_geometric.nn import models

    nodes, edges, width = int(graph[0] * scale), int(graph[1] * scale), graph[2]
    kind = Propagation if name == "APPNP" else getattr(models, name)
    model = kind(width, width, num_layers=2, **options)
    return model, (torch.randn(nodes, width), torch.randint(nodes, (2, edges)))


class GraphClassifier(nn.Module):
    def __init__(self) -> None:
        from torch_geometric.nn import GIN, aggr

        super().__init__()
        self.layers, self.pool = GIN(WIDTH, WIDTH, num_layers=3), aggr.SumAggregation()
        self.head = nn.Linear(WIDTH, 2)

    def forward(self, x: Tensor, edges: Tensor, graph_of_node: Tensor) -> Tensor:
        return self.head(self.pool(self.layers(x, edges), graph_of_node))


def _on_small_graphs(scale: float) -> Network:
    """512 graphs, each of 30 nodes and 120 edges."""
    graphs = int(512 * scale)
    edges = torch.randint(30, (2, graphs, 120)) + 30 * torch.arange(graphs)[:, None]
    nodes = torch.randn(30 * graphs, WIDTH)
    return GraphClassifier(), (nodes, edges.flatten(1), torch.arange(30 * graphs) // 30)


def _on_molecules(scale: float) -> Network:
    """128 molecules of 20 atoms, each of which meets every other."""
    from torch_geometric.nn import SchNet

    molecules = int(128 * scale)
    pairs = torch.ones(20, 20).fill_diagonal_(0).nonzero().T
    edges = (pairs[:, None] + 20 * torch.arange(molecules)[:, None]).flatten(1)

    def neighbours(positions: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        return edges, (positions[edges[0]] - positions[edges[1]]).norm(dim=-1)

    model = SchNet(WIDTH, WIDTH, num_interactions=3, interaction_graph=neighbours)
    atoms = torch.arange(20 * molecules)
    return model, (torch.randint(1, 10, atoms.shape), torch.randn(len(atoms), 3), atoms // 20)


class Recommender(nn.Module):
    """A table for each feature, of which every other weighs its items. Gradients are dense."""

    def __init__(self, features: int, items: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(items, WIDTH, mode="mean" if number % 2 else "sum")
            for number in range(features)
        )
        self.head = nn.Sequential(
            nn.Linear(features * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1)
        )

    def forward(self, items: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
        bags = [
            table(own, offsets, weights if table.mode == "sum" else None)
            for table, own in zip(self.tables, items, strict=True)
        ]
        return self.head(torch.cat(bags, 1))


def _on_histories(scale: float) -> Network:
    """4,096 users, with about 30 items from each of four tables of 50,000."""
    users, items = int(4096 * scale), int(50_000 * scale)
    lengths = torch.randint(1, 60, (users,))
    count = int(lengths.sum())
    inputs = (torch.randint(items, (4, count)), lengths.cumsum(0) - lengths, torch.rand(count))
    return Recommender(4, items), inputs


NETWORKS: dict[str, Callable[[float], Network]] = {
    "gcn": partial(_on_one_graph, "GCN"),
    "sage_mean": partial(_on_one_graph, "GraphSAGE", aggr="mean"),
    "sage_max": partial(_on_one_graph, "GraphSAGE", aggr="max"),
    "gat": partial(_on_one_graph, "GAT", heads=4),
    "gin": _on_small_graphs,
    "schnet": _on_molecules,
    "recommender": _on_histories,
}

_on_a_wide_graph = partial(_on_one_graph, graph=(30_000, 360_000, 128))
WIDE_NETWORKS: dict[str, Callable[[float], Network]] = {
    "wide_gcn": partial(_on_a_wide_graph, "GCN"),
    "wide_sage_mean": partial(_on_a_wide_graph, "GraphSAGE", aggr="mean"),
    "wide_sage_max": partial(_on_a_wide_graph, "GraphSAGE", aggr="max"),
    "wide_gat": partial(_on_a_wide_graph, "GAT", heads=4),
    "wide_appnp": partial(_on_a_wide_graph, "APPNP"),
}


def network(name: str, scale: float = 1) -> Network:
    """The model and its inputs. `scale` multiplies the amount of data."""
    torch.manual_seed(0)
    return (NETWORKS | WIDE_NETWORKS)[name](scale)
