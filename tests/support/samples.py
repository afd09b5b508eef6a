"""Every family's samples, and ways to vary them."""

import numpy as np
import pytest
import torch

import torch_ops
from tests.edges import definitions as edges
from tests.index import definitions as index
from tests.permute import definitions as permute
from tests.pool import definitions as pool

SAMPLES = pool.SAMPLES + index.SAMPLES + edges.SAMPLES + permute.SAMPLES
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
    torch_ops.nn.AvgPool1d(2, 1, dilation=[3]),
    torch_ops.nn.AvgPool2d(2, 1, "same", dilation=np.array([2, 3])),
    torch_ops.nn.AdaptiveAvgPool1d(np.int64(3)),
    torch_ops.nn.AdaptiveAvgPool2d((None, 5)),
    torch_ops.nn.AdaptiveAvgPool3d([3, None, np.int32(1)]),
    torch_ops.nn.MinPool1d(np.int64(3), padding="same"),
    torch_ops.nn.MinPool2d([3, 2], (2,), [(1, 2), (0, 1)], return_indices=True),
    torch_ops.nn.MinPool3d(2, ceil_mode=True),
    torch_ops.nn.AdaptiveMaxPool1d(None),
    torch_ops.nn.AdaptiveMaxPool2d(torch.Size([4, 3]), return_indices=True),
    torch_ops.nn.AdaptiveMaxPool3d(1),
    torch_ops.nn.LPPool1d(2, 3),
    torch_ops.nn.LPPool2d(np.float32(1.5), (2, 3), 2, padding="same"),
    torch_ops.nn.LPPool3d(float("inf"), 2, 1, True, padding=[(1, 0)], dilation=2),
    torch_ops.nn.DepthwiseMaxPool(np.int64(2)),
    torch_ops.nn.DepthToSpace(2),
    torch_ops.nn.SpaceToDepth([3, 2], "CRD"),
    torch_ops.nn.PixelShuffle(2),
    torch_ops.nn.PixelUnshuffle(2),
]


def module_input_shape(module):
    return (4, 6, 8) if "1d" in repr(module) else (2, 4, 6, 8)


def with_tensor_arguments(sample, device):
    """As `Sample.of_all_tensors`, but data that can have a gradient want one."""
    function, (x, *tensors) = sample.of_all_tensors(device)
    return function, [x.requires_grad_(x.is_floating_point()), *tensors]


def resized(sample, inputs):
    """The same call, with as many sizes changed as its other arguments allow."""
    x, *tensors = (tensor.detach() for tensor in inputs)
    if tensors and sample.record.split == "planes":
        return [sample.layout(x.repeat(2, 3, 1, 1)), *(t.repeat(2, 3, 1, 1) for t in tensors)]
    if sample.record.split in ("edges", "lists"):  # more nodes and more edges
        return [tensor.repeat(3, *[1] * (tensor.dim() - 1)) for tensor in (x, *tensors)]
    if sample.record.split == "scatter":  # the indices have the first axes of the updates
        grown = [sample.layout(x.repeat(3, *[1] * (x.dim() - 1)))]
    else:
        grown = [sample.layout(x.repeat([3] * x.dim()))]
    if sample.op == "gather_elements":
        return [*grown, tensors[0].repeat([3] * x.dim())]
    for indices in tensors:
        grown.append(indices.repeat(3, *[1] * (indices.dim() - 1)) if indices.dim() else indices)
    return grown


def each(samples):
    """Runs a test once for each of these, as its `sample`."""
    return pytest.mark.parametrize(
        "sample", samples, ids=lambda s: f"{s.op}-{'x'.join(map(str, s.shape))}"
    )
