"""Trains a small Inception-style network on handwritten digits, with a gradient penalty.
Then deploys it by each route that this PyTorch has, and times pooling beside stock.

The digits are the UCI set by E. Alpaydin and C. Kaynak, as scikit-learn bundles it.
"""

import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import Tensor, nn

import torch_ops

EPOCHS = 12
BATCH = 64
HELD_OUT = 360
PENALTY = 0.05
REQUIRED_ACCURACY = 0.95


def convolution(inputs: int, outputs: int, size: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, padding=size // 2), nn.ReLU())


class Inception(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            [
                convolution(inputs, width, 1),
                convolution(inputs, width, 3),
                nn.Sequential(torch_ops.nn.MaxPool2d(3, 1, "same"), convolution(inputs, width, 1)),
                nn.Sequential(torch_ops.nn.AvgPool2d(3, 1, "same"), convolution(inputs, width, 1)),
            ]
        )
        self.norm = nn.GroupNorm(1, 4 * width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(torch.cat([branch(x) for branch in self.branches], 1))


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            convolution(1, 16, 3),
            Inception(16, 8),
            torch_ops.nn.MaxPool2d(3, 2, "same"),  # pads only after, as TensorFlow does
            Inception(32, 12),
            torch_ops.nn.SpaceToDepth(2),
            convolution(192, 64, 1),
        )
        self.classifier = nn.Linear(64, 10)

    def forward(self, images: Tensor) -> Tensor:
        places = self.features(images).flatten(2).transpose(1, 2)
        strongest = places.sum(2).topk(3).indices
        return self.classifier(torch_ops.gather(places, strongest, batch_dims=1).mean(1))


def accuracy(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    with torch.no_grad():
        return (model(images).argmax(1) == labels).float().mean().item()


def train(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    """Returns the accuracy on the held-out digits."""
    held_out, kept = torch.randperm(len(images)).tensor_split([HELD_OUT])
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, EPOCHS * len(kept.split(BATCH)))
    for epoch in range(1, EPOCHS + 1):
        for batch in kept[torch.randperm(len(kept))].split(BATCH):
            x = images[batch].requires_grad_()
            loss = F.cross_entropy(model(x), labels[batch])
            # Training on the gradient's size takes the gradient of every operator's gradient.
            (slope,) = torch.autograd.grad(loss * len(batch), x, create_graph=True)
            penalty = slope.square().sum() / len(batch)
            optimizer.zero_grad()
            (loss + PENALTY * penalty).backward()
            optimizer.step()
            schedule.step()
        score = accuracy(model, images[held_out], labels[held_out])
        print(
            f"epoch {epoch:2}/{EPOCHS}  loss {loss.item():.3f}  penalty {penalty.item():.3f}  "
            f"held-out accuracy {score:.1%}",
            flush=True,
        )
    return score


def through_export(model: nn.Module, example: Tensor, path: Path) -> Callable[[Tensor], Tensor]:
    torch.export.save(export(model, example), path)
    return torch.export.load(path).module()


def through_aot_inductor(
    model: nn.Module, example: Tensor, path: Path
) -> Callable[[Tensor], Tensor]:
    torch._inductor.aoti_compile_and_package(export(model, example), package_path=str(path))
    return torch._inductor.aoti_load_package(str(path))


def through_torchscript(
    model: nn.Module, example: Tensor, path: Path
) -> Callable[[Tensor], Tensor]:
    torch.jit.script(model).save(path)
    return torch.jit.load(path)


def export(model: nn.Module, example: Tensor) -> torch.export.ExportedProgram:
    return torch.export.export(model, (example,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])


def deploy(model: nn.Module, images: Tensor) -> None:
    """Captures the model with one batch size, and checks it with another."""
    routes = {"torch.export": through_export, "AOTInductor": through_aot_inductor}
    if hasattr(torch.jit, "script"):  # before PyTorch 2.16
        routes["TorchScript"] = through_torchscript
    print(f"\nSaving and reloading, on PyTorch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # PyTorch's notices about its own internals
        original = model(images)
        for name, route in routes.items():
            reloaded = route(model, images[:BATCH].clone(), Path(folder) / f"{name}.pt2")(images)
            torch.testing.assert_close(reloaded, original, rtol=1e-4, atol=1e-4)
            difference = (reloaded - original).abs().max()
            print(f"{name:12} outputs differ by at most {difference:.1g}", flush=True)


def milliseconds(function: Callable[..., Tensor], *arguments: object) -> float:
    return 1e3 * min(timeit.repeat(lambda: function(*arguments), number=1, repeat=10))


def compare_speed() -> None:
    kernels = torch_ops.build_info()["cpu_capability"]
    print(
        f"\nPooling 16x64x112x112 floats, 3x3 with stride 2, on {torch.get_num_threads()} threads "
        f"with the {kernels} kernels"
    )
    for name in ("max_pool2d", "avg_pool2d"):
        for layout in (torch.contiguous_format, torch.channels_last):
            x = torch.rand(16, 64, 112, 112).contiguous(memory_format=layout)
            ours, stock = (milliseconds(getattr(home, name), x, 3, 2, 1) for home in (torch_ops, F))
            print(
                f"{name} {layout!s:24} stock {stock:5.1f} ms  "
                f"torch_ops {ours:4.1f} ms  {stock / ours:4.1f}x"
            )


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 8 - 1
    model = Network()
    score = train(model, images, torch.tensor(digits.target))
    deploy(model.eval(), images)
    compare_speed()
    if score < REQUIRED_ACCURACY:
        sys.exit(f"The held-out accuracy, {score:.1%}, is below {REQUIRED_ACCURACY:.0%}.")


if __name__ == "__main__":
    main()
