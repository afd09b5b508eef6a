"""What only a GPU can show: streams, graphs, races, and tensors beyond 32-bit indices."""

import fcntl
import subprocess
import sys

import pytest
import torch

from tests.support.helpers import LAYOUTS, assert_same, ops, small_integers
from tests.support.samples import DIFFERENTIABLE, SAMPLES, each

pytestmark = pytest.mark.parametrize("device", ["cuda"], indirect=True)


def waits(sample):
    has_indices = sample.op == "group" or any(callable(argument) for argument in sample.arguments)
    return has_indices and sample.options.get("out_of_range", "error") == "error"


def with_gradient(function, x):
    """The result and, if there is one, the gradient of half its sum of squares."""
    x = x.detach().requires_grad_(x.is_floating_point())
    result = function(x)
    if not x.requires_grad:
        return [result]
    return [result.detach(), *torch.autograd.grad(result, x, result.detach())]


def assert_matches_cpu(actual, sample, x):
    expected = with_gradient(sample.function(), x.cpu())
    torch.testing.assert_close([tensor.cpu() for tensor in actual], expected)


@each(SAMPLES)
def test_runs_on_the_current_stream(device, sample):
    function, values = sample.function(device), sample.input(device)
    x = torch.zeros_like(values)
    with_gradient(function, x)  # loading a kernel waits for the device, and would hide the race
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A kernel on any other stream would read x before it is written.
        torch.cuda._sleep(50_000_000)
        actual = with_gradient(function, x.copy_(values))
    torch.cuda.synchronize()
    assert_matches_cpu(actual, sample, values)


@each([sample for sample in SAMPLES if not waits(sample)])
def test_graph_replays_on_new_values(device, sample):
    function, values = sample.function(device), sample.input(device)
    x = torch.zeros_like(values)
    with_gradient(function, x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = with_gradient(function, x)
    x.copy_(values)
    graph.replay()
    assert_matches_cpu(actual, sample, values)


def test_capturing_a_range_check_names_the_alternative(device):
    params, indices = torch.ones(4, device=device), torch.tensor([1], device=device)
    with pytest.raises(RuntimeError, match=r'out_of_range="assert"'):
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            ops.gather(params, indices)
    assert ops.gather(params, indices).item() == 1


@each(DIFFERENTIABLE)
def test_only_a_range_check_waits(device, sample):
    function, x = sample.function(device), sample.input(device).requires_grad_()
    result = function(x)
    torch.cuda.set_sync_debug_mode("error")
    try:
        torch.autograd.grad(result, x, result.detach())
        if waits(sample):
            with pytest.raises(RuntimeError, match="synchronizing"):
                function(x)
        else:
            function(x)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_ragged_bags_are_checked_in_a_graph(device):
    x = torch.tensor([1.0, 10.0, 100.0], device=device)
    indices, offsets = (
        torch.tensor([2, 0, 0], device=device),
        torch.tensor([0, 1, 3], device=device),
    )

    def bags(x):
        return ops.gather_reduce(x, indices, offsets=offsets, out_of_range="assert")

    with_gradient(bags, x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        sums, gradient = with_gradient(bags, x)
    offsets[1] = 2
    graph.replay()
    assert_same(sums, [101.0, 1.0])
    assert_same(gradient, [102.0, 0.0, 101.0])


BAD_REPLAY = """
import torch, torch_ops
x, indices = torch.ones(5, device="cuda"), torch.tensor([4, 0], device="cuda")
torch_ops.gather(x, indices, out_of_range="assert")
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    torch_ops.gather(x, indices, out_of_range="assert")
graph.replay()
torch.cuda.synchronize()
print("replayed", flush=True)
indices[1] = 7
graph.replay()
torch.cuda.synchronize()
"""


@pytest.mark.may_launch_nothing
def test_an_assertion_stops_a_replay_and_names_the_index(device):
    """In a process of its own, whose GPU is then unusable."""
    run = subprocess.run([sys.executable, "-c", BAD_REPLAY], capture_output=True, text=True)
    first, *of_each_thread = run.stdout.splitlines()
    assert (first, {*of_each_thread}) == ("replayed", {"gather: index 7 is out of range [0, 5)"})
    assert "device-side assert triggered" in run.stderr
    assert run.returncode != 0


@pytest.mark.compiles
@pytest.mark.parametrize("out_of_range", ["error", "assert", "zero", "clamp"])
def test_reduce_overhead(device, out_of_range):
    def model(x, indices):
        x = ops.avg_pool(ops.max_pool(ops.depth_to_space(x, [2]), [3, 3], [1, 1]), [2, 2])
        return ops.gather(x, indices, 1, out_of_range=out_of_range)

    torch.compiler.reset()
    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    for seed in range(4):  # warms up, records, then replays
        x = small_integers((2, 12, 5, 5), torch.float32, device, seed)
        indices = torch.randint(3, (7,), device=device)
        torch.compiler.cudagraph_mark_step_begin()
        actual, expected = (
            [tensor.cpu() for tensor in with_gradient(lambda x, f=f, i=indices: f(x, i), x)]
            for f in (compiled, model)
        )
        torch.testing.assert_close(actual, expected)
    if out_of_range == "error":
        with pytest.raises(IndexError, match="out of range"):
            compiled(x.requires_grad_(), indices + 3)


def test_unpooling_a_large_plane_takes_little_scratch_memory(device):
    x = torch.ones(1, 1, 40_000, device=device)
    indices = torch.arange(40_000, device=device).view_as(x)
    torch.cuda.reset_peak_memory_stats()
    result = ops.max_unpool(x, indices, [2**24 + 1])
    scratch = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    assert scratch < 2.2 * result.numel()  # an owner for every cell would take 4 bytes


LARGE = pytest.mark.too_large_to_interpret


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("side", "count"), [(9, 10_000), pytest.param(56, 1_000_000, marks=LARGE)])
def test_gradients_are_the_same_on_every_run(device, dtype, layout, side, count):
    x = layout(torch.randn(4, 32, side, side).to(device, dtype))
    indices = (torch.rand(count, device=device) ** 8 * 1000).long()
    for function in [
        lambda x: ops.max_pool(x, [3, 3], [1, 1], [1, 1]),
        lambda x: ops.max_pool(x, [5, 5], [1, 1], [3, 2]),
        lambda x: ops.avg_pool(x, [3, 3], [2, 2], [1, 1]),
        lambda x: ops.adaptive_avg_pool(x, [13, 70]),
        lambda x: ops.adaptive_max_pool(x, [13, 70]),
        lambda x: ops.gather(x.reshape(-1, 8), indices),
    ]:
        grad = torch.randn_like(function(x))
        first, *others = (torch.func.vjp(function, x)[1](grad)[0] for _ in range(5))
        assert all(torch.equal(first, other) for other in others)


def test_one_index_a_million_times(device):
    params = torch.zeros(3, 4, device=device, requires_grad=True)
    ops.gather(params, torch.ones(1_000_000, dtype=torch.int32, device=device)).sum().backward()
    assert_same(params.grad, [[0.0] * 4, [1e6] * 4, [0.0] * 4])


@LARGE  # and it needs stock's own kernel
@pytest.mark.parametrize(("shape", "count"), [((1000, 256), 2**17), ((1000,), 2**23)])
def test_gathers_backward_pass_needs_less_than_stocks_deterministic_one(device, shape, count):
    params = torch.ones(shape, device=device, requires_grad=True)
    indices = torch.randint(len(params), (count,), device=device)

    def peak(gathered):
        total = gathered.sum()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        torch.autograd.grad(total, params)
        return torch.cuda.max_memory_allocated() - before

    ours = peak(ops.gather(params, indices))
    assert ours < peak(params[indices])  # which sorts the indices too
    assert ours < 32 * count + 4 * count * params[0].numel() // 10  # never the whole gradient


def pick_rows(x):
    indices = torch.tensor([1, 1, 0, 3, 3, 3], device=x.device)
    return ops.gather(x, indices, 2)


@pytest.fixture
def one_at_a_time():
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        torch.cuda.empty_cache()


@LARGE
@pytest.mark.usefixtures("one_at_a_time")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x: ops.max_pool(x, [3, 3], [1, 1], [1, 1]), id="max_pool"),
        pytest.param(lambda x: ops.avg_pool(x, [2, 2], [1, 1], auto_pad="same"), id="avg_pool"),
        pytest.param(lambda x: ops.depth_to_space(x, [2], "CRD"), id="depth_to_space"),
        pytest.param(pick_rows, id="gather"),
    ],
)
def test_more_than_2_to_the_31_elements(device, function, layout):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 32 << 30:
        pytest.skip("needs 32 GiB of free GPU memory")
    # The period is odd, so an index that wraps at a power of two lands on other values.
    period = small_integers((7, 8, 4, 33), torch.float16, device)
    repeats = 2**31 // period.numel() + 2
    actual = with_gradient(function, layout(period.repeat(repeats, 1, 1, 1)))
    for huge, small in zip(actual, with_gradient(function, period), strict=True):
        assert (huge.unflatten(0, (repeats, 7)) == small).all()


@pytest.mark.may_launch_nothing
def test_tensors_on_different_devices_are_refused(device):
    params, indices = torch.ones(4), torch.tensor([1])
    for arguments in [(params.to(device), indices), (params, indices.to(device))]:
        with pytest.raises((ValueError, RuntimeError), match=r"gather.*device"):
            ops.gather(*arguments)


@each(SAMPLES)
def test_runs_on_the_tensors_device(device, sample):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = sample.input(f"{device}:1")
    assert_matches_cpu(with_gradient(sample.function(x.device), x), sample, x)
