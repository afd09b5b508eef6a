"""The onnx package's own node test cases, run through our operators."""

import importlib
import math

import numpy as np
import pytest
import torch
from packaging.version import Version

import torch_ops
from tests.support.helpers import ops

onnx = pytest.importorskip("onnx")

NODES = ["MaxPool", "AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool", "MaxUnpool"]
NODES += ["Gather", "GatherND", "DepthToSpace", "SpaceToDepth"]
NODES += ["GatherElements", "ScatterElements", "ScatterND"]


def attributes_of(case):
    (node,) = case.model.graph.node
    return {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}


def node_cases():
    """Importing an operator's module adds its cases to this list."""
    package = importlib.import_module("onnx.backend.test.case.node")
    for node in NODES:
        importlib.import_module(f"{package.__name__}.{node.lower()}")
    cases = [case for case in package._NodeTestCases if "expanded" not in case.name]
    # Our scatters have no product, and no mean of integers.
    cases = [case for case in cases if attributes_of(case).get("reduction") != b"mul"]
    return [case for case in cases if not case.name.endswith("mean_integer")]


def run_pool(op, x, attributes):
    pads = np.reshape(attributes.get("pads", []), (2, -1)).T.ravel()  # all befores, then all afters
    window = (
        attributes["kernel_shape"],
        attributes.get("strides", [1] * (x.dim() - 2)),
        pads.astype(int).tolist(),
        attributes.get("dilations", []),
        bool(attributes.get("ceil_mode")),
    )
    auto_pad = attributes.get("auto_pad", b"NOTSET").decode().replace("NOTSET", "explicit")
    if op == "LpPool":
        return [ops.lp_pool(x, attributes.get("p", 2), *window, auto_pad=auto_pad)]
    if op == "AveragePool":
        return [
            ops.avg_pool(
                x,
                *window,
                auto_pad=auto_pad,
                count_include_pad=bool(attributes.get("count_include_pad")),
                divisor_override=attributes.get("divisor"),
            )
        ]
    indices = ops.max_pool_with_indices(x, *window, auto_pad=auto_pad)[1].cpu()
    spatial = x.shape[2:]
    if attributes.get("storage_order"):
        indices = torch.as_tensor(
            np.ravel_multi_index(np.unravel_index(indices.numpy(), spatial), spatial, order="F")
        )
    planes = torch.arange(math.prod(x.shape[:2])).view(*x.shape[:2], *[1] * len(spatial))
    return [ops.max_pool(x, *window, auto_pad=auto_pad), indices + planes * math.prod(spatial)]


def run_unpool(x, indices, output_shape=None, *, attributes):
    """ONNX's indices count through the whole batch, which in these cases is one plane."""
    window = attributes["kernel_shape"], attributes["strides"]
    if x.dim() > 5:  # the operator has no window, so it can take these axes as one
        sizes = [(n - 1) * s + k for n, k, s in zip(x.shape[2:], *window, strict=True)]
        flat = ops.max_unpool(x.flatten(2), indices.flatten(2), [math.prod(sizes)])
        return [flat.unflatten(2, sizes)]
    return [getattr(torch_ops, f"max_unpool{x.dim() - 2}d")(x, indices, *window, 0, output_shape)]


def run_scatter(op, data, indices, updates, attributes):
    """ONNX scatters onto `data`. Here its elements are the first updates to arrive."""
    reduce = {b"none": "last", b"add": "sum", b"max": "max", b"min": "min", b"mean": "mean"}
    options = {"reduce": reduce[attributes.get("reduction", b"none")], "wrap_negative": True}
    if op == "ScatterND":
        size = data.shape[: indices.shape[-1]]
        own = torch.ones(size, device=data.device).nonzero()
        updates = torch.cat([data.flatten(0, len(size) - 1), updates])
        return [ops.scatter_nd(updates, torch.cat([own, indices]), size, **options)]
    axis = attributes.get("axis", 0)
    own = torch.ones_like(data).cumsum(axis).long() - 1
    pairs = (torch.cat(pair, axis) for pair in [(data, updates), (own, indices)])
    return [ops.scatter_elements(*pairs, data.shape[axis], axis, **options)]


def run_node(op, inputs, attributes):
    if op.startswith("Scatter"):
        return run_scatter(op, *inputs, attributes)
    if op == "GatherElements":
        return [ops.gather_elements(*inputs, attributes.get("axis", 0), wrap_negative=True)]
    if op == "MaxUnpool":
        return run_unpool(*inputs, attributes=attributes)
    if op.startswith("Global"):
        pool = ops.adaptive_max_pool if op == "GlobalMaxPool" else ops.adaptive_avg_pool
        return [pool(*inputs, [1] * (inputs[0].dim() - 2))]
    if op.endswith("Pool"):
        return run_pool(op, *inputs, attributes)
    if op == "Gather":
        return [ops.gather(*inputs, attributes.get("axis", 0), wrap_negative=True)]
    if op == "GatherND":
        return [ops.gather_nd(*inputs, attributes.get("batch_dims", 0), wrap_negative=True)]
    move = ops.depth_to_space if op == "DepthToSpace" else ops.space_to_depth
    return [move(*inputs, attributes["blocksize"], attributes.get("mode", b"DCR").decode())]


CASES = node_cases()

# This case's expected values divide by the whole window, ceil_mode's overhang included. ONNX
# Runtime and PyTorch leave the overhang out, as we do, so it gets that divisor spelled out.
DIVISORS = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": 5**3}
if Version(onnx.__version__) < Version("1.24"):  # where its values are still ours
    DIVISORS = {}
    # There, this case's indices do not count in the output's shape, as the specification has it.
    CASES = [case for case in CASES if case.name != "test_maxunpool_export_with_output_shape"]


def test_every_node_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == set(NODES)
    assert len(CASES) >= 72


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_case(device, case):
    (node,) = case.model.graph.node
    attributes = attributes_of(case)
    attributes["divisor"] = DIVISORS.get(case.name)
    for inputs, outputs in case.data_sets:
        results = run_node(
            node.op_type, [torch.tensor(x, device=device) for x in inputs], attributes
        )
        for result, expected in zip(results[: len(outputs)], outputs, strict=True):
            assert result.shape == expected.shape
            np.testing.assert_allclose(result.cpu().numpy(), expected, case.rtol, case.atol)
