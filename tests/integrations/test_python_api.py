"""Arguments as people write them, and the modules' likeness to the stock ones."""

import inspect
import re

import numpy as np
import pytest
import torch

import torch_ops
from tests.support.helpers import assert_may_change_in_place, assert_same, ops
from tests.support.processes import ROOT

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
    assert_same(torch_ops.nn.AvgPool2d(2, dilation=two)(x), ops.avg_pool(x, pair, [], [], pair))
    assert_same(torch_ops.adaptive_avg_pool2d(x, two), ops.adaptive_avg_pool(x, pair))
    assert_same(torch_ops.nn.AdaptiveMaxPool2d(two)(x), ops.adaptive_max_pool(x, pair))
    assert_same(torch_ops.lp_pool2d(x, np.int8(3), two), ops.lp_pool(x, 3, pair))
    assert_same(
        torch_ops.nn.MaxUnpool2d(two, two)(x, x.long() % 9),
        ops.max_unpool(x, x.long() % 9, [12, 16]),
    )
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


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("dilation", [1, 2, (1, 2)], ids=str)
@pytest.mark.parametrize("padding", [0, 1, "valid", "same"])
def test_plain_ints_reach_the_operator_with_every_option(device, padding, dilation, ceil_mode):
    x = torch.rand(2, 3, 10, 12, device=device)
    written = (3, 2, padding, dilation, ceil_mode)
    named = {"auto_pad": padding} if isinstance(padding, str) else {"padding": [padding] * 2}
    named |= {"dilation": np.broadcast_to(dilation, 2).tolist(), "ceil_mode": ceil_mode}
    assert_same(torch_ops.max_pool2d(x, *written), ops.max_pool(x, [3, 3], [2, 2], **named))
    assert_same(
        torch_ops.lp_pool2d(x, 2, 3, 2, ceil_mode, padding=padding, dilation=dilation),
        ops.lp_pool(x, 2, [3, 3], [2, 2], **named),
    )
    assert_same(
        torch_ops.avg_pool2d(x, 3, 2, padding, ceil_mode, dilation=dilation),
        ops.avg_pool(x, [3, 3], [2, 2], **named),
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
        ("MaxPool", (3, 2, 1, 2, True, True)),
        ("MaxPool", (2,)),
        ("AvgPool", (3, 2, 1, True, False)),
        ("AvgPool", (3, None, 1, False, True)),
        ("AdaptiveAvgPool", (3,)),
        ("AdaptiveMaxPool", (5, True)),
        ("LPPool", (2.0, 3, 2)),
    ],
)
def test_modules_stand_in_for_the_stock_ones(device, rank, kind, arguments):
    ours, stock = (getattr(home, f"{kind}{rank}d") for home in (torch_ops.nn, torch.nn))
    assert issubclass(ours, stock)
    parameters = inspect.signature(ours).parameters.values()
    added = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    assert [p.name for p in parameters] == [*inspect.signature(stock).parameters, *added]
    assert {k: v for k, v in vars(ours(*arguments)).items() if k not in added} == vars(
        stock(*arguments)
    )
    assert repr(ours(*arguments)) == repr(stock(*arguments))
    x = torch.randn(2, 3, *[8] * rank, device=device)
    for tensor in (x, x[0]):
        torch.testing.assert_close(ours(*arguments)(tensor), stock(*arguments)(tensor))


@pytest.mark.parametrize("batch", [(), (2,), (2, 3)])
def test_a_pixel_shuffles_result_is_no_view(device, batch):
    for module in (torch_ops.nn.PixelShuffle(2), torch_ops.nn.PixelUnshuffle(2)):
        assert_may_change_in_place(module, torch.randn(*batch, 4, 4, 4, device=device))


def test_help_shows_real_types():
    for module in (torch_ops, torch_ops.nn, torch_ops.tf):
        for value in filter(callable, (getattr(module, name) for name in module.__all__)):
            assert not re.search(r"(:|->) '?Any", str(inspect.signature(value))), value
    assert "SupportsIndex" in str(inspect.signature(torch_ops.max_pool2d))


TYPED_PROGRAM = """\
import torch, torch_ops
x = torch.zeros(1)
torch_ops.nn.MaxPool2d(3, 2, "smae")  # wrong
torch_ops.nn.DepthToSpace(2, "xx")  # wrong
torch_ops.gather(x, x, out_of_range="wrap")  # wrong
torch_ops.tf.max_pool(x, 2, 2, "FULL")  # wrong
length: int = torch_ops.tf.gather(x, [0])  # wrong
torch_ops.nn.MaxPool2d((3, 3), 2, "SAME"), torch_ops.nn.AvgPool2d(3, 2, [(0, 1), (0, 1)])
rows: torch.Tensor = torch_ops.tf.gather(x, [0]) + torch_ops.depth_to_space(x, 2, "CRD")
version: str = torch_ops.__version__
"""


def test_a_type_checker_finds_misspelt_options(monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    monkeypatch.chdir(ROOT)  # for its settings and its cache
    report, failure, _ = mypy.run(["-c", TYPED_PROGRAM])
    assert not failure
    wrong = [i for i, line in enumerate(TYPED_PROGRAM.splitlines(), 1) if "# wrong" in line]
    assert list(map(int, re.findall(r":(\d+): error", report))) == wrong, report


def test_the_version_is_the_projects():
    assert f'\nversion = "{torch_ops.__version__}"\n' in (ROOT / "pyproject.toml").read_text()


def test_build_info():
    info = torch_ops.build_info()
    assert set(info) == {"torch_version", "cpu_capability", "cuda_architectures"}
    assert info["torch_version"].split(".")[:2] == torch.__version__.split(".")[:2]
    assert info["cpu_capability"] == torch.backends.cpu.get_cpu_capability()
