"""8-bit averages, quantized tensors and mkldnn tensors."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import torch_ops
from tests.pool.checks import LARGE_CASES, fits, pooling_cases
from tests.support import reference
from tests.support.helpers import LAYOUTS, assert_same, ops, to_numpy
from tests.support.samples import SAMPLES, each

pytestmark = pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
CODES = [torch.uint8, torch.int8]


def random_codes(shape, dtype, device):
    return torch.randint(256, shape, dtype=torch.uint8, device=device).view(dtype)


@given(
    pooling_cases(),
    st.sampled_from(CODES),
    st.sampled_from([None, True, False]),
    st.sampled_from([None, None, 2, -7]),
    st.data(),
)
def test_quantized_average_matches_reference(device, case, dtype, count_include_pad, divisor, data):
    shape, window, layout = case
    x = layout(random_codes(shape, dtype, device))
    scales, limits = st.sampled_from([1.0, 0.5, 0.0173, 3.3]), torch.iinfo(dtype)
    quantization = [data.draw(s) for s in [scales, st.integers(limits.min, limits.max)] * 2]
    if fits(ops.max_pool, x, window):
        options = {**window, "count_include_pad": count_include_pad, "divisor_override": divisor}
        expected = reference.quantized_avg_pool(to_numpy(x), *quantization, **options)
        assert_same(ops.quantized_avg_pool(x, *quantization, **options), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", LARGE_CASES)
def test_quantized_average_of_large_cases(device, name, layout):
    shape, kernel, stride, dilation, auto_pad = LARGE_CASES[name]
    x = layout(random_codes(shape, torch.uint8, device))
    arguments = (0.3, 100, 0.1, 31, kernel, stride, [], dilation)
    expected = reference.quantized_avg_pool(to_numpy(x), *arguments, auto_pad=auto_pad)
    assert_same(ops.quantized_avg_pool(x, *arguments, auto_pad=auto_pad), expected)


@pytest.mark.parametrize(("zero_point", "expected"), [(0, [0, 2, 2, 4]), (1, [2, 2, 4, 4])])
def test_the_zero_point_is_added_before_ties_round_to_even(device, zero_point, expected):
    x = torch.arange(5, dtype=torch.uint8, device=device)[None]
    assert torch_ops.quantized_avg_pool(x, 1.0, 0, 1.0, zero_point, 2, 1).tolist() == [expected]


def test_a_sum_beyond_32_bits_is_exact(device):
    x = torch.full((1, 1, 3000, 3000), 255, dtype=torch.uint8, device=device)
    assert ops.quantized_avg_pool(x, 1.0, 1, 2.0, 0, [3000, 3000]).item() == 127


@pytest.mark.parametrize("dtype", CODES, ids=str)
@pytest.mark.parametrize("count_include_pad", [False, True])
@pytest.mark.parametrize(
    ("kernel", "stride", "pads"),
    [
        ([5], [2], [2, 1]),
        ([3, 3], [2, 2], [1, 0, 1, 2]),
        ([2, 3, 2], [1, 2, 2], [0, 1, 0, 1, 1, 0]),
        ([9, 10], [1, 1], [0] * 4),
    ],
)
def test_quantized_average_agrees_with_onnx_runtime(
    device, dtype, count_include_pad, kernel, stride, pads
):
    runtime, onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx")
    x = random_codes((2, 19, *[9, 10, 11][: len(kernel)]), dtype, device)
    code = to_numpy(x).dtype
    constants = {
        "scale": np.float32(0.037),
        "zero": code.type(101),
        "to_scale": np.float32(0.0213),
        "to_zero": code.type(64),
    }
    node = onnx.helper.make_node(
        "QLinearAveragePool",
        ["x", *constants],
        ["y"],
        domain="com.microsoft",
        kernel_shape=kernel,
        strides=stride,
        pads=pads,
        count_include_pad=count_include_pad,
    )
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(code), None)]
        for name in "xy"
    ]
    graph = onnx.helper.make_graph(
        [node],
        "pool",
        *ends,
        [onnx.numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 22), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
    (peer,) = runtime.InferenceSession(model.SerializeToString()).run(None, {"x": to_numpy(x)})

    scale, zero, to_scale, to_zero = (value.item() for value in constants.values())
    window = (kernel, stride, np.reshape(pads, (2, -1)).T.ravel().tolist())
    ours = to_numpy(
        ops.quantized_avg_pool(
            x, scale, zero, to_scale, to_zero, *window, count_include_pad=count_include_pad
        )
    )
    # The two may differ only where the real mean is within rounding error of a tie.
    exact = (
        reference.avg_pool(to_numpy(x) - float(zero), *window, count_include_pad=count_include_pad)
        * scale
        / to_scale
    )
    assert (abs(ours.astype(int) - peer) <= (abs(exact % 1 - 0.5) < 1e-4)).all()


@pytest.mark.parametrize("dtype", [torch.quint8, torch.qint8], ids=str)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("batch", [2, 0])
def test_quantized_tensors_keep_their_scale_and_zero_point(device, dtype, layout, batch):
    x = torch.quantize_per_tensor(torch.randn(batch, 8, 6, 10, device=device), 0.05, 17, dtype)
    x = x.contiguous(memory_format=layout)[:, :, 2:]
    codes = to_numpy(x.int_repr())
    indices = torch.tensor([[3, 0], [-1, 8]], device=device)
    filled = (
        reference.gather(codes.astype(int) - 17, to_numpy(indices), 1, out_of_range="zero") + 17
    )
    for result, expected in [
        (
            torch_ops.max_pool2d(x, 3, 2, "same"),
            reference.max_pool(codes, [3, 3], [2, 2], auto_pad="same"),
        ),
        (
            torch_ops.avg_pool2d(x, 3, 2, 1),
            reference.quantized_avg_pool(codes, 0.05, 17, 0.05, 17, [3, 3], [2, 2], [1, 1]),
        ),
        (torch_ops.gather(x, indices, 1, out_of_range="zero"), filled),
        (torch_ops.gather(x, indices[0], -1), codes[..., [3, 0]]),
        (torch_ops.gather(x, indices[0, :0], sparse_grad=True), codes[:0]),
        (torch_ops.gather(x, indices[:0], 2), codes[:, :, np.zeros((0, 2), int)]),
        (torch_ops.depth_to_space(x, 2), reference.depth_to_space(codes, 2)),
        (torch_ops.space_to_depth(x, 2, "CRD"), reference.space_to_depth(codes, 2, "CRD")),
    ]:
        assert (result.dtype, result.q_scale(), result.q_zero_point()) == (dtype, 0.05, 17)
        assert_same(result.int_repr(), expected)
    assert batch == 0 or torch_ops.max_pool2d(x, 2).is_contiguous(memory_format=layout)


@each([sample for sample in SAMPLES if sample.record.takes_quantized])
def test_a_quantized_tensor_gives_the_nearest_codes(device, sample):
    x = torch.quantize_per_tensor(sample.input(device), 0.5, 128, torch.quint8)
    function = sample.function(device)
    error = function(x).dequantize() - function(x.dequantize())
    assert error.abs().max() <= (0.2501 if sample.rounds else 0)


@each([sample for sample in SAMPLES if sample.record.takes_mkldnn])
def test_an_mkldnn_tensor_gives_the_dense_result(sample):
    x = sample.input().contiguous()
    assert_same(sample.function()(x.to_mkldnn()).to_dense(), sample.function()(x))


@each([s for s in SAMPLES if s.op in ("max_unpool", "lp_pool", "depth_to_space")])
def test_an_operator_that_takes_no_mkldnn_tensor_says_so(sample):
    with pytest.raises(TypeError, match=f"{sample.op}: mkldnn tensors are not supported"):
        sample.function()(sample.input(dtype=torch.float32).contiguous().to_mkldnn())


@each([s for s in SAMPLES if s.op in ("max_unpool", "lp_pool")])
def test_an_operator_that_takes_no_quantized_tensor_says_so(sample):
    x = torch.quantize_per_tensor(sample.input(dtype=torch.float32), 1.0, 0, torch.qint8)
    with pytest.raises(TypeError, match=f"{sample.op}: the dtype must be .* but is torch.qint8"):
        sample.function()(x)


def test_other_quantized_tensors_are_refused():
    x = torch.randn(1, 2, 4)
    with pytest.raises(TypeError, match="max_pool: a quantized input must be quint8 or qint8"):
        ops.max_pool(torch.quantize_per_tensor(x, 1.0, 0, torch.qint32), [2])
    with pytest.raises(ValueError, match="avg_pool: a quantized input must have one scale"):
        ops.avg_pool(
            torch.quantize_per_channel(x, torch.ones(2), torch.zeros(2).long(), 1, torch.qint8), [2]
        )


@pytest.mark.parametrize("name", ["max_pool2d", "max_pool3d", "avg_pool2d", "avg_pool3d"])
@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("batch", [2, 0])
def test_mkldnn_tensors_forward_and_backward(name, ceil_mode, batch):
    dense = torch.randn(batch, 3, *[8] * int(name[-2]), requires_grad=True)
    expected = getattr(F, name)(dense, 3, 2, 1, ceil_mode=ceil_mode)
    x = dense.detach().to_mkldnn()
    assert getattr(torch_ops, name)(x, 3, 2, 1, ceil_mode=ceil_mode).is_mkldnn
    result = getattr(torch_ops, name)(x.requires_grad_(), 3, 2, 1, ceil_mode=ceil_mode)
    assert result.is_mkldnn
    torch.testing.assert_close(result.to_dense(), expected)
    grad = torch.randn_like(expected)
    result.to_dense().backward(grad)
    assert x.grad.is_mkldnn
    torch.testing.assert_close(x.grad.to_dense(), torch.autograd.grad(expected, dense, grad)[0])


def test_mkldnn_ceil_mode_does_not_count_the_overhang():
    x = torch.arange(1.0, 6).view(1, 1, 1, 5).to_mkldnn()
    means = torch_ops.avg_pool2d(x, (1, 2), ceil_mode=True)
    assert means.to_dense().flatten().tolist() == [1.5, 3.5, 5]
