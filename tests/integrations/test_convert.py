"""A converted model against the stock one."""

import copy
import itertools
import pickle
import re
import warnings

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import torch_ops
from tests.support.helpers import (
    ANY_STRIDES,
    HAS_TORCHSCRIPT,
    channels_last,
    needs_torchscript,
    small_integers,
)
from tests.support.processes import run_python

# Each module, with the shape of one input without its batch axis.
MODULES = [
    (nn.MaxPool1d(3, 2, 1, ceil_mode=True), (3, 8)),
    (nn.MaxPool1d(2, dilation=2, return_indices=True), (3, 7)),
    (nn.MaxPool2d((3, 2), (2,), (1, 0), (1, 2)), (3, 6, 7)),
    (nn.MaxPool2d(3, 2, return_indices=True, ceil_mode=True), (3, 6, 7)),
    (nn.MaxPool3d(2, 1, 1), (3, 3, 4, 5)),
    (nn.AvgPool1d(3, 2, 1, count_include_pad=False), (3, 8)),
    (nn.AvgPool2d(3, 2, 1, ceil_mode=True), (3, 6, 7)),
    (nn.AvgPool3d(2, divisor_override=3), (3, 4, 4, 5)),
    (nn.PixelShuffle(2), (8, 3, 2)),
    (nn.PixelUnshuffle(2), (2, 4, 6)),
]
each_module = pytest.mark.parametrize(
    ("stock", "shape"), MODULES, ids=[type(module).__name__ for module, _ in MODULES]
)


def converted(model):
    return torch_ops.convert(copy.deepcopy(model))


def small_model():
    pools = [nn.MaxPool2d(3, 2, 1), nn.PixelShuffle(2), nn.AvgPool2d(2), nn.PixelUnshuffle(2)]
    return nn.Sequential(nn.Conv2d(3, 8, 1), *pools)


class OurCalls(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.count += op.namespace == "torch_ops"
        return op(*args, **(kwargs or {}))


def count_our_calls(model, x):
    with OurCalls() as ours:
        model(x)
    return ours.count


def assert_uses_our_kernels(model, x, calls=1):
    assert count_our_calls(model, x) >= calls


def assert_like_stock(module, stock, x):
    """Values, dtypes and layouts. Returns False if stock refuses `x`."""
    try:
        expected = stock(x)
    except RuntimeError:
        return False
    assert_close(module(x), expected, check_stride=True)
    return True


@each_module
def test_results_and_gradients_in_every_layout(stock, shape, device):
    module = converted(stock)
    assert type(module) is type(stock)
    x = torch.randn(2, *shape, device=device)
    assert_uses_our_kernels(module, x)
    for layout in [*ANY_STRIDES, channels_last]:
        for given in (layout(x), layout(x)[0]):
            assert assert_like_stock(module, stock, given)
            assert assert_like_stock(module, stock, given.requires_grad_())
            # On a GPU, PyTorch 2.11's padded channels-last average has a wrong gradient.
            losses = [y[0].square().sum() for y in (module(given), stock(given.cpu()))]
            assert_close(*(torch.autograd.grad(loss, given) for loss in losses))


@each_module
def test_every_dtype_that_stock_takes(stock, shape, device):
    dtypes = [torch.float64, torch.float16, torch.int64, torch.uint8, torch.bool, torch.complex64]
    inputs = [small_integers((2, *shape), dtype, device) for dtype in dtypes]
    assert sum(assert_like_stock(converted(stock), stock, x) for x in inputs) >= 1


@each_module
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_autocast_gives_stocks_dtype(stock, shape, dtype, device):
    x = small_integers((2, *shape), dtype, device)
    with torch.autocast(device, torch.bfloat16):
        assert assert_like_stock(converted(stock), stock, x)


class Tagged(torch.Tensor):
    pass


@pytest.mark.filterwarnings("ignore:.*quantize")
@pytest.mark.parametrize(
    "make",
    [
        lambda x: torch.quantize_per_tensor(x, 0.1, 128, torch.quint8),
        lambda x: x.to_mkldnn(),
        lambda x: x.as_subclass(Tagged),
        lambda x: x.to("meta"),
    ],
    ids=["quantized", "mkldnn", "subclass", "meta"],
)
@pytest.mark.parametrize("stock", [nn.MaxPool2d(2), nn.AvgPool2d(2)], ids=str)
def test_other_kinds_of_tensor_go_to_stock(stock, make):
    x = make(torch.randn(2, 3, 4, 4))
    with OurCalls() as ours:
        actual, expected = converted(stock)(x), stock(x)
    assert ours.count == 0
    assert (type(actual), actual.layout) == (type(expected), expected.layout)
    assert_close(actual.to_dense(), expected.to_dense())


def test_pixel_shuffle_with_several_batch_axes(device):
    for stock in (nn.PixelShuffle(2), nn.PixelUnshuffle(2)):
        assert assert_like_stock(converted(stock), stock, torch.randn(2, 3, 8, 4, 2, device=device))


def test_the_model_is_kept_as_it_was():
    class Subclass(nn.MaxPool2d):
        pass

    shared, seen = nn.AvgPool2d(2), []
    shared.register_forward_hook(lambda module, inputs, output: seen.append(output.shape[-1]))
    shared.register_buffer("note", torch.ones(1))
    model = nn.Sequential(nn.Conv2d(1, 1, 1), shared, nn.Sequential(shared), Subclass(2))
    shared.eval()
    keys = list(model.state_dict())

    assert torch_ops.convert(torch_ops.convert(model)) is model
    assert model[1] is model[2][0] is shared
    assert_uses_our_kernels(shared, torch.zeros(1, 2, 2))
    seen.clear()
    assert not count_our_calls(model[3], torch.zeros(1, 2, 2))
    assert (model.training, shared.training) == (True, False)
    assert list(model.state_dict()) == keys
    model(torch.zeros(1, 1, 16, 16))
    assert seen == [8, 4]


def test_only_a_module_can_be_converted():
    with pytest.raises(TypeError, match=r"must be a torch\.nn\.Module, but got dict"):
        torch_ops.convert({})


COPIERS = {
    "shallow": copy.copy,
    "deep": copy.deepcopy,
    "pickle": lambda module: pickle.loads(pickle.dumps(module)),
    "oldest pickle": lambda module: pickle.loads(pickle.dumps(module, protocol=0)),
}


@each_module
@pytest.mark.parametrize("how", COPIERS)
def test_a_copy_stays_converted(stock, shape, how):
    module, x = COPIERS[how](COPIERS[how](converted(stock))), torch.randn(2, *shape)
    assert type(module) is type(stock)
    assert assert_like_stock(module, stock, x)
    assert_like_stock(module, stock, x.long())
    assert_uses_our_kernels(module, x)


@pytest.mark.parametrize("how", COPIERS)
def test_a_copy_follows_its_own_settings(how):
    original, x = converted(nn.MaxPool2d(2)), torch.zeros(1, 8, 8)
    other = COPIERS[how](original)
    other.stride = 1
    assert (original(x).shape, other(x).shape) == ((1, 4, 4), (1, 7, 7))


def test_what_a_pickle_names():
    assert b"torch_ops._convert\nblank_converted\n" in pickle.dumps(converted(nn.MaxPool2d(2)), 0)


def test_another_librarys_forward_is_kept():
    before, after = nn.MaxPool2d(2), converted(nn.MaxPool2d(2))
    before.forward = after.forward = torch.neg
    for module in (torch_ops.convert(before), copy.deepcopy(after)):
        assert module(torch.ones(1)) == -1


class Negating(nn.MaxPool2d):
    def forward(self, x):
        return -x


@pytest.mark.parametrize("how", COPIERS)
def test_a_class_that_is_given_later_wins(how):
    module = converted(nn.MaxPool2d(2))
    module.__class__ = Negating
    assert module(torch.ones(1)) == COPIERS[how](module)(torch.ones(1)) == -1


@needs_torchscript
@each_module
def test_scripting_gives_stocks_module(stock, shape):
    """TorchScript shares what it has compiled between modules of one type."""
    x = torch.randn(2, *shape)
    for module in (model := converted(stock), copy.deepcopy(stock)):
        scripted = torch.jit.script(module)
        assert assert_like_stock(scripted, stock, x)
        assert "torch_ops::" not in str(scripted.inlined_graph)
    assert_uses_our_kernels(model, x)


@pytest.mark.filterwarnings("ignore:Setting forward, backward hooks")
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_deep_lift_gives_stocks_attributions(rank):
    captum = pytest.importorskip("captum.attr")
    convolution, name = getattr(nn, f"Conv{rank}d")(2, 3, 1), f"MaxPool{rank}d"
    x, baseline = (torch.randn(2, 2, *[4] * rank, requires_grad=True) for _ in range(2))

    def attributions(pool):
        model = nn.Sequential(convolution, pool, nn.ReLU(), nn.Flatten())
        return captum.DeepLift(model).attribute(x, baseline, target=1)

    stock, ours = getattr(nn, name)(2), getattr(torch_ops.nn, name)
    for pool in (converted(stock), ours(2), ours(2, padding="same")):
        assert_close(attributions(pool), attributions(stock))


def test_fx_keeps_each_module_as_one_node():
    stock, x = small_model(), torch.randn(2, 3, 8, 8)
    traced = torch.fx.symbolic_trace(converted(stock))
    assert str(traced.graph) == str(torch.fx.symbolic_trace(stock).graph)
    assert_like_stock(traced, stock, x)
    assert_uses_our_kernels(traced, x, calls=4)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_tracing_export_and_compile():
    stock, x = small_model(), torch.randn(2, 3, 8, 8)
    model, graphs = converted(stock), []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph

    traced = [torch.jit.trace(model, x)] if HAS_TORCHSCRIPT else []
    exported = torch.export.export(model, (x,)).module()
    for captured in (*traced, exported, torch.compile(model, backend=backend, fullgraph=True)):
        assert_close(captured(x), stock(x))
    for code in (*(str(module.inlined_graph) for module in traced), exported.code, *graphs):
        assert code.count("torch_ops") >= 4
    torch.compile(stock, backend=backend, fullgraph=True)(x)
    assert ["torch_ops" in code for code in graphs] == [True, False]


@pytest.mark.parametrize("shape", [(1, 4, 2, 4), (2, 1, 2, 4), (2, 4, 1, 1), (1, 4, 1, 2)])
def test_axes_of_size_one_leave_stocks_layout(shape):
    """Stock's layout depends on their strides, and a model may then call `view`."""
    stocks = [
        nn.MaxPool2d(2, 1, 1),
        nn.AvgPool2d(2, 1, 1),
        nn.PixelShuffle(2),
        nn.PixelUnshuffle(2),
    ]
    for stock in stocks:
        module = converted(stock)
        for order in itertools.permutations(range(4)):
            x = torch.randn([shape[axis] for axis in order]).movedim((0, 1, 2, 3), order)
            assert_like_stock(module, stock, x)
    assert_uses_our_kernels(converted(stocks[0]), torch.zeros(shape))
    assert_uses_our_kernels(converted(stocks[0]), channels_last(torch.zeros(1, 3, 4, 4)))


@pytest.mark.parametrize(
    "capture",
    [
        lambda model, x: torch.export.export(model, (x,)).module(),
        pytest.param(lambda model, x: torch.jit.script(model), marks=needs_torchscript),
        pytest.param(lambda model, x: torch.jit.trace(model, x), marks=needs_torchscript),
    ],
    ids=["exported", "scripted", "traced"],
)
def test_a_captured_model_gets_a_warning(capture):
    x = torch.randn(2, 3, 8, 8)
    holding_pools, harmless = capture(small_model(), x), capture(nn.ReLU(), x)
    for model in (holding_pools, nn.Sequential(holding_pools)):
        with pytest.warns(UserWarning, match="Convert the model before capturing it"):
            torch_ops.convert(model)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        torch_ops.convert(nn.Sequential(harmless, torch.fx.symbolic_trace(small_model())))


def test_onnx_export_needs_no_translations():
    pytest.importorskip("onnxscript")
    pytest.importorskip("onnxruntime")
    stock, x = small_model().eval(), torch.randn(2, 3, 8, 8)
    assert_close(torch.onnx.export(converted(stock), (x,), verbose=False)(x)[0], stock(x))


@pytest.mark.extended
def test_the_resnet_example():
    for package in ("timm", "sklearn", "PIL"):
        pytest.importorskip(package)
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except hub.errors.LocalEntryNotFoundError:
        pytest.skip("ResNet-18's weights are not cached, and the hub cannot be reached")
    printed = run_python("examples/convert_resnet.py", "--repeats", "1")
    assert "largest difference in logits: 0\n" in printed
    stock_memory, converted_memory = map(float, re.findall(r"([\d.]+) MiB", printed))
    assert converted_memory < stock_memory
