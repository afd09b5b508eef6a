"""Twelve networks with random weights, each written for stock PyTorch in its own way."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _block(convolution: type[nn.Module], norm: type[nn.Module], *widths: int) -> nn.Module:
    steps = pairwise(widths)
    layers = [(convolution(a, b, 3, padding=1), norm(b), nn.ReLU(inplace=True)) for a, b in steps]
    return nn.Sequential(*(layer for three in layers for layer in three))


class UNet3d(nn.Module):
    """Three levels down and up, as for segmenting a scan."""

    def __init__(self, widths: tuple[int, ...] = (8, 16, 32, 64)) -> None:
        super().__init__()
        block = partial(_block, nn.Conv3d, nn.BatchNorm3d)
        self.down = nn.ModuleList(block(a, b, b) for a, b in pairwise((1, *widths)))
        self.grow = nn.ModuleList(nn.ConvTranspose3d(2 * n, n, 2, 2) for n in widths[-2::-1])
        self.up = nn.ModuleList(block(2 * n, n, n) for n in widths[-2::-1])
        self.classify = nn.Conv3d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(F.max_pool3d(skips[-1], 2)))
        x = skips.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], 1))
        return self.classify(x)


class PyramidPoolingHead(nn.Module):
    """PSPNet's, for the features of a ResNet-18."""

    def __init__(self, width: int = 512, bins: tuple[int, ...] = (1, 2, 3, 6)) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(n), nn.Conv2d(width, width // 4, 1), nn.ReLU())
            for n in bins
        )
        self.fuse = nn.Sequential(
            nn.Conv2d(2 * width, width // 4, 1), nn.ReLU(), nn.Conv2d(width // 4, 21, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        levels = [F.interpolate(level(x), x.shape[2:], mode="bilinear") for level in self.levels]
        return self.fuse(torch.cat([x, *levels], 1))


def _torchvision(name: str, **options: object) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, **options)


def _timm(name: str) -> nn.Module:
    import timm

    return timm.create_model(name)


_IMAGES = (4, 3, 224, 224)
_ONE_HEAD = {"aux_logits": False, "init_weights": False}

# How to make each, and the shape of its input.
NETWORKS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "resnet18": (partial(_torchvision, "resnet18"), _IMAGES),
    "vgg11": (partial(_torchvision, "vgg11"), _IMAGES),
    "squeezenet1_1": (partial(_torchvision, "squeezenet1_1"), _IMAGES),
    "googlenet": (partial(_torchvision, "googlenet", **_ONE_HEAD), _IMAGES),
    "inception_v3": (partial(_torchvision, "inception_v3", **_ONE_HEAD), (2, 3, 299, 299)),
    "densenet121": (partial(_torchvision, "densenet121"), (2, 3, 224, 224)),
    "mobilenet_v3_small": (partial(_torchvision, "mobilenet_v3_small"), _IMAGES),
    "s3d": (partial(_torchvision, "s3d"), (1, 3, 16, 224, 224)),
    "poolformer_s12": (partial(_timm, "poolformer_s12"), _IMAGES),
    "pnasnet5large": (partial(_timm, "pnasnet5large"), (1, 3, 331, 331)),
    "unet3d": (UNet3d, (1, 1, 64, 64, 64)),
    "pyramid_head": (PyramidPoolingHead, (2, 512, 60, 60)),
}


def _let_pools_show(model: nn.Module, x: Tensor) -> None:
    """Untrained scales and statistics fade activations, until a wrong pool would pass unnoticed."""
    for name, parameter in model.named_parameters():
        if "layer_scale" in name:
            nn.init.constant_(parameter, 0.1)
    torch.optim.swa_utils.update_bn([x], model)


def network(name: str, channels_last: bool = False) -> tuple[nn.Module, Tensor]:
    """The model and an input."""
    make, shape = NETWORKS[name]
    torch.manual_seed(0)
    model, x = make(), torch.rand(shape)
    _let_pools_show(model, x)
    if not channels_last:
        return model, x
    layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
    return model.to(memory_format=layout), x.to(memory_format=layout)
