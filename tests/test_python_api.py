"""Arguments as people write them, and the modules' likeness to the stock ones."""

import inspect

import numpy as np
import pytest
import torch
from helpers import assert_same, ops, run_python

import torch_ops

TWOS = [
    2,
    np.int64(2),
    np.uint8(2),
    (2,),
    [2],
    (2, 2),
    [np.int32(2), 2],
    torch.Size([2, 2]),
    np.array([2, 2]),
    np.array(2),
    torch.tensor(2),
    torch.tensor([2, 2]),
]


@pytest.mark.parametrize("two", TWOS, ids=repr)
def test_every_way_to_write_a_size(device, two):
    x = torch.randn(2, 4, 6, 8, device=device)
    pair = [2, 2]
    assert_same(
        torch_ops.max_pool2d(x, two, two, two, two), ops.max_pool(x, pair, pair, pair, pair)
    )
    assert_same(torch_ops.avg_pool2d(x, two, dilation=two), ops.avg_pool(x, pair, [], [], pair))
    assert_same(torch_ops.nn.MaxPool2d(two)(x), ops.max_pool(x, pair))
    assert_same(torch_ops.depth_to_space(x, two), ops.depth_to_space(x, pair))


@pytest.mark.parametrize(
    ("padding", "options"),
    [
        *[(name, {"auto_pad": "same"}) for name in ("same", "SAME", "Same_Upper")],
        ("SAME_LOWER", {"auto_pad": "same_lower"}),
        *[(none, {}) for none in ("valid", "VALID", 0, (), [0])],
        ((1, 2), {"padding": [1, 1, 2, 2]}),
        (((0, 1), (2, 0)), {"padding": [0, 1, 2, 0]}),
        (np.array([[0, 1], [2, 0]]), {"padding": [0, 1, 2, 0]}),
        ([[0, 1]], {"padding": [0, 1, 0, 1]}),
    ],
    ids=str,
)
def test_every_way_to_write_padding(device, padding, options):
    x = torch.randn(2, 4, 6, 8, device=device)
    for stride in (None, []):
        assert_same(torch_ops.max_pool2d(x, 3, stride, padding), ops.max_pool(x, [3, 3], **options))
        assert_same(
            torch_ops.nn.AvgPool2d(3, stride, padding)(x), ops.avg_pool(x, [3, 3], **options)
        )


def test_numpy_integers_as_scalars(device):
    x, indices = torch.randn(2, 4, 6, device=device), torch.tensor([[0], [3]], device=device)
    one, two = np.int64(1), np.int32(2)
    assert_same(torch_ops.gather(x, indices, two, one), ops.gather(x, indices, 2, 1))
    assert_same(torch_ops.depthwise_max_pool(x, two, one), ops.depthwise_max_pool(x, 2))
    assert_same(torch_ops.avg_pool1d(x, 2, divisor_override=one), 2 * ops.avg_pool(x, [2]))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("Max", (3, 2, 1, 2, True, True)),
        ("Max", (2,)),
        ("Avg", (3, 2, 1, True, False)),
        ("Avg", (3, None, 1, False, True)),
    ],
)
def test_modules_stand_in_for_the_stock_ones(device, rank, kind, arguments):
    ours, stock = (getattr(home, f"{kind}Pool{rank}d") for home in (torch_ops.nn, torch.nn))
    assert issubclass(ours, stock)
    assert list(inspect.signature(ours).parameters) == list(inspect.signature(stock).parameters)
    assert vars(ours(*arguments)) == vars(stock(*arguments))
    assert repr(ours(*arguments)) == repr(stock(*arguments))
    x = torch.randn(2, 3, *[8] * rank, device=device)
    for tensor in (x, x[0]):
        torch.testing.assert_close(ours(*arguments)(tensor), stock(*arguments)(tensor))


def test_build_info():
    info = torch_ops.build_info()
    assert set(info) == {"torch_version", "cpu_capability", "cuda_architectures"}
    assert info["torch_version"].split(".")[:2] == torch.__version__.split(".")[:2]
    assert info["cpu_capability"] == torch.backends.cpu.get_cpu_capability()


def test_another_pytorch_version_is_refused_before_the_library_loads():
    script = """
import torch
torch.__version__ = "2.7.1"
try:
    import torch_ops
except ImportError as error:
    print(error, hasattr(torch.ops.torch_ops, "max_pool"))
"""
    message = run_python("-c", script)
    assert "this is PyTorch 2.7.1" in message
    assert "pip install --no-build-isolation" in message
    assert message.strip().endswith("False")
