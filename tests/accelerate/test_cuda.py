"""Acceleration on a GPU: nothing waits for the stream, and deterministic mode trains."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import torch_ops
from tests.accelerate.indexing import forced
from tests.support.helpers import (
    LAYOUTS,
    as_tuple,
    channels_last,
    deterministic_algorithms,
    small_integers,
)

pytestmark = pytest.mark.parametrize("device", ["cuda"], indirect=True)


class Network(nn.Module):
    """Stock's pools, unpooling and gathers, and our scatter."""

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(4, 1, 1, dtype=torch.float64))
        self.head = nn.Parameter(torch.randn(3, dtype=torch.float64))
        self.register_buffer("sources", torch.randint(9, (20,)))
        self.register_buffer("targets", torch.randint(3, (20,)))

    def forward(self, x):
        values, indices = F.max_pool2d((x * self.scale).tanh(), 2, return_indices=True)
        x = F.adaptive_avg_pool2d(F.avg_pool2d(F.max_unpool2d(values, indices, 2), 3, 1, 1), 3)
        x = x.flatten(2).index_select(2, self.sources)
        x = x * x.gather(2, self.sources.expand(x.shape))
        x = torch_ops.scatter(x, self.targets, 3, 2, reduce="max", out_of_range="assert")
        return (x * self.head).sum()


def step(model, x):
    """With a gradient penalty."""
    x = x.detach().requires_grad_()
    loss = model(x)
    (slope,) = torch.autograd.grad(loss, x, create_graph=True)
    gradients = torch.autograd.grad(loss + slope.square().sum(), list(model.parameters()))
    with torch.no_grad():
        for parameter, gradient in zip(model.parameters(), gradients, strict=True):
            parameter.sub_(gradient, alpha=0.1)
    return loss.detach()


def test_gathers_and_unpooling_are_taken(device):
    model, x = Network().to(device), torch.randn(2, 4, 8, 8, device=device)
    with forced(device) as calls:
        model(x)
    reasons = {call.signature.operator.split("(")[0]: call.reason for call in calls}
    assert set(reasons) >= {"max_unpool2d", "index_select", "gather"}
    assert not any(reasons.values())


def test_a_whole_training_step_is_captured(device):
    on_cpu, batches = Network(), torch.randn(4, 2, 4, 8, 8, dtype=torch.float64)
    model, x = copy.deepcopy(on_cpu).to(device), batches[0].to(device)
    expected = [step(on_cpu, batch) for batch in batches]
    with forced(device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            losses = [step(model, x).cpu()]
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            loss = step(model, x)
    for batch in batches[1:]:
        x.copy_(batch)
        graph.replay()
        losses.append(loss.cpu())
    assert_close(losses, expected)
    assert_close(model.cpu().state_dict(), on_cpu.state_dict())


def indexing_step(x, index, offsets):
    """Every stand-in for indexing, and its backward pass."""
    x = x.detach().requires_grad_()
    rows, expanded = x[index], index[:, None].expand(-1, x.size(1))
    bags = partial(F.embedding_bag, index, x, offsets, include_last_offset=True)
    results = [
        x.index_put((index,), rows, accumulate=True),
        x.index_put((torch.arange(len(x), device=x.device).flip(0),), x.cos()),
        x.index_add(0, index, rows, alpha=2),
        x.index_reduce(0, index, rows.cos(), "mean", include_self=False),
        x.scatter_add(0, expanded, rows),
        x.scatter_reduce(0, expanded, rows.cos(), "amax"),
        torch.segment_reduce(rows, "mean", offsets=offsets),
        torch.segment_reduce(rows, "sum", lengths=offsets.diff(), unsafe=True),
        F.embedding(index, x, padding_idx=1, scale_grad_by_freq=True),
        bags(mode="sum", per_sample_weights=rows.sum(1), padding_idx=2),
        bags(mode="mean", padding_idx=2),
        bags(mode="max"),
    ]
    return torch.autograd.grad(sum(result.square().sum() for result in results), x)[0]


@pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
def test_indexing_is_taken_and_never_waits(device):
    """A capture fails if anything waits for the stream."""
    offsets = torch.tensor([0, 4, 11, 20])
    batches = [(torch.randn(6, 5, dtype=torch.float64), torch.randint(6, (20,))) for _ in range(2)]
    arguments = [tensor.to(device) for tensor in (*batches[0], offsets)]
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream), forced(device) as calls:
        assert_close(indexing_step(*arguments).cpu(), indexing_step(*batches[0], offsets))
    assert len(calls) > 40
    assert [call for call in calls if call.reason] == []
    with forced(device), torch.cuda.graph(graph, stream=stream):
        gradient = indexing_step(*arguments)
    for argument, batch in zip(arguments, batches[1], strict=False):
        argument.copy_(batch)
    graph.replay()
    assert_close(gradient.cpu(), indexing_step(*batches[1], offsets))


@pytest.mark.may_launch_nothing
def test_what_would_wait_or_cost_a_whole_table_stays_with_stock(device):
    x, index = torch.ones(9000, 2, device=device), torch.tensor([8000, 1000], device=device)
    with forced(device) as calls:
        x.scatter_add_(0, index[:, None], x.new_ones(2, 2))
        x[x[:, 0] > 1]
        torch.segment_reduce(x, "sum", lengths=index)
    assert [call.reason for call in calls] == [
        "stock is as fast here",
        "its dtype",
        "its arguments",
    ]


@pytest.mark.filterwarnings("ignore:.*Overriding a previously registered kernel")
@pytest.mark.parametrize("name", ["scatter_add", "scatter_add_"])
def test_an_override_of_scatter_add_gets_what_we_pass_on(device, name):
    """PyTorch registers its own in this way, where it has the packages for it."""
    hidden, reached = torch.library.get_kernel(f"aten::{name}", "CUDA"), []

    def override(keys, *arguments):
        reached.append(arguments[0].dtype)
        return hidden.call_boxed(keys, *arguments)

    def totals():
        index = torch.tensor([1, 1, 0], device=device)
        starts = [
            torch.zeros(2, dtype=dtype, device=device) for dtype in (torch.float32, torch.half)
        ]
        return [getattr(x, name)(0, index, x.new_ones(3)).tolist() for x in starts]

    with torch.library._scoped_library("aten", "IMPL") as library:
        with forced(device):
            library.impl(name, override, "CUDA", with_keyset=True, allow_override=True)
            assert totals() == [[1, 2]] * 2
            assert reached == [torch.half]
        assert totals() == [[1, 2]] * 2
        assert reached == [torch.half, torch.float32, torch.half]


def unpool(rank):
    pool, spread = getattr(F, f"max_pool{rank}d"), getattr(F, f"max_unpool{rank}d")
    return lambda x: spread(*pool(x, 2, return_indices=True), 2, output_size=x.shape)


def fractional(rank):
    pool = getattr(F, f"fractional_max_pool{rank}d")
    return lambda x: pool(x, 2, 3, _random_samples=x.new_full((2, 3, rank), 0.3))


# With the number of spatial axes.
REFUSED_BY_STOCK = {
    "adaptive_avg_pool1d": (1, lambda x: F.adaptive_avg_pool1d(x, 3)),
    "adaptive_avg_pool2d": (2, lambda x: F.adaptive_avg_pool2d(x, (3, 4))),
    "adaptive_avg_pool3d": (3, lambda x: F.adaptive_avg_pool3d(x, (3, 4, 2))),
    "adaptive_max_pool2d": (2, lambda x: F.adaptive_max_pool2d(x, (3, 4))),
    "adaptive_max_pool3d": (3, lambda x: F.adaptive_max_pool3d(x, (3, 4, 2))),
    "avg_pool3d": (3, lambda x: F.avg_pool3d(x, 3, 2, 1, True, False)),
    "fractional_max_pool2d": (2, fractional(2)),
    "fractional_max_pool3d": (3, fractional(3)),
    "max_pool3d": (3, lambda x: F.max_pool3d(x, 3, 2, 1)),
    "max_unpool2d": (2, unpool(2)),
    "max_unpool3d": (3, unpool(3)),
}


def derivatives(pool, x):
    """Of the first and the second order."""
    x = x.detach().requires_grad_()
    (slope,) = torch.autograd.grad(as_tuple(pool(x))[0].square().sum(), x, create_graph=True)
    return [part.cpu() for part in (slope.detach(), *torch.autograd.grad(slope.square().sum(), x))]


@pytest.mark.parametrize("name", REFUSED_BY_STOCK)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("checkpoints", [False, True])
def test_deterministic_mode_trains(device, name, layout, checkpoints):
    """Under a checkpoint, and in channels-last, stock may record the derivative."""
    rank, pool = REFUSED_BY_STOCK[name]
    x = layout(torch.randn(2, 3, *(7, 6, 5)[:rank], dtype=torch.float64))
    expected = derivatives(pool, x)
    run = (lambda x: checkpoint(pool, x, use_reentrant=False)) if checkpoints else pool
    with deterministic_algorithms(), torch_ops.accelerate(devices=[device]):
        assert_close(derivatives(run, x.to(device)), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_deterministic_mode_trains_a_3d_average_in_16_bits(device, dtype):
    x = small_integers((1, 2, 4, 4, 4), dtype, device).requires_grad_()
    with deterministic_algorithms(), torch_ops.accelerate(devices=[device]):
        F.adaptive_avg_pool3d(x, 2).sum().backward()
    assert_close(x.grad, torch.full_like(x, 1 / 8))


def test_an_unpool_is_contiguous_in_deterministic_mode_too(device):
    x = channels_last(torch.randn(2, 3, 4, 4, device=device))
    with deterministic_algorithms(), torch_ops.accelerate(devices=[device]):
        assert unpool(2)(x).is_contiguous()


@pytest.mark.may_launch_nothing
def test_gradients_that_do_not_fit_their_pool_are_left_to_stock(device):
    aten, x = torch.ops.aten, torch.zeros(2, 3, 4, 4, 4, device=device)
    grad = torch.zeros(2, 3, 2, 2, 2, device=device)
    for call in [
        lambda: aten._adaptive_avg_pool3d_backward(grad[:1], x),
        lambda: aten._adaptive_avg_pool3d_backward(grad, x.cpu()),
        lambda: aten.adaptive_max_pool3d_backward(grad, x, grad.short()),
        lambda: aten.max_pool3d_with_indices_backward(grad, x, [0, 0], 2, 0, 1, False, grad.long()),
    ]:
        with deterministic_algorithms(), torch_ops.accelerate(devices=[device]):
            with pytest.raises(RuntimeError):
                call()


def test_without_acceleration_stock_still_refuses(device):
    x = torch.randn(1, 2, 7, 6, device=device, requires_grad=True)
    with deterministic_algorithms():
        with torch_ops.accelerate(devices=[device]):
            F.adaptive_avg_pool2d(x, 3).sum().backward()
        with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
            F.adaptive_avg_pool2d(x, 3).sum().backward()
