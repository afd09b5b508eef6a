"""Every operator exported to ONNX: its dtypes, its nodes and its refusals."""

import itertools

import numpy as np
import pytest
import torch

import torch_ops
from tests.index.definitions import reduction
from tests.support.helpers import INTEGERS, ops, small_integers
from tests.support.onnx_export import (
    Exported,
    assert_results,
    check_samples,
    expected_results,
    export_samples,
    old_runtime_fault,
    onnx,
    onnxruntime,
)
from tests.support.sample import Sample, indices
from tests.support.samples import SAMPLES

RUNTIME_ERRORS = onnxruntime.capi.onnxruntime_pybind11_state


@pytest.mark.parametrize("opset", [18, 22])
def test_every_sample(opset):
    check_samples(SAMPLES, [sample.input() for sample in SAMPLES], opset=opset)


def test_other_dtypes():
    extremes = ["max_pool", "max_pool_with_indices", "min_pool", "min_pool_with_indices"]
    refused = {torch.float64: ["avg_pool"], torch.int64: extremes}
    one_for_each_path = {
        (s.op, *map(s.options.get, ("out_of_range", "reduce"))): s for s in reversed(SAMPLES)
    }
    cases = [
        (sample, small_integers(sample.shape, dtype))
        for dtype in [torch.float16, torch.float64, torch.uint64, *INTEGERS]
        for sample in one_for_each_path.values()
        if dtype in sample.dtypes and sample.op not in refused.get(dtype, [])
    ]
    check_samples(*zip(*cases, strict=True))


def test_bfloat16():
    samples = [s for s in SAMPLES if torch.bfloat16 in s.dtypes]
    functions = [sample.function() for sample in samples]
    inputs = [small_integers(sample.shape, torch.float32) for sample in samples]
    exported = Exported(
        lambda *xs: [f(x.bfloat16()).float() for f, x in zip(functions, xs, strict=True)], *inputs
    )
    for result, sample, x in zip(exported(*inputs), samples, inputs, strict=True):
        rtol = torch.finfo(torch.bfloat16).eps / 2
        np.testing.assert_allclose(result, expected_results(sample, x)[0], rtol=rtol)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_float8(dtype):
    samples = [s for s in SAMPLES if dtype in s.dtypes]
    functions = [sample.function() for sample in samples]
    inputs = [small_integers(sample.shape, torch.float32) for sample in samples]

    def function(*tensors):
        return [f(x.to(dtype)).float() for f, x in zip(functions, tensors, strict=True)]

    exported = Exported(function, *inputs, opset=20)
    assert_results(exported(*inputs), samples, inputs)
    with pytest.raises(torch.onnx.OnnxExporterError, match="float8 needs opset_version 19"):
        Exported(functions[0], inputs[0].to(dtype), opset=18)


def test_standard_operators_are_one_node_each_at_any_size():
    def function(x, rows):
        return (
            torch_ops.max_pool2d(x, 3, 2, "same"),
            torch_ops.avg_pool2d(x, 3, 2, "same_lower"),
            torch_ops.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            torch_ops.avg_pool2d(x, 4, 2, 1, ceil_mode=True, count_include_pad=False),
            torch_ops.depth_to_space(x, 2, "CRD"),
            torch_ops.space_to_depth(torch_ops.depth_to_space(x, 2), 2),
            torch_ops.gather(x, rows, 1, wrap_negative=True),
            torch_ops.gather_nd(x, rows, wrap_negative=True),
        )

    rows = torch.tensor([[0, -1], [1, 2]])
    exported = Exported(function, torch.zeros(2, 4, 8, 8), rows, dynamic=(0, 2, 3))
    nodes = exported.model.graph.node
    assert [node.op_type for node in nodes] == [
        *["MaxPool", "AveragePool", "MaxPool", "AveragePool"],
        *["DepthToSpace", "DepthToSpace", "SpaceToDepth", "Gather", "GatherND"],
    ]
    auto_pads = [onnx.helper.get_node_attr_value(node, "auto_pad") for node in nodes[:2]]
    assert auto_pads == [b"SAME_UPPER", b"SAME_LOWER"]
    x = small_integers((3, 4, 9, 6), torch.float32)
    exported.assert_runs_as_eager(x, rows)


def test_gather_in_every_mode():
    samples = []
    for rule in ["error", "assert", "zero", "clamp"]:
        for wrap in [False, True]:
            low, high = (-3 * wrap, 3) if rule in ("error", "assert") else (-7, 7)
            calls = [
                ("gather", (), (1,)),
                ("gather", (4, 2), (-2,)),
                ("gather", (3, 5), (None, 1)),
                ("gather", (3, 5, 2), (3, -2)),
                ("gather", (3, 4), (3, 2)),
                ("gather_nd", (6, 2), ()),
                ("gather_nd", (4,), ()),
                ("gather_nd", (3, 5, 2), (1,)),
                ("gather_nd", (3, 2, 0), (1,)),
            ]
            options = {"out_of_range": rule, "wrap_negative": wrap}
            samples += [
                Sample(op, (3, 4, 3, 5), (indices(shape, low, high, torch.int16), *rest), options)
                for op, shape, rest in calls
            ]
    check_samples(samples, [sample.input() for sample in samples])


def test_reductions_in_every_mode():
    calls = [
        ("scatter", (4, 3), (4, 3), (3,)),
        ("scatter", (2,), (), (3,)),
        ("scatter", (2, 3, 4, 2), (2, 4, 2), (3, -1, -2)),
        ("scatter_nd", (2, 5, 2), (2, 5, 2), ([3, 4], 1)),
        ("scatter_nd", (3, 2), (3, 0), ([],)),
        ("scatter_elements", (2, 5, 2), (2, 5, 2), (3, -2)),
        ("scatter_elements", (), (), (3,)),
        ("gather_reduce", (3, 2), (4,), ()),
        ("gather_reduce", (2, 2, 3), (2, 3, 2), (-1, 1)),
    ]
    rules = itertools.cycle(itertools.product(["error", "assert", "zero", "clamp"], [False, True]))
    samples, inputs = [], []
    for reduce in ("sum", "mean", "max", "min", "last"):
        for op, shape, indices_shape, rest in calls[: -2 if reduce == "last" else None]:
            rule, wrap = next(rules)
            low, high = (-3 * wrap, 3) if rule in ("error", "assert") else (-5, 5)
            arguments = (indices(indices_shape, low, high, torch.int16), *rest)
            samples.append(
                reduction(op, shape, arguments, reduce, out_of_range=rule, wrap_negative=wrap)
            )
            inputs.append(samples[-1].input())
            if reduce in ("max", "min") and shape:
                inputs[-1].view(-1)[:2] = torch.tensor([torch.nan, -torch.inf])
        next(rules)
    check_samples(samples, inputs)


def test_reductions_at_other_sizes():
    def function(x, rows, offsets):
        return (
            *(
                torch_ops.gather_reduce(x, rows, reduce=reduce, offsets=offsets, out_of_range=rule)
                for reduce, rule in [("sum", "clamp"), ("mean", "zero"), ("max", "zero")]
            ),
            torch_ops.gather_reduce(x.T, rows.clamp(min=0), 1, offsets=offsets),
            torch_ops.gather_reduce(x, rows.clamp(min=0), offsets=offsets, out_of_range="assert"),
            torch_ops.gather_reduce(x, rows, reduce="min", out_of_range="zero"),
            torch_ops.scatter(x[rows], rows, x.shape[0], reduce="last", wrap_negative=True),
            torch_ops.tf.unsorted_segment_max(x[rows], rows, x.shape[0]),
            torch_ops.tf.tensor_scatter_nd_max(offsets, [[0]], [3]),
            torch_ops.gather_elements(x, rows[:, None], wrap_negative=True),
        )

    example = (torch.zeros(3, 2), torch.zeros(5).long(), torch.tensor([0, 1, 1, 5]))
    exported = Exported(function, *example, dynamic=(0,))
    x = small_integers((4, 2), torch.float32)
    for rows, offsets in [([3, -1, 0, 3, 1, -1], [0, 0, 3, 5, 6, 6]), ([], [0, 0]), ([2], [0, 1])]:
        inputs = (x, torch.tensor(rows).long(), torch.tensor(offsets))
        exported.assert_runs_as_eager(*inputs)


def test_indices_and_sizes_known_only_at_run_time():
    def function(x, rows):
        return [torch_ops.gather(x, rows, 1, 1, out_of_range=rule) for rule in ("zero", "clamp")]

    exported = Exported(function, torch.zeros(2, 3), torch.zeros(2, 4).long(), dynamic=(0, 1))
    zero, clamp = exported(torch.tensor([[1.0, 2, 3, 4]]), torch.tensor([[3, 4, -1, 2**32, 1]]))
    assert (zero.tolist(), clamp.tolist()) == ([[4, 0, 0, 0, 2]], [[4, 4, 1, 4, 2]])


def test_empty_batches_and_no_indices():
    def function(x, rows):
        return (
            torch_ops.gather(x, rows, 2, 1, out_of_range="zero"),
            torch_ops.gather_nd(x, rows.unsqueeze(-1), 1),
            torch_ops.gather(x, rows, 1),
        )

    exported = Exported(function, torch.zeros(2, 3, 4), torch.zeros(2, 5).long(), dynamic=(0, 1))
    for batch, count in [(0, 5), (2, 0)]:
        results = exported(torch.zeros(batch, 3, 4), torch.zeros(batch, count).long())
        shapes = [(batch, 3, count), (batch, count, 4), (batch, batch, count, 4)]
        assert [result.shape for result in results] == shapes


@old_runtime_fault
def test_wide_integers_stay_exact():
    samples = [Sample("depthwise_max_pool", (), (8, -1)), Sample("max_pool", (), ([3],))]
    inputs = [
        torch.randint(-(2**62), 2**62, (2, 3, 32)),
        torch.randint(-(2**31), 2**31, (2, 3, 32), dtype=torch.int32),
    ]
    inputs[0][0] = 2**60 + torch.randint(2**32, (3, 32))  # these differ only in the low half
    check_samples(samples, inputs)


def test_bags_of_wide_integers_stay_exact():
    samples = [reduction("gather_reduce", (), (indices((2, 40), 0, 9),), r) for r in ("sum", "max")]
    check_samples(samples, [2**56 + torch.randint(2**32, (9, 2))] * 2)


def gather_an_element(x, rows):
    return torch_ops.gather_elements(x, rows[0])


def scatter_three_times(x, rows):
    return torch_ops.scatter(x, rows[0].expand(3), 3, reduce="max").sum()


@pytest.mark.parametrize(
    "gather",
    [
        torch_ops.gather,
        torch_ops.gather_nd,
        torch_ops.gather_reduce,
        gather_an_element,
        scatter_three_times,
    ],
)
def test_a_bad_index_is_still_an_error(gather):
    x = torch.tensor([10.0, 20, 30])
    exported = Exported(gather, x, torch.tensor([[0]]))
    assert exported(x, torch.tensor([[2]]))[0].item() == 30
    for bad in (3, -1):
        with pytest.raises(
            (RUNTIME_ERRORS.InvalidArgument, RUNTIME_ERRORS.Fail), match=r"indices|index"
        ):
            exported(x, torch.tensor([[bad]]))


def test_a_bad_segment_or_offset_is_an_error():
    def function(x, ids, offsets):
        bags = torch_ops.gather_reduce(x, torch.arange(3), offsets=offsets, out_of_range="zero")
        return torch_ops.tf.unsorted_segment_sum(x, ids, 2), bags

    x, ids, offsets = torch.tensor([1.0, 10, 100]), [0, -1, 1], [0, 1, 1, 3]
    exported = Exported(function, x, torch.tensor(ids), torch.tensor(offsets))
    results = exported(x, torch.tensor(ids), torch.tensor(offsets))
    assert [result.tolist() for result in results] == [[1, 100], [1, 0, 110]]
    for bad in [
        ([0, 1, 7], offsets),
        *((ids, row) for row in ([0, 2, 1, 3], [1, 1, 1, 3], [0, 1, 1, 2])),
    ]:
        with pytest.raises((RUNTIME_ERRORS.InvalidArgument, RUNTIME_ERRORS.Fail), match="indices"):
            exported(x, *map(torch.tensor, bad))


def test_long_sums_do_not_drift():
    def function(x):
        cube, zeros = x.view(1, 1, 128, 128, 128), torch.zeros_like(x, dtype=torch.int64)
        return (
            torch_ops.scatter(x, zeros, 1, reduce="mean"),
            torch_ops.gather_reduce(x, zeros, reduce="mean"),
            torch_ops.max_pool_grad(x.view(1, 1, -1), zeros.view(1, 1, -1), cube[..., 0, 0, :1])
            / len(x),
            torch_ops.adaptive_avg_pool3d(cube, 1),
            torch_ops.adaptive_avg_pool1d(x[None], 3),
            torch_ops.avg_pool3d(cube, 64),
            torch_ops.avg_pool1d(x[None], 2**20),
        )

    x = torch.rand(128**3) / 1000 - 1000.3
    for mean in Exported(function, x)(x):
        np.testing.assert_allclose(mean, -1000.2995, rtol=1e-5)

    def of_any_size(x):
        sums = torch_ops.avg_pool1d(x, x.shape[2:], divisor_override=128**3)
        return torch_ops.adaptive_avg_pool1d(x, 1), torch_ops.avg_pool1d(x, x.shape[2:]), sums

    for mean in Exported(of_any_size, torch.zeros(1, 1, 8), dynamic=(2,))(x.view(1, 1, -1)):
        np.testing.assert_allclose(mean, -1000.2995, rtol=1e-5)


def test_of_equal_indices_the_last_is_unpooled():
    x, places = torch.tensor([[1.0, 2, 3]]), torch.tensor([[2, 0, 2]])
    exported = Exported(lambda x, places: ops.max_unpool(x, places, [4]), x, places)
    assert exported(x, places)[0].tolist() == [[2, 0, 3, 0]]
    scatters = [node for node in exported.model.graph.node if node.op_type == "ScatterElements"]
    assert [onnx.helper.get_node_attr_value(node, "reduction") for node in scatters] == [b"max"]


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("dilation", lambda x: torch_ops.max_pool1d(x, 2, dilation=x.shape[2] // 4)),
        ("dilation", lambda x: ops.lp_pool(x, 2, [2], [], [], [x.shape[2] // 4])),
        (
            "divisor_override",
            lambda x: torch_ops.avg_pool1d(x, 2, divisor_override=x.shape[2] // 4),
        ),
    ],
)
def test_a_constant_of_onnx_cannot_come_from_a_dynamic_size(name, function):
    with pytest.raises(torch.onnx.OnnxExporterError, match=f"{name} must be a constant"):
        Exported(function, torch.zeros(1, 1, 8), dynamic=(2,))


def test_moving_and_grouping_at_other_sizes():
    samples = [
        Sample("depth_to_space", (), ([2, 3], "DCR")),
        Sample("space_to_depth", (), ([2], "CRD")),
        Sample("space_to_depth", (), ([1, 2], "DCR")),
        Sample("depthwise_max_pool", (), (3,)),
        Sample("depthwise_max_pool", (), (2, -1)),
    ]
    exported = export_samples(
        samples, [torch.zeros(2, 12, 8, 8) for _ in samples], dynamic=(0, 2, 3)
    )
    for shape in [(3, 12, 4, 6), (0, 12, 2, 4)]:
        inputs = [small_integers(shape, torch.float32)] * len(samples)
        assert_results(exported(*inputs), samples, inputs)


def test_a_model_with_weights_and_tensorflow_style_calls():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = torch.nn.Conv2d(3, 8, 1)
            self.pool = torch_ops.nn.MaxPool2d(3, 2, "same")
            self.shuffle = torch_ops.nn.PixelShuffle(2)

        def forward(self, x):
            x = self.shuffle(self.pool(self.conv(x))).permute(0, 2, 3, 1)
            x = torch_ops.tf.gather(torch_ops.tf.avg_pool2d(x, 3, 2, "SAME"), [1, 0], axis=3)
            return torch_ops.tf.max_pool_with_argmax(x, 2, 1, "SAME", include_batch_in_index=True)

    model, x = Model(), torch.randn(3, 3, 9, 14)
    exported = Exported(model, torch.randn(2, 3, 16, 16), dynamic=(0, 2, 3))
    exported.assert_runs_as_eager(x)


@pytest.mark.parametrize(
    ("function", "x", "reason"),
    [
        (lambda x: ops.max_pool(x, [2]), torch.zeros(1, 1, 4).long(), "holds every int64"),
        (lambda x: ops.avg_pool(x, [2]), torch.zeros(1, 1, 4).double(), "cannot average float64"),
        (
            lambda x: ops.quantized_avg_pool(x, 1.0, 0, 1.0, 0, [300, 300]),
            torch.zeros(1, 1, 300, 300, dtype=torch.uint8),
            "window this large",
        ),
        (
            lambda x: ops.gather(x, torch.tensor([0]), out_of_range="zero"),
            torch.zeros(0, 2),
            "empty axis",
        ),
        (
            lambda x: torch_ops.gather(x, torch.tensor([0])),
            torch.zeros(2, dtype=torch.float8_e8m0fnu),
            "the exporter has no torch.float8_e8m0fnu",
        ),
        (
            lambda x: ops._avg_pool_adjoint(x, [2], input_size=[4]),
            torch.zeros(1, 1, 2),
            "has no translation",
        ),
    ],
)
def test_refusals_give_the_reason(function, x, reason):
    with pytest.raises(torch.onnx.OnnxExporterError, match=reason):
        Exported(function, x)
