"""Exports to ONNX, runs the file in ONNX Runtime, and compares with the NumPy reference."""

import random
import sys

import numpy as np
import pytest
import torch
from packaging.version import Version

import torch_ops
from tests.support import reference
from tests.support.helpers import INTEGERS, ops, small_integers
from tests.support.sample import Sample, indices
from tests.support.samples import SAMPLES

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnx.reference")
pytest.importorskip("onnxscript")

RUNTIME_ERRORS = onnxruntime.capi.onnxruntime_pybind11_state
WINDOWS_PER_EXPORT = 24

# The last ONNX Runtime for Python 3.10 has two faults, which docs/deployment.md describes.
old_runtime_fault = pytest.mark.xfail(
    Version(onnxruntime.__version__) < Version("1.24"), reason="a fault of ONNX Runtime 1.23"
)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class Exported:
    """An export takes about a second, so the tests put many calls in each."""

    def __init__(self, function, *inputs, dynamic=(), opset=22):
        axes = [
            {axis: torch.export.Dim.DYNAMIC for axis in dynamic if axis < x.dim()} for x in inputs
        ]
        self.model = torch.onnx.export(
            Function(function).eval(),
            inputs,
            dynamic_shapes=(tuple(axes),),
            opset_version=opset,
            custom_translation_table=torch_ops.onnx.translations(),
            verbose=False,
        ).model_proto
        onnx.checker.check_model(self.model, full_check=True)
        assert {node.domain for node in self.model.graph.node} == {""}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)

    def __call__(self, *inputs):
        names = [given.name for given in self.session.get_inputs()]
        return self.session.run(None, {n: x.numpy() for n, x in zip(names, inputs, strict=True)})


def flattened(results):
    return [part for r in results for part in (r if isinstance(r, tuple) else [r])]


def expected_results(sample, x):
    rest = [a.numpy() if torch.is_tensor(a) else a for a in sample.rest()]
    return flattened([getattr(reference, sample.op)(x.numpy(), *rest, **sample.options)])


def assert_results(actual, samples, inputs):
    """The inputs are small multiples of a power of two, so only an average's division rounds."""
    actual = iter(actual)
    for sample, x in zip(samples, inputs, strict=True):
        for number, expected in enumerate(expected_results(sample, x)):
            result, message = next(actual), f"{sample} on {x.dtype} {list(x.shape)}"
            assert result.shape == expected.shape, message
            assert result.dtype == (np.int64 if number else x.numpy().dtype), message
            if sample.rounds:
                rtol = np.finfo(result.dtype).eps
                np.testing.assert_allclose(result, expected, rtol=rtol, err_msg=message)
            else:
                np.testing.assert_array_equal(result, expected, err_msg=message)


def export_samples(samples, inputs, **options):
    calls = [(s.operator, s.rest(), s.options) for s in samples]

    def function(*tensors):
        pairs = zip(calls, tensors, strict=True)
        return flattened(op(x, *rest, **keywords) for (op, rest, keywords), x in pairs)

    return Exported(function, *inputs, **options)


def check_samples(samples, inputs, **options):
    assert_results(export_samples(samples, inputs, **options)(*inputs), samples, inputs)


@pytest.mark.parametrize("opset", [18, 22])
def test_every_sample(opset):
    check_samples(SAMPLES, [sample.input() for sample in SAMPLES], opset=opset)


def test_other_dtypes():
    refused = {torch.float64: ["avg_pool"], torch.int64: ["max_pool", "max_pool_with_indices"]}
    one_for_each_path = {(s.op, s.options.get("out_of_range")): s for s in reversed(SAMPLES)}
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
    for actual, expected in zip(exported(x, rows), function(x, rows), strict=True):
        torch.testing.assert_close(torch.from_numpy(actual), expected)


def test_global_pools_and_sizes_that_divide_are_one_node_each():
    def adaptive(x, size):
        return torch_ops.adaptive_avg_pool2d(x, size), torch_ops.adaptive_max_pool2d(x, size)

    def whole(x):
        return torch_ops.avg_pool2d(x, x.shape[2:]), torch_ops.max_pool2d(x, x.shape[2:])

    x = small_integers((2, 3, 8, 9), torch.float32)
    for function, dynamic, prefix in [
        (lambda x: adaptive(x, 1), (0, 2, 3), "Global"),
        (whole, (0, 2, 3), "Global"),
        (lambda x: adaptive(x, (4, 3)), (0,), ""),
        (lambda x: adaptive(x, (2, None)), (0, 3), ""),
    ]:
        exported = Exported(function, x, dynamic=dynamic)
        nodes = [node.op_type for node in exported.model.graph.node]
        assert nodes == [f"{prefix}AveragePool", f"{prefix}MaxPool"]
        for actual, expected in zip(exported(x), function(x), strict=True):
            torch.testing.assert_close(torch.from_numpy(actual), expected)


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
        for actual, expected in zip(exported(x), function(x), strict=True):
            torch.testing.assert_close(torch.from_numpy(actual), expected)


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


def test_gather_in_every_mode():
    samples = []
    for rule in ["error", "zero", "clamp"]:
        for wrap in [False, True]:
            low, high = (-3 * wrap, 3) if rule == "error" else (-7, 7)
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


@pytest.mark.parametrize("gather", [torch_ops.gather, torch_ops.gather_nd])
def test_a_bad_index_is_still_an_error(gather):
    x = torch.tensor([10.0, 20, 30])
    exported = Exported(gather, x, torch.tensor([[0]]))
    assert exported(x, torch.tensor([[2]]))[0].item() == 30
    for bad in (3, -1):
        with pytest.raises(RUNTIME_ERRORS.InvalidArgument, match=r"indices|index"):
            exported(x, torch.tensor([[bad]]))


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
    for actual, expected in zip(exported(x), model(x), strict=True):
        torch.testing.assert_close(torch.from_numpy(actual), expected)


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
    ],
)
def test_refusals_give_the_reason(function, x, reason):
    with pytest.raises(torch.onnx.OnnxExporterError, match=reason):
        Exported(function, x)
