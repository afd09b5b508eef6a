"""A small stock model that reaches every family of stand-in, by each way of calling."""

import torch
import torch.nn.functional as F
from torch import nn


class OwnPool(nn.AvgPool2d):
    """A subclass, which convert() leaves alone."""


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, 16, 3, padding=1)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.smooth = OwnPool(3, 1, 1)
        self.register_buffer("order", torch.randperm(4096) % 256)
        self.head = nn.Linear(4096, 5)

    def forward(self, x):
        x = self.smooth(self.pool(self.convolution(x).tanh()))
        x = F.pixel_shuffle(torch.max_pool2d(x, 2, 1), 2)
        x = F.adaptive_avg_pool2d(x, 16) + F.adaptive_avg_pool2d(x, 1)
        return self.head(x.flatten(2).index_select(2, self.order)).sum(1)


def images(batch=4):
    return torch.randn(batch, 3, 64, 64, generator=torch.Generator().manual_seed(3))


def gradients(model, x):
    return torch.autograd.grad(model(x).square().sum(), list(model.parameters()))
