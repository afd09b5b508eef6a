"""Six networks of PyTorch Geometric and a recommender, with random weights and data."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

WIDTH = 64
Network = tuple[nn.Module, tuple[Tensor, ...]]


def _on_one_graph(name: str, scale: float, **options: object) -> Network:
    """Two layers, on 20,000 nodes and 300,000 shuffled edges."""
    from torch_geometric.nn import models

    nodes, edges = int(20_000 * scale), int(300_000 * scale)
    model = getattr(models, name)(WIDTH, WIDTH, num_layers=2, **options)
    return model, (torch.randn(nodes, WIDTH), torch.randint(nodes, (2, edges)))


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


def network(name: str, scale: float = 1) -> Network:
    """The model and its inputs. `scale` multiplies the amount of data."""
    torch.manual_seed(0)
    return NETWORKS[name](scale)
