"""Pooling windows of every kind, exported to ONNX and run at other sizes."""

import random
import sys

import numpy as np
import pytest
import torch

import torch_ops
from tests.pool.test_min_pool import ends_of
from tests.support import reference
from tests.support.helpers import ops, small_integers
from tests.support.onnx_export import (
    Exported,
    assert_results,
    check_samples,
    export_samples,
    old_runtime_fault,
    onnx,
)
from tests.support.sample import Sample

WINDOWS_PER_EXPORT = 24


def test_other_runtimes_agree_on_indices_and_on_ceil_mode(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)  # or it would report the import
    openvino = pytest.importorskip("openvino")
    samples = [
        Sample("avg_pool", (), ([3, 3], [2, 2], [1, 1], [], True)),
        Sample("avg_pool", (), ([3, 4], [3, 2], [1, 0, 2, 1], [], True)),
        Sample("max_pool_with_indices", (), ([3, 3], [2, 2]), {"auto_pad": "same"}),
        Sample("max_pool_with_indices", (), ([2, 3], [1, 1]), {"auto_pad": "same_lower"}),
    ]
    exported = export_samples(samples, [torch.zeros(2, 2, 8, 8) for _ in samples], dynamic=(2, 3))
    core = openvino.Core()
    model = core.read_model(exported.model.SerializeToString())
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    names = [given.name for given in exported.model.graph.input]
    for size in [(4, 4), (7, 10)]:
        inputs = [torch.randperm(4 * size[0] * size[1]).float().view(2, 2, *size)] * len(samples)
        feed = {name: x.numpy() for name, x in zip(names, inputs, strict=True)}
        assert_results(exported(*inputs), samples, inputs)
        assert_results(compiled(feed).to_tuple(), samples, inputs)
        averages = onnx.reference.ReferenceEvaluator(exported.model).run(None, feed)
        assert_results(averages, samples[:2], inputs[:2])


def test_global_pools_and_sizes_that_divide_are_one_node_each():
    def adaptive(x, size):
        return torch_ops.adaptive_avg_pool2d(x, size), torch_ops.adaptive_max_pool2d(x, size)

    def whole(x):
        return torch_ops.avg_pool2d(x, x.shape[2:]), torch_ops.max_pool2d(x, x.shape[2:])

    x = small_integers((2, 3, 8, 9), torch.float32)
    for function, dynamic, prefix in [
        (lambda x: adaptive(x, 1), (0,), "Global"),
        (lambda x: adaptive(x, (4, 3)), (0,), ""),
        (lambda x: adaptive(x, (2, None)), (0, 3), ""),
    ]:
        exported = Exported(function, x, dynamic=dynamic)
        nodes = [node.op_type for node in exported.model.graph.node]
        assert nodes == [f"{prefix}AveragePool", f"{prefix}MaxPool"]
        exported.assert_runs_as_eager(x)
    for function in (lambda x: adaptive(x, 1), whole):
        exported = Exported(function, x, dynamic=(0, 2, 3))
        nodes = [node.op_type for node in exported.model.graph.node]
        assert nodes == ["Cast", "ReduceMean", "Cast", "GlobalMaxPool"]
        exported.assert_runs_as_eager(x)


def test_adaptive_pools_are_right_at_every_size():
    samples = [
        Sample(op, (), (size,), rounds="avg" in op)
        for op in ("adaptive_avg_pool", "adaptive_max_pool", "adaptive_max_pool_with_indices")
        for size in ([7, 7], [6, 1], [1, 1], [2, 3, 5])
    ]
    exported = export_samples(
        samples, [torch.zeros(2, 3, 12, 12) for _ in samples], dynamic=(0, 2, 3)
    )
    for shape in [(2, 3, 12, 12), (1, 3, 17, 20), (3, 3, 14, 3), (2, 3, 1, 1)]:
        inputs = [small_integers(shape, torch.float32)] * len(samples)
        assert_results(exported(*inputs), samples, inputs)


def test_an_adaptive_size_that_turns_out_to_be_zero():
    def function(x):
        return [
            pool(x, [x.shape[2] // 2]) for pool in (ops.adaptive_avg_pool, ops.adaptive_max_pool)
        ]

    exported = Exported(function, torch.zeros(2, 3, 8), dynamic=(2,))
    assert [result.shape for result in exported(torch.zeros(2, 3, 1))] == [(2, 3, 0)] * 2


def test_windows_from_dynamic_sizes():
    def function(x):
        height, width = x.shape[2:]
        values, indices = torch_ops.max_pool2d(x, 3, 2, "same", return_indices=True)
        return (
            *torch_ops.max_pool2d(x, x.shape[2:], return_indices=True),
            torch_ops.max_pool2d(x, (2, width), 1),
            torch_ops.avg_pool2d(x, (height, 3), (1, 2), (0, 1)),
            torch_ops.avg_pool2d(x, x.shape[2:], divisor_override=2),
            torch_ops.lp_pool2d(x, 3, (height, 2)),
            torch_ops.tf.max_pool(x, [height, width], [height, width], "SAME", "NCHW"),
            torch_ops.adaptive_avg_pool2d(x, (None, height // 2)),
            torch_ops.max_unpool2d(values, indices, 3, 2, "same", x.shape),
        )

    exported = Exported(function, torch.zeros(2, 3, 8, 10), dynamic=(0, 2, 3))
    for shape in [(1, 3, 17, 20), (3, 3, 6, 5)]:
        x = small_integers(shape, torch.float32)
        exported.assert_runs_as_eager(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch_ops.max_pool1d(x, x.shape[2] // 2),
        lambda x: torch_ops.avg_pool1d(x, x.shape[2], padding=1),
        lambda x: torch_ops.lp_pool1d(x, 2, 3, x.shape[2] // 2),
    ],
)
def test_other_dynamic_windows_are_refused(function):
    with pytest.raises(torch.onnx.OnnxExporterError, match="must span its whole axis"):
        Exported(function, torch.zeros(1, 1, 8), dynamic=(2,))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: ops.max_pool_with_indices(x, [2, x.shape[3]]), "every axis that it pools"),
        (
            lambda x: ops.quantized_avg_pool(x, 1.0, 0, 1.0, 0, x.shape[2:]),
            "of dynamic size exactly",
        ),
    ],
)
def test_whole_axes_that_are_refused(function, reason):
    with pytest.raises(torch.onnx.OnnxExporterError, match=reason):
        Exported(function, torch.zeros(1, 1, 4, 8, dtype=torch.uint8), dynamic=(2, 3))


def test_lp_pool_neither_overflows_nor_loses_a_sign():
    def function(x):
        return [torch_ops.lp_pool1d(x, p, 2) for p in (1, 2.3, 8, float("inf"))]

    x = torch.tensor([[-3, 4, 3e37, -4e37, 3e-37, 4e-37, 0, 0]])
    for actual, p in zip(Exported(function, x)(x), (1, 2.3, 8, float("inf")), strict=True):
        np.testing.assert_allclose(actual, reference.lp_pool(x.numpy(), p, [2]), rtol=1e-6)


def random_pooling(rng, rank):
    kernel = [rng.randint(1, 4) for _ in range(rank)]
    dilation = [rng.randint(1, 2) for _ in range(rank)] if rng.random() < 0.4 else [1] * rank
    auto_pad = rng.choice(["explicit", "explicit", "same", "same_lower", "valid"])
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    padding = [rng.randrange(e) for e in extents for _ in "lr"] if auto_pad == "explicit" else []
    window = (kernel, [rng.randint(1, 3) for _ in kernel], padding, dilation, rng.random() < 0.5)
    op = rng.choice(["max_pool", "max_pool_with_indices", *["avg_pool"] * 2, "quantized_avg_pool"])
    options = {"auto_pad": auto_pad}
    if "avg" in op:
        options["count_include_pad"] = rng.choice([None, False, True])
        options["divisor_override"] = rng.choice([None] * 5 + [-3])
    scales = (0.5, 3, rng.choice([0.5, 0.3]), 9) if op == "quantized_avg_pool" else ()
    return Sample(op, (), scales + window, options)


@pytest.mark.parametrize(
    ("rank", "opset", "is_dynamic"),
    [
        (1, 22, True),
        pytest.param(2, 22, True, marks=old_runtime_fault),
        (3, 22, True),
        (1, 18, True),
        (2, 20, False),
    ],
)
def test_random_windows(rank, opset, is_dynamic):
    rng = random.Random(rank * opset)
    samples = [random_pooling(rng, rank) for _ in range(WINDOWS_PER_EXPORT // rank)]

    def inputs(batch, first_size):
        shape = (batch, 2, *range(first_size, first_size + rank))
        return [small_integers(shape, s.dtypes[0], seed=first_size) for s in samples]

    dynamic = (0, 2, 3, 4) if is_dynamic else ()
    exported = export_samples(samples, inputs(2, 12), dynamic=dynamic, opset=opset)
    for shape in [(1, 7), (3, 8), (2, 9), (0, 10)] if is_dynamic else [(2, 12)]:
        assert_results(exported(*inputs(*shape)), samples, inputs(*shape))


def test_windows_that_onnx_runtime_gets_wrong():
    def function(x):
        return (
            ops.max_pool(x, [1], [3], auto_pad="same"),
            ops.max_pool(x, [2], [1], [], [2], auto_pad="same"),
            ops.avg_pool(x, [2], [4], auto_pad="same"),
            ops.max_pool(x, [4], [4], [], [], True, auto_pad="valid"),
        )

    exported = Exported(function, torch.zeros(1, 1, 11), dynamic=(2,))
    results = exported(torch.arange(1.0, 7).view(1, 1, 6))
    expected = [[1, 4], [2, 3, 4, 5, 6, 5], [1.5, 5.5], [4]]
    assert [result.ravel().tolist() for result in results] == expected


def test_indices_of_the_lowest_integer():
    samples = [
        Sample("max_pool_with_indices", (1, 2, 7), ([2], [1], padding, [3]))
        for padding in ([1], [3])
    ]
    check_samples(samples, [torch.zeros(1, 2, 7, dtype=torch.uint8) for _ in samples])


def test_extremes_at_the_ends_of_integer_types():
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32]
    cases = [
        (sample, ends_of(dtype))
        for dtype in [*dtypes, torch.uint16, torch.uint32]
        for sample in (
            Sample("min_pool", (), ([2], [2], [0, 1])),
            Sample("min_pool_with_indices", (), ([2], [2], [0, 2], [2])),
        )
    ]
    # Its padding is a node of its own, in float64.
    cases.append((Sample("max_pool", (), ([2], [2], [0, 2], [2])), ends_of(torch.int32)))
    check_samples(*zip(*cases, strict=True))
