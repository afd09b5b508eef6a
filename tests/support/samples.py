"""The one table of operators and sample inputs. A row here gets every cross-cutting test."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch

import torch_ops
from tests.support.helpers import COMPLEX, FLOATS, INTEGERS, MOVABLE, channels_last, ops


@dataclass
class Sample:
    """A call `op(x, *arguments, **options)`. Callable arguments make tensors."""

    op: str
    shape: tuple[int, ...]
    arguments: tuple = ()
    options: dict = field(default_factory=dict)
    layout: Callable = torch.clone

    @property
    def operator(self):
        return getattr(ops, self.op)

    @property
    def dtypes(self):
        return DTYPES[self.op]

    def input(self, device="cpu", dtype=None):
        """Floats are all different, so that a small step does not move a maximum."""
        dtype = dtype or self.dtypes[0]
        generator = torch.Generator().manual_seed(1)
        count = torch.Size(self.shape).numel()
        values = torch.randperm(count, generator=generator).view(self.shape)
        if dtype.is_floating_point or dtype.is_complex:
            values = (values - count / 2) / 8
            values = values + 0.5j * values.flip(-1) if dtype.is_complex else values
        return self.layout(values.to(dtype).to(device))

    def rest(self, device="cpu"):
        return [a().to(device) if callable(a) else a for a in self.arguments]

    def function(self, device="cpu"):
        """Of `x` alone, returning the first result."""
        operator, rest, options = self.operator, self.rest(device), self.options

        def call(x):
            result = operator(x, *rest, **options)
            return result[0] if isinstance(result, tuple) else result

        return call


def indices(shape, low, high, dtype=torch.int64):
    return lambda: torch.randint(
        low, high, shape, generator=torch.Generator().manual_seed(2), dtype=dtype
    )


def plane_input(*shape):
    return lambda: torch.zeros(shape)


DTYPES = {
    "max_pool": FLOATS + INTEGERS,
    "max_pool_with_indices": FLOATS + INTEGERS,
    "depthwise_max_pool": FLOATS + INTEGERS,
    "avg_pool": FLOATS,
    "quantized_avg_pool": [torch.uint8, torch.int8],
    "gather": MOVABLE,
    "gather_nd": MOVABLE,
    "max_pool_grad": FLOATS + COMPLEX + [torch.int64],
    "max_pool_grad_grad": MOVABLE,
    "depth_to_space": MOVABLE,
    "space_to_depth": MOVABLE,
}

SAMPLES = [
    Sample("max_pool", (2, 2, 7), ([3], [2], [2, 1], [2], True)),
    Sample("max_pool", (2, 3, 4, 5), ([3, 2], [2, 1]), {"auto_pad": "same"}, channels_last),
    Sample("max_pool", (2, 3, 4, 3), ([2, 2, 2], [1, 2, 1]), {"auto_pad": "same_lower"}),
    Sample("max_pool_with_indices", (2, 2, 5, 4), ([3, 3], [2, 2], [1, 1])),
    Sample("max_pool_with_indices", (2, 3, 6), ([2], [1]), {}, channels_last),
    Sample("depthwise_max_pool", (2, 6, 2, 3), (3,), {}, channels_last),
    Sample("depthwise_max_pool", (3, 2, 4), (2, -1)),
    Sample("avg_pool", (2, 3, 7), ([3], [2], [2, 1], [2], True), {}, channels_last),
    Sample("avg_pool", (2, 2, 4, 5), ([3, 2], [2, 1]), {"auto_pad": "same"}),
    Sample("avg_pool", (2, 3, 4, 3), ([2, 3, 2], [1, 2, 1], [1, 1, 0]), {"divisor_override": 5}),
    Sample(
        "quantized_avg_pool", (2, 3, 5, 4), (0.5, 3, 0.7, 9, [3, 2], [2, 1]), {"auto_pad": "same"}
    ),
    Sample("gather", (5, 3), (indices((2, 4), 0, 5),)),
    Sample(
        "gather",
        (2, 3, 4, 2),
        (indices((2, 5), -6, 6), 2, 1),
        {"out_of_range": "zero", "wrap_negative": True},
    ),
    Sample("gather", (3, 4), (indices((6,), -2, 7, torch.int32), -1), {"out_of_range": "clamp"}),
    Sample("gather", (3, 4), (indices((), 0, 3),)),
    Sample("gather_nd", (4, 3, 2), (indices((5, 2), 0, 3),)),
    Sample("gather_nd", (2, 3, 4, 2), (indices((2, 3, 2), -4, 5), 1), {"out_of_range": "zero"}),
    Sample("max_pool_grad", (2, 2, 2, 3), (indices((2, 2, 2, 3), 0, 12), plane_input(2, 2, 3, 4))),
    Sample("max_pool_grad_grad", (2, 2, 3, 4), (indices((2, 2, 2, 3), 0, 12),), {}, channels_last),
    Sample("depth_to_space", (2, 8, 2, 3), ([2],)),
    Sample("depth_to_space", (2, 12, 2, 2), ([3, 2], "CRD"), {}, channels_last),
    Sample("depth_to_space", (2, 6, 4), ([3],), {}, channels_last),
    Sample("space_to_depth", (2, 2, 4, 6), ([2], "DCR"), {}, channels_last),
    Sample("space_to_depth", (2, 2, 4, 2, 4), ([2, 1, 2], "CRD")),
]
DIFFERENTIABLE = [sample for sample in SAMPLES if torch.float64 in sample.dtypes]


MODULES = [
    torch_ops.nn.MaxPool1d(np.int64(3), padding="same"),
    torch_ops.nn.MaxPool2d([3, 2], (2,), [(1, 2), (0, 1)], ceil_mode=True),
    torch_ops.nn.MaxPool2d(torch.Size([2, 2]), [], return_indices=True),
    torch_ops.nn.MaxPool3d(2, padding=[[1, 0], [0, 1], [1, 1]], dilation=np.array([1, 2, 1])),
    torch_ops.nn.AvgPool1d(3, 2, "same"),
    torch_ops.nn.AvgPool1d(3, 2, [(2, 0)], count_include_pad=False),
    torch_ops.nn.AvgPool2d(3, 2, 1, True, divisor_override=np.int32(2)),
    torch_ops.nn.AvgPool3d((1, 2, 3), padding="SAME_LOWER", count_include_pad=True),
    torch_ops.nn.DepthwiseMaxPool(np.int64(2)),
    torch_ops.nn.DepthToSpace(2),
    torch_ops.nn.SpaceToDepth([3, 2], "CRD"),
    torch_ops.nn.PixelShuffle(2),
    torch_ops.nn.PixelUnshuffle(2),
]


def module_input_shape(module):
    return (4, 6, 8) if "1d" in repr(module) else (2, 4, 6, 8)


def with_tensor_arguments(sample, device):
    """The sample as a function of all its tensors, and those tensors."""
    tensors = [a for a in sample.rest(device) if torch.is_tensor(a)]
    constants = sample.arguments[len(tensors) :]
    operator, options = sample.operator, sample.options
    x = sample.input(device)
    return lambda *tensors: operator(*tensors, *constants, **options), [
        x.requires_grad_(x.is_floating_point()),
        *tensors,
    ]


def resized(sample, inputs):
    """The same call, with as many sizes changed as its other arguments allow."""
    x, *tensors = (tensor.detach() for tensor in inputs)
    if sample.op.startswith("max_pool_grad"):
        return [sample.layout(x.repeat(2, 3, 1, 1)), *(t.repeat(2, 3, 1, 1) for t in tensors)]
    grown = [sample.layout(x.repeat([3] * x.dim()))]
    for indices in tensors:
        grown.append(indices.repeat(3, *[1] * (indices.dim() - 1)) if indices.dim() else indices)
    return grown


def each(samples):
    """Runs a test once for each of these, as its `sample`."""
    return pytest.mark.parametrize(
        "sample", samples, ids=lambda s: f"{s.op}-{'x'.join(map(str, s.shape))}"
    )
