"""What `out=` costs, which way it takes, and how it gets on with autograd."""

import sys

import pytest
import torch
from torch import tensor

from tests.support.helpers import assert_same, operators_run_by, small_integers
from tests.support.processes import run_script
from tests.support.strategies import strategies_of
from torch_ops import torch_scatter

STOCK = {"sum": "sum", "mul": "prod", "max": "amax", "min": "amin"}

UPDATES_OF_A_HUGE_OUT = """
import ctypes, functools, torch, torch._inductor.config
from tests.support.memory import MB, keep_no_spare_heap, peak_during
from torch_ops import torch_scatter as ts

keep_no_spare_heap()
ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # no huge pages
torch._inductor.config.fx_graph_cache = False
index = torch.randint(1 << 24, (50,)).sort().values
calls = [functools.partial(ts.scatter, dim=0, reduce=r) for r in "sum mul mean min max".split()]
calls += [functools.partial(ts.segment_coo, reduce=r) for r in "sum mean min max".split()]
calls += [functools.partial(ts.scatter_logsumexp, dim=0, eps=eps) for eps in (1e-12, 0.1)]


def peak(call, src, index, columns=slice(None)):
    def step():
        call(src, index, out=out)
        return torch.empty(0)

    for _ in range(2):  # the first may load or compile code
        out = torch.empty(1 << 24, 8, dtype=src.dtype)[:, columns]  # with no pages yet
        found = peak_during(step)
    return found // MB


for call in calls:
    print(peak(call, torch.rand(50, 8), index))
    print(peak(call, torch.rand(50, 8, requires_grad=True), index))
    print(peak(call, torch.rand(50, 4).half(), index, slice(None, None, 2)))
for call in calls[:5]:
    print(peak(call, torch.rand(50, 8), index[:, None] + torch.arange(8) % 2))
for call in (calls[0], calls[4]):
    print(peak(torch.compile(call, fullgraph=True), torch.rand(50, 8), index))
print(peak(functools.partial(ts.scatter_max, dim=0), torch.rand(50, 8), index))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_huge_out_is_not_written_or_copied():
    """It has 256 or 512 MB, and each page that is written counts."""
    *peaks, with_args = map(int, run_script(UPDATES_OF_A_HUGE_OUT).split())
    assert len(peaks) == 40
    assert max(peaks) <= 4 < 1000 < with_args, peaks


@pytest.mark.parametrize("reduce", STOCK)
@pytest.mark.parametrize("width", [1, 3, 19, 300])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_cpu_reduces_straight_into_out(reduce, width, is_sorted):
    dtypes = [torch.float32, torch.float64, torch.int32, torch.int64]
    for dtype in dtypes + [torch.bfloat16, torch.float16] * (reduce != "mul"):
        src, out = (small_integers((2, n, width), dtype, seed=n, limit=2) for n in (700, 400))
        index = torch.randint(400, (2, 700))
        index = index.sort().values if is_sorted else index
        each = index[..., None].expand_as(src)
        expected = out.double().scatter_reduce(1, each, src.double(), STOCK[reduce])
        ran = operators_run_by(lambda: torch_scatter.scatter(src, index, 1, out, reduce=reduce))  # noqa: B023
        assert_same(out + 0, expected + 0)
        assert "torch_ops::_updated_directly" in ran
        assert not ran & {"aten::add_", "aten::mul_", "aten::where", "aten::index_put_"}


@pytest.mark.parametrize("width", [1, 3, 19])
@pytest.mark.parametrize("bins", [50, 40_000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
def test_the_cpu_averages_straight_into_out(width, bins, dtype):
    src, out = (small_integers((2, n, width), dtype, seed=n) for n in (96, bins))
    index = torch.randperm(bins)[:24].repeat(4)
    expected = out.double().index_add(1, index, src.double())
    expected[:, index] /= 4
    src.requires_grad_()
    ran = operators_run_by(lambda: torch_scatter.scatter_mean(src, index, 1, out))
    assert_same(out + 0, expected + 0)
    assert "torch_ops::_updated_directly" in ran
    assert not ran & {"aten::add_", "aten::div_", "aten::index_put_"}
    grad = small_integers(out.shape, dtype)
    assert_same(torch.autograd.grad(out, src, grad)[0] + 0, grad[:, index] / 4 + 0)


def test_the_args_of_a_direct_update():
    src, out = tensor([4.0, 9, 9, 2, 7], requires_grad=True), tensor([4.0, 1, 5, 3])
    found = []
    call = lambda: found.extend(torch_scatter.scatter_max(src, tensor([0, 1, 1, 2, 2]), out=out))  # noqa: E731
    assert strategies_of(call) == {"direct"}
    assert [part.tolist() for part in found] == [[4, 9, 7, 3], [5, 1, 4, 5]]
    assert torch.autograd.grad(out, src, tensor([1.0, 2, 3, 4]))[0].tolist() == [0, 2, 0, 0, 3]


@pytest.mark.parametrize("reduce", ["sum", "mul", "mean", "max"])
def test_a_large_out_is_compacted(device, reduce):
    src = tensor([[2.0], [3], [5]], device=device, requires_grad=True)
    start = torch.full((9000, 1), 4.0, device=device, requires_grad=True)
    out, index = start.clone()[:], tensor([8999, 1, 8999], device=device)
    ran = operators_run_by(lambda: torch_scatter.scatter(src, index, 0, out, reduce=reduce))
    assert {"aten::sort", "aten::index_put_"} <= ran
    expected = torch.full((9000, 1), 4.0)
    expected[[1, 8999], 0] = tensor(
        {"sum": [7.0, 11], "mul": [12.0, 40], "mean": [7, 5.5], "max": [4.0, 5]}[reduce]
    )
    assert_same(out, expected)
    by_src, by_start = torch.autograd.grad(out.sum(), (src, start))
    assert (
        by_src.flatten().tolist()
        == {"sum": [1, 1, 1], "mul": [20, 4, 8], "mean": [0.5, 1, 0.5], "max": [0, 0, 1]}[reduce]
    )
    assert (
        by_start[[0, 1, 2, 8999], 0].tolist()
        == {"sum": [1, 1, 1, 1], "mul": [1, 3, 1, 10], "mean": [1, 1, 1, 0.5], "max": [1, 1, 1, 0]}[
            reduce
        ]
    )


def test_sums_extend_the_history_of_out():
    src, out = torch.ones(2, requires_grad=True), torch.zeros(3)
    view, seen = out[1:], []
    torch_scatter.scatter_sum(src, tensor([0, 2]), out=out)
    assert out.grad_fn.name() == "ScatterSumBackward"
    out.register_hook(seen.append)
    torch_scatter.scatter_sum(src, tensor([2, 2]), out=out)
    out.register_hook(lambda grad: 2 * grad)
    (view * tensor([10, 100])).sum().backward()
    assert [src.grad.tolist(), seen[0].tolist()] == [[200, 400], [0, 20, 200]]


def test_the_gradient_of_out_is_its_own():
    start, other = (torch.ones(2, requires_grad=True) for _ in range(2))
    for _ in range(2):
        sums = torch_scatter.scatter_sum(torch.ones(1), tensor([0]), out=start.clone())
        ((sums + (other + 1)) * tensor([1, 3])).sum().backward()
    assert [start.grad.tolist(), other.grad.tolist()] == [[2, 6], [2, 6]]


@pytest.mark.parametrize("reduce", ["sum", "mul", "mean"])
def test_an_index_that_cannot_be_saved_leaves_out_as_it_was(reduce):
    with torch.inference_mode():
        index = tensor([0])
    out = torch.ones(1)
    with pytest.raises(RuntimeError, match="Inference tensors cannot be saved"):
        torch_scatter.scatter(tensor([2.0], requires_grad=True), index, out=out, reduce=reduce)
    assert (out.tolist(), out.grad_fn) == ([1], None)


@pytest.mark.parametrize("reduce", STOCK)
def test_autograd_notices_that_out_was_changed(reduce):
    x, out = torch.ones(2, requires_grad=True), torch.ones(2)
    y = x * out
    torch_scatter.scatter(tensor([3.0]), tensor([0]), out=out, reduce=reduce)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64])
def test_out_may_share_memory_with_the_other_arguments(device, dtype):
    index = tensor([1, 2, 2, 0], device=device)
    for reduce, expected in {
        "sum": [12, 6, 14, 8],
        "mean": [12, 6, 7, 8],
        "max": [8, 4, 6, 8],
    }.items():
        x = tensor([4, 2, 6, 8], dtype=dtype, device=device)
        assert torch_scatter.scatter(x, index, out=x, reduce=reduce).tolist() == expected
    assert torch_scatter.scatter_sum(torch.ones_like(index), index, out=index).tolist() == [
        2,
        3,
        4,
        0,
    ]


def test_a_sum_takes_an_out_that_is_wider_than_src(device):
    out = torch.zeros(2, 3, device=device)
    src, index = torch.ones(3, 2, device=device), tensor([0, 1, 1], device=device)
    assert torch_scatter.scatter_sum(src, index, 0, out) is out
    assert out.tolist() == [[1, 1, 0], [2, 2, 0]]
