"""What only a GPU can show: streams, graphs, races, and tensors beyond 32-bit indices."""

import pytest
import torch

from tests.support.helpers import LAYOUTS, assert_same, ops, small_integers
from tests.support.samples import DIFFERENTIABLE, SAMPLES, each

pytestmark = pytest.mark.parametrize("device", ["cuda"], indirect=True)


def checks_indices(sample):
    has_indices = any(callable(argument) for argument in sample.arguments)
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


@each([sample for sample in SAMPLES if not checks_indices(sample)])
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


def test_capturing_a_range_check_names_the_alternatives(device):
    params, indices = torch.ones(4, device=device), torch.tensor([1], device=device)
    with pytest.raises(RuntimeError, match=r'"zero" or "clamp"'):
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
        if checks_indices(sample):
            with pytest.raises(RuntimeError, match="synchronizing"):
                function(x)
        else:
            function(x)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("out_of_range", ["error", "zero", "clamp"])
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


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_gradients_are_the_same_on_every_run(device, dtype, layout):
    x = layout(torch.randn(4, 32, 56, 56).to(device, dtype))
    indices = (torch.rand(1_000_000, device=device) ** 8 * 1000).long()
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


@pytest.mark.xdist_group("huge_tensors")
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
