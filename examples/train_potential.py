"""Trains a small interatomic potential on energies and forces, and checks it against stock PyTorch.

A force is the gradient of the energy, so learning from forces takes a second derivative through
the message passing. The data are jiggled clusters of atoms with Morse bonds.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

import torch_ops

CLUSTERS, SIDE, CUTOFF = 32, 3, 2.0
HEADS, WIDTH, BASIS = 8, 8, 16

Passing = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def fused(x: Tensor, sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return torch_ops.gather_scatter(x, sources, targets, len(x), weights=weights)


def stock(x: Tensor, sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return torch.zeros_like(x).index_add(0, targets, x[sources] * weights[..., None])


class Clusters(NamedTuple):
    positions: Tensor
    sources: Tensor
    targets: Tensor

    def distances(self) -> Tensor:
        return (self.positions[self.sources] - self.positions[self.targets]).norm(dim=1)

    def energies_and_forces(self, of_atoms: Tensor) -> tuple[Tensor, Tensor]:
        (gradient,) = torch.autograd.grad(of_atoms.sum(), self.positions, create_graph=True)
        return of_atoms.view(CLUSTERS, -1).mean(1), -gradient


def make_clusters() -> Clusters:
    grid = torch.cartesian_prod(*[torch.arange(float(SIDE))] * 3)
    positions = 1.1 * grid + 0.1 * torch.randn(CLUSTERS, *grid.shape)
    distances = torch.cdist(positions, positions) + CUTOFF * torch.eye(len(grid))
    cluster, source, target = (distances < CUTOFF).nonzero().T
    first = cluster * len(grid)
    return Clusters(positions.flatten(0, 1).requires_grad_(), first + source, first + target)


def fading(distances: Tensor) -> Tensor:
    return (distances * (torch.pi / CUTOFF)).cos().add(1) / 2


def morse(clusters: Clusters) -> tuple[Tensor, Tensor]:
    distances = clusters.distances()
    bonds = ((1 - (-2 * (distances - 1.1)).exp()).square() - 1) * fading(distances)
    of_atoms = torch_ops.scatter(bonds, clusters.targets, len(clusters.positions))
    energies, forces = clusters.energies_and_forces(of_atoms)
    return energies.detach(), forces.detach()


class Potential(nn.Module):
    """Each layer weighs the neighbours' features by their distances, as SchNet's do."""

    def __init__(self) -> None:
        super().__init__()
        self.atom = nn.Parameter(torch.randn(HEADS * WIDTH))
        self.filters = nn.ModuleList(nn.Linear(BASIS, HEADS) for _ in range(2))
        self.updates = nn.ModuleList(nn.Linear(HEADS * WIDTH, HEADS * WIDTH) for _ in range(2))
        self.readout = nn.Linear(HEADS * WIDTH, 1)

    def forward(self, clusters: Clusters, passing: Passing) -> tuple[Tensor, Tensor]:
        distances = clusters.distances()[:, None]
        basis = (-20 * (distances - torch.linspace(0.4, CUTOFF, BASIS)).square()).exp()
        x = self.atom.expand(len(clusters.positions), -1)
        for radial, update in zip(self.filters, self.updates, strict=True):
            weights = radial(basis) * fading(distances)
            received = passing(
                x.view(-1, HEADS, WIDTH), clusters.sources, clusters.targets, weights
            )
            x = x + nn.functional.silu(update(received.flatten(1)))
        return clusters.energies_and_forces(self.readout(x))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    steps = parser.parse_args().steps
    torch.manual_seed(0)
    clusters, model = make_clusters(), Potential()
    truth = morse(clusters)

    def errors(passing: Passing) -> list[Tensor]:
        return list(map(nn.functional.mse_loss, model(clusters, passing), truth))

    def check_gradients() -> None:
        parameters = list(model.parameters())
        both = [torch.autograd.grad(sum(errors(way)), parameters) for way in (fused, stock)]
        torch.testing.assert_close(*both, rtol=1e-3, atol=1e-4)
        print("The gradients agree with those of stock PyTorch.")

    check_gradients()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for step in range(steps + 1):
        energy, force = errors(fused)
        if step % max(steps // 4, 1) == 0:
            print(
                f"step {step}: RMS error {energy.sqrt():.3f} in energy, {force.sqrt():.3f} in force"
            )
        optimizer.zero_grad()
        (energy + force).backward()
        optimizer.step()
    check_gradients()


if __name__ == "__main__":
    main()
