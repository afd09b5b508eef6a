"""Accelerates torchvision's GoogLeNet and fuses a graph network, and shows what each gained. Then
trains a small network of our modules on handwritten digits, with a gradient penalty, and deploys it
by each route there is.
With --device cuda it only trains, after checking its first losses against the CPU's.

The digits are the UCI set by E. Alpaydin and C. Kaynak, as scikit-learn bundles it.
"""

import argparse
import copy
import sys
import tempfile
import time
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
COMPARED = 3
REQUIRED_ACCURACY = 0.95


def accelerate_a_stock_network() -> None:
    from torchvision.models import googlenet  # which nothing else here needs

    model = googlenet(aux_logits=False, init_weights=False).eval()
    image = torch.rand(1, 3, 224, 224)
    torch.optim.swa_utils.update_bn([image], model)  # or the untrained logits would ignore it
    kernels = torch_ops.build_info()["cpu_capability"]
    print(f"GoogLeNet with random weights, on {torch.get_num_threads()} threads with {kernels}\n")
    print(torch_ops.explain(model, image))
    stock = model(image)
    with torch_ops.accelerate():
        accelerated = model(image)
    torch.testing.assert_close(accelerated, stock)
    print(f"Under accelerate(), logits differ by at most {(accelerated - stock).abs().max():.1g}")


def fuse_a_graph_network() -> None:
    if not hasattr(torch.jit, "script"):
        return print("\nPyTorch Geometric cannot be imported with this PyTorch.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it uses TorchScript
        from torch_geometric.nn import GCN

    model = GCN(128, 128, num_layers=2)
    nodes, edges = torch.randn(30_000, 128), torch.randint(30_000, (2, 360_000))

    def time_training(title: str) -> Tensor:
        seconds = []
        for _ in range(4):
            start = time.perf_counter()
            loss = model(nodes, edges).square().mean()
            gradients = torch.autograd.grad(loss, list(model.parameters()))
            seconds.append(time.perf_counter() - start)
        print(f"{title:32}{min(seconds) * 1e3:5.0f} ms a training step, loss {loss.item():.6f}")
        return torch.cat([gradient.flatten() for gradient in gradients])

    print("\nA GCN of PyTorch Geometric's, on 30,000 nodes and 360,000 edges\n", flush=True)
    stock = time_training("As it comes")
    torch_ops.pyg.fuse(model)
    torch.testing.assert_close(time_training("After torch_ops.pyg.fuse(model)"), stock)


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
        chosen = torch_ops.gather(places, strongest, batch_dims=1, out_of_range="assert")
        return self.classifier(chosen.mean(1))


def accuracy(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    with torch.no_grad():
        return (model(images).argmax(1) == labels).float().mean().item()


def step(
    model: nn.Module, optimizer: torch.optim.Optimizer, images: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the loss and the penalty."""
    images = images.detach().requires_grad_()
    loss = F.cross_entropy(model(images), labels)
    # Training on the gradient's size takes the gradient of every operator's gradient.
    (slope,) = torch.autograd.grad(loss * len(images), images, create_graph=True)
    penalty = slope.square().sum() / len(images)
    optimizer.zero_grad()
    (loss + PENALTY * penalty).backward()
    optimizer.step()
    return loss.detach(), penalty.detach()


def compare_with_the_cpu(model: nn.Module, images: Tensor, labels: Tensor, device: str) -> None:
    # Noise breaks the ties of a blank background, which convolutions could round either way.
    images = images + torch.randn_like(images) / 100
    runs = []
    for where in (device, "cpu"):
        twin = copy.deepcopy(model).to(where)
        optimizer = torch.optim.SGD(twin.parameters(), lr=0.1)
        batch = images.to(where), labels.to(where)
        runs.append([[n.item() for n in step(twin, optimizer, *batch)] for _ in range(COMPARED)])
    for (loss, penalty), (cpu_loss, cpu_penalty) in zip(*runs, strict=True):
        print(
            f"loss {loss:.5f} (CPU {cpu_loss:.5f})  penalty {penalty:.5f} (CPU {cpu_penalty:.5f})"
        )
    torch.testing.assert_close(*runs, rtol=1e-3, atol=0)
    print(f"The first {COMPARED} losses match the CPU's.", flush=True)


def train(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    """Returns the accuracy on the held-out digits."""
    held_out, kept = torch.randperm(len(images)).tensor_split([HELD_OUT])
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, EPOCHS * len(kept.split(BATCH)))
    for epoch in range(1, EPOCHS + 1):
        for batch in kept[torch.randperm(len(kept))].split(BATCH):
            loss, penalty = step(model, optimizer, images[batch], labels[batch])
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu, or a GPU such as cuda")
    parser.add_argument("--quick", action="store_true", help="only the check, on a few digits")
    options = parser.parse_args()
    device, is_whole = options.device, options.device == "cpu" and not options.quick
    if device != "cpu" and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    torch.manual_seed(0)
    if is_whole:
        accelerate_a_stock_network()
        fuse_a_graph_network()
    print(f"\nTraining with a gradient penalty, on {device}", flush=True)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 8 - 1
    labels, model = torch.tensor(digits.target), Network()
    if not is_whole:
        count = 8 if options.quick else BATCH
        with torch.backends.cudnn.flags(enabled=False):  # it would round to TensorFloat-32
            compare_with_the_cpu(model, images[:count], labels[:count], device)
    if options.quick:
        return
    score = train(model.to(device), images.to(device), labels.to(device))
    if is_whole:
        deploy(model.eval(), images)
    if score < REQUIRED_ACCURACY:
        sys.exit(f"The held-out accuracy, {score:.1%}, is below {REQUIRED_ACCURACY:.0%}.")


if __name__ == "__main__":
    main()
