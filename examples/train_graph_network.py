"""Trains a small graph network with torch_ops and with stock PyTorch, and compares what it costs.

The points lie on noisy lines and in round blobs, and the network learns which is which from each
point's neighbours. A layer takes the maximum over those neighbours, as DGCNN's and PointNet++'s do.
Each version runs in a process of its own, so that their peak memories can be told apart.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch
from torch import Tensor, nn

import torch_ops

SHAPES, POINTS, NEIGHBOURS, WIDTH = 64, 128, 24, 64


class Operators(NamedTuple):
    neighbours_max: Callable[[Tensor, Tensor], Tensor]
    group_mean: Callable[[Tensor, Tensor, int], Tensor]


def stock_mean(x: Tensor, groups: Tensor, count: int) -> Tensor:
    return x.new_zeros(count, x.shape[1]).index_add_(0, groups, x) / groups.bincount()[:, None]


VERSIONS = {
    "stock": Operators(lambda x, neighbours: x[neighbours].max(1).values, stock_mean),
    "torch_ops": Operators(
        lambda x, neighbours: torch_ops.gather_reduce(x, neighbours, reduce="max"),
        lambda x, groups, count: torch_ops.scatter(x, groups, count, reduce="mean"),
    ),
}


def make_clouds() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The points, each one's neighbours and shape, and whether each shape is a line."""
    is_line = torch.arange(SHAPES) % 2
    directions = nn.functional.normalize(torch.randn(SHAPES, 1, 3), dim=2)
    lines = directions * torch.randn(SHAPES, POINTS, 1) + torch.randn(SHAPES, POINTS, 3) / 10
    clouds = torch.where(is_line[:, None, None] == 1, lines, torch.randn(SHAPES, POINTS, 3) / 2)
    nearest = torch.cdist(clouds, clouds).topk(NEIGHBOURS, largest=False).indices
    shapes = torch.arange(SHAPES).repeat_interleave(POINTS)
    return clouds.flatten(0, 1), nearest.flatten(0, 1) + POINTS * shapes[:, None], shapes, is_line


class Network(nn.Module):
    def __init__(self, operators: Operators) -> None:
        super().__init__()
        self.operators = operators
        self.layers = nn.ModuleList(nn.Linear(size, WIDTH) for size in (3, WIDTH, WIDTH))
        self.head = nn.Linear(WIDTH, 2)

    def forward(self, x: Tensor, neighbours: Tensor, shapes: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
            x = self.operators.neighbours_max(x, neighbours) - x
        return self.head(self.operators.group_mean(x, shapes, SHAPES))


def peak_mebibytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10


def train(version: str, steps: int) -> str:
    torch.manual_seed(0)
    *inputs, labels = make_clouds()
    network = Network(VERSIONS[version])
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    memory, start = peak_mebibytes(), time.perf_counter()
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(network(*inputs), labels)
        loss.backward()
        optimizer.step()
    milliseconds = 1000 * (time.perf_counter() - start) / steps
    memory = peak_mebibytes() - memory

    *inputs, labels = make_clouds()
    accuracy = (network(*inputs).argmax(1) == labels).float().mean()
    return (
        f"{version:9}  {milliseconds:6.1f} ms a step  peak memory +{memory:4.0f} MiB  "
        f"last loss {loss.item():.3f}  accuracy on new shapes {accuracy:.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")
    for version in VERSIONS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(train, version, steps).result(), flush=True)


if __name__ == "__main__":
    main()
