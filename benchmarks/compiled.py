"""Whole networks under torch.compile: the converted model beside the stock one."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

import torch_ops
from benchmarks.networks import network

SECONDS_PER_ROUND = 15
NAMES = ["squeezenet1_1", "resnet18", "googlenet"]


@dataclass(frozen=True)
class Network:
    name: str
    trains: bool

    @property
    def label(self) -> str:
        return self.name + " train" * self.trains

    def step(self, model: torch.nn.Module, images: torch.Tensor) -> Callable[[], torch.Tensor]:
        compiled = torch.compile(model, fullgraph=True, dynamic=False)

        def run() -> torch.Tensor:
            with torch.set_grad_enabled(self.trains):
                logits = compiled(images)
            if self.trains:
                torch.autograd.grad(logits.sum(), list(model.parameters()))
            return logits.detach()

        return run

    def seconds(self, rounds: int) -> tuple[list[float], list[float]]:
        """Stock's times and ours. The two take turns, so each pair meets the same disturbances."""
        torch.compiler.reset()
        # The caches do not know which torch_ops made a graph.
        torch._inductor.config.fx_graph_cache = False
        torch._functorch.config.enable_autograd_cache = False
        stock, images = network(self.name)
        stock.eval()
        steps = [self.step(m, images) for m in (stock, torch_ops.convert(copy.deepcopy(stock)))]
        torch.testing.assert_close(steps[1](), steps[0](), rtol=1e-4, atol=1e-4)

        times: tuple[list[float], list[float]] = ([], [])
        deadline = time.perf_counter() + rounds * SECONDS_PER_ROUND
        while time.perf_counter() < deadline:
            for step, taken in zip(steps, times, strict=True):
                start = time.perf_counter()
                step()
                taken.append(time.perf_counter() - start)
        return times


NETWORKS = [Network(name, trains) for trains in (False, True) for name in NAMES]
