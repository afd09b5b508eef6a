"""Stock's indexing under acceleration: worked examples, and every part of PyTorch."""

import contextlib
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import torch_ops
from tests.accelerate.comparison import runs_our_kernels
from tests.accelerate.indexing import compare_indexing, forced
from tests.support.helpers import assert_same, small_integers, threads
from tests.support.processes import run_script
from tests.support.strategies import probe
from torch_ops._explain.trial import trial

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
aten = torch.ops.aten

# Large enough for accelerate() to take each.
ROWS, WIDTH, SIZE = 8192, 64, 100
X = small_integers((ROWS, WIDTH), torch.float64)
INDEX = torch.arange(ROWS) * 7 % (SIZE - 1)
EXPANDED = INDEX[:, None].expand_as(X)
OFFSETS = torch.arange(SIZE + 1) * ROWS // SIZE
SHUFFLED = torch.arange(ROWS) * 5 % ROWS


def zeros(x):
    return x.new_zeros(SIZE, WIDTH)


def bags(x, **options):
    return F.embedding_bag(INDEX, x[:SIZE], OFFSETS, include_last_offset=True, **options)


DIFFERENTIABLE_TWICE = {
    "index": lambda x: x[:SIZE][INDEX],
    "gather": lambda x: x[:SIZE].gather(0, EXPANDED),
    "assignment": lambda x: torch.zeros_like(x).index_put_((SHUFFLED,), x),
    "index_put": lambda x: zeros(x).index_put((INDEX,), x, accumulate=True),
    "index_add": lambda x: x[:SIZE].index_add(0, INDEX, x, alpha=2),
    "index_add_ of a view": lambda x: x.clone()[:SIZE].index_add_(0, INDEX, x),
    "scatter_add_": lambda x: zeros(x).scatter_add_(0, EXPANDED, x),
    "scatter_reduce_": lambda x: zeros(x).scatter_reduce_(
        0, EXPANDED, x, "amax", include_self=False
    ),
    "scatter_reduce": lambda x: x[:SIZE].scatter_reduce(0, EXPANDED, x, "mean"),
    "embedding": lambda x: F.embedding(INDEX, x[:SIZE]),
}
CALLS = DIFFERENTIABLE_TWICE | {
    "index_reduce": lambda x: x[:SIZE].index_reduce(0, INDEX, x, "amin"),
    "segment_reduce": lambda x: torch.segment_reduce(x, "mean", offsets=OFFSETS),
    "weighted bags": lambda x: bags(x, mode="sum", per_sample_weights=x[:, 0].contiguous()),
    "padded bags": partial(bags, mode="mean", padding_idx=3),
    "maxima of bags": partial(bags, mode="max"),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
each_smooth_call = pytest.mark.parametrize(
    "call", DIFFERENTIABLE_TWICE.values(), ids=DIFFERENTIABLE_TWICE
)


def loss_of(call, x):
    return call(x).square().sum()


def gradient(call):
    x = X.clone().requires_grad_()
    return torch.autograd.grad(loss_of(call, x), x)


@each_call
def test_both_passes_are_taken(call):
    expected = gradient(call)
    with trial("usual", sees_others=True) as calls:
        assert_close(gradient(call), expected)
    assert len(calls) >= 2
    assert [call for call in calls if call.reason] == []


@each_call
@pytest.mark.parametrize("is_forward_accelerated", [False, True])
def test_a_backward_pass_after_the_block_is_as_its_forward_pass(call, is_forward_accelerated):
    x, gradients = X.clone().requires_grad_(), []
    with torch_ops.accelerate(devices=["cpu"] * is_forward_accelerated):
        loss = loss_of(call, x)
    assert not runs_our_kernels(lambda: call(X))
    ran = runs_our_kernels(lambda: gradients.extend(torch.autograd.grad(loss, x)))
    assert ran == is_forward_accelerated
    assert_close(gradients, gradient(call))


@each_call
@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("is_forward_accelerated", [False, True])
def test_checkpointing(call, use_reentrant, is_forward_accelerated):
    x = X.clone().requires_grad_()
    with torch_ops.accelerate(devices=["cpu"] * is_forward_accelerated):
        loss = checkpoint(loss_of, call, x, use_reentrant=use_reentrant)
    with torch_ops.accelerate(devices=["cpu"] * (not is_forward_accelerated)):
        loss.backward()
    assert_close((x.grad,), gradient(call))


@each_call
def test_a_graph_is_freed_or_retained_as_stocks(call):
    x = X.clone().requires_grad_()
    with torch_ops.accelerate():
        result = call(x)
        result.retain_grad()
        result.sum().backward(retain_graph=True)
        result.sum().backward()
        assert_close(result.grad, torch.full_like(result, 2))
        with pytest.raises(RuntimeError, match="backward through the graph a second time"):
            result.sum().backward()


def tangent(call):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(call(forward_ad.make_dual(X, X + 1)))


def penalty(call):
    x = X.clone().requires_grad_()
    (slope,) = torch.autograd.grad(loss_of(call, x), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), x)


def forward_over_reverse(call):
    with forward_ad.dual_level():
        x = forward_ad.make_dual(X.clone().requires_grad_(), X + 1)
        return forward_ad.unpack_dual(torch.autograd.grad(loss_of(call, x), x)[0])


def batched_gradients(call):
    x = X.clone().requires_grad_()
    result = call(x)
    return torch.autograd.grad(result, x, torch.stack([result, result + 1]), is_grads_batched=True)


def func_gradients(call):
    return torch.vmap(torch.func.grad(partial(loss_of, call)))(torch.stack([X, X.flip(0)]))


@each_smooth_call
@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize(
    "derivative", [tangent, penalty, forward_over_reverse, batched_gradients, func_gradients]
)
def test_other_derivatives(call, derivative):
    expected = derivative(call)
    with trial("forced") as calls:
        assert_close(derivative(call), expected)
    assert any(not call.reason for call in calls)


def whole_model(x):
    return sum(loss_of(call, x) for name, call in CALLS.items() if "view" not in name)


def test_a_dispatch_mode_and_a_tracer_see_stock():
    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            seen[-1].append(function)
            return function(*arguments, **options or {})

    seen, graphs = [], []
    for setting in (contextlib.nullcontext, torch_ops.accelerate):
        seen.append([])
        with setting():
            with Watching():
                ran = runs_our_kernels(lambda: gradient(whole_model))
            graphs.append(make_fx(lambda: gradient(whole_model))().code)
    assert ran
    assert seen[0] == seen[1]
    assert graphs[0] == graphs[1]


@pytest.mark.slow
@pytest.mark.usefixtures("fresh_compiler")
def test_inductor():
    expected = gradient(whole_model)
    with torch_ops.accelerate(), probe() as ran:
        assert_close(gradient(torch.compile(whole_model, fullgraph=True)), expected)
    assert ran  # in the operators that it does not generate


@pytest.mark.usefixtures("fresh_compiler")
def test_compiled_autograd():
    x = X.clone().requires_grad_()
    with torch_ops.accelerate():
        loss = loss_of(whole_model, x)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        loss.backward()
    assert_close((x.grad,), gradient(whole_model))


def test_a_maximum_still_guards_what_it_saved():
    source = X.clone().requires_grad_().clone()
    with torch_ops.accelerate():
        result = CALLS["scatter_reduce_"](source)
        source.add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.sum().backward()


def test_hooks_may_give_back_other_tensors():
    def lowered(tensor):
        return tensor.float() if tensor.is_floating_point() else tensor.contiguous()

    for change, reason in [(torch.Tensor.contiguous, ""), (lowered, "not a plain tensor")]:
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, change):
            expected = gradient(CALLS["scatter_reduce_"])
            with trial("usual") as calls:
                assert_close(gradient(CALLS["scatter_reduce_"]), expected)
        assert calls[-1].reason == reason


@pytest.mark.parametrize("by_slices", [False, True])
@pytest.mark.parametrize(
    ("includes_self", "of_destination"), [(False, [0, 0, 12]), (True, [4, 12, 12])]
)
def test_tied_maxima_share_with_the_destination(device, by_slices, includes_self, of_destination):
    """In bin 0 two zeros tie with the destination's. In bin 1 it is larger than its update."""
    destination = torch.tensor([[0.0], [5], [7]], device=device, requires_grad=True)
    source = torch.tensor([[0.0], [-1], [0], [3]], device=device, requires_grad=True)
    index = torch.tensor([0, 0, 0, 1], device=device)
    reduce = destination.index_reduce if by_slices else destination.scatter_reduce
    with forced(device) as calls:
        result = reduce(
            0, index if by_slices else index[:, None], source, "amax", include_self=includes_self
        )
        result.backward(torch.full_like(result, 12))
    assert [call.reason for call in calls] == ["", ""]
    assert result.flatten().tolist() == [0, 5 if includes_self else 3, 7]
    assert destination.grad.flatten().tolist() == of_destination
    assert source.grad.flatten().tolist() == [4, 0, 4, 0 if includes_self else 12]


def test_an_infinite_gradient_spoils_the_losers_as_in_stock():
    source = torch.tensor([[1.0], [2], [3]], requires_grad=True)
    with trial("forced"):
        result = torch.zeros(2, 1).index_reduce(0, torch.tensor([0, 0, 1]), source, "amax")
        result.backward(torch.tensor([[math.inf], [1]]))
    assert_same(source.grad.flatten(), [math.nan, math.inf, 1])


def test_in_a_bag_the_first_maximum_wins_and_a_nan_only_if_it_is_first(device):
    table = torch.tensor([[1.0], [math.nan], [4], [4], [9]], device=device, requires_grad=True)
    indices = torch.tensor([[0, 1, 3, 2], [1, 2, 0, 0], [4, 1, 0, 4], [4, 4, 4, 4]], device=device)
    with forced(device) as calls:
        result = F.embedding_bag(indices, table, mode="max", padding_idx=4)
        result.sum().backward()
    assert calls[0].reason == ""
    assert_same(result.flatten(), [4, math.nan, math.nan, 0])
    assert table.grad.flatten().tolist() == [0, 2, 0, 1, 0]


@pytest.mark.parametrize("op", [aten._embedding_bag, aten._embedding_bag_forward_only])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("mode", [0, 1, 2])
@pytest.mark.parametrize("has_end", [False, True])
@pytest.mark.parametrize("padding", [-1, 1])
def test_the_other_results_of_bags(op, dtype, mode, has_end, padding):
    indices = torch.tensor([0, 1, 2, 1, 4], dtype=torch.int32)
    offsets = indices.new_tensor([0, 3, 3, 4] + [5] * has_end)
    arguments = (
        small_integers((5, 3), dtype),
        indices,
        offsets,
        False,
        mode,
        False,
        None,
        has_end,
        padding,
    )
    assert compare_indexing(op, *arguments)["embedding_bag"] == ""


@pytest.mark.parametrize(
    "call",
    [
        partial(F.embedding, INDEX),
        partial(F.embedding_bag, INDEX, offsets=OFFSETS[:-1], padding_idx=3),
    ],
)
def test_sparse_gradients_have_stocks_entries(call):
    def entries():
        table = X[:SIZE].clone().requires_grad_()
        (sparse,) = torch.autograd.grad(call(table, sparse=True).square().sum(), table)
        return sparse._indices(), sparse._values()

    expected = entries()
    with trial("usual") as calls:
        assert_close(entries(), expected)
    assert calls[0].reason == ""


UPDATES = {
    "index_put_": lambda x, i, source: x.index_put_((i,), source),
    "index_put_ that adds": lambda x, i, source: x.index_put_((i,), source, accumulate=True),
    "index_add_": lambda x, i, source: x.index_add_(0, i, source, alpha=-2),
    "index_reduce_": lambda x, i, source: x.index_reduce_(0, i, source, "amax", include_self=False),
    "scatter_add_": lambda x, i, source: x.scatter_add_(0, i[:, None].expand_as(source), source),
    "scatter_reduce_": lambda x, i, source: x.scatter_reduce_(
        0, i[:, None].expand_as(source), source, "mean"
    ),
}
each_update = pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)


@each_update
def test_rows_that_no_index_names_keep_their_bits(device, update):
    destination = torch.tensor([-0.0, 1, math.nan, 1, -math.inf], device=device)[:, None].repeat(
        1, 19
    )
    with forced(device) as calls:
        update(destination, torch.tensor([1, 3, 1], device=device), destination.new_ones(3, 19))
    assert [call.reason for call in calls] == [""]
    assert_same(destination[::2, 0], [-0.0, math.nan, -math.inf])


@each_update
@pytest.mark.parametrize("width", [3, 19])
@pytest.mark.parametrize("bad", [5, -6])
def test_a_bad_index_leaves_what_stock_leaves(update, width, bad):
    destination, source = (small_integers((rows, width), torch.float32) for rows in (5, 4))
    assert not any(compare_indexing(update, destination, torch.tensor([1, 2, bad, 0]), source))


@each_update
@pytest.mark.parametrize("part", [slice(None), slice(1, None)])
def test_an_overlapping_source_stays_with_stock(update, part):
    def on_itself(x, index):
        return update(x, index[part], x[part])

    x = small_integers((4, 19), torch.float32)
    reasons = compare_indexing(on_itself, x, torch.tensor([1, 0, 3, 3]))
    assert "" not in reasons.values()


def test_stock_still_decides_on_expanded_int32_indices():
    with trial("forced") as calls:
        zeros(X)[:, :2].contiguous().scatter_add(0, INDEX.int()[:, None].expand(-1, 2), X)
    assert [call.reason for call in calls] == ["its dtype"]


def test_expanded_rows_that_are_narrower_than_the_destinations(device):
    index = torch.tensor([1, 1], device=device).view(2, 1, 1).expand(2, 2, 17)
    with forced(device) as calls:
        result = index.new_zeros(2, 2, 18).float().scatter_add(0, index, index.float())
    assert calls[0].reason == ""
    assert result.tolist() == [[[0] * 18] * 2, [[2] * 17 + [0]] * 2]


@each_update
def test_threads_may_update_different_rows_of_one_tensor(update):
    destination, source = torch.zeros(400, 16), torch.ones(4000, 16)

    def work(first):
        own = torch.arange(4000) % 200 * 2 + first
        expected = torch.zeros(400, 16)
        for step in range(40):
            update(expected, own, source * step)
        with trial("forced") as calls:
            for step in range(40):
                update(destination, own, source * step)
        assert not any(call.reason for call in calls)
        return expected[first::2]

    with ThreadPoolExecutor(2) as pool:
        for first, expected in enumerate(list(pool.map(work, (0, 1)))):
            assert_close(destination[first::2], expected)


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32], ids=str)
def test_degrees(dtype, thread_count):
    index, values = torch.arange(300_001) ** 2 % 20_011, small_integers((300_001,), dtype)
    totals = torch.ones(20_011, dtype=dtype)
    with threads(thread_count), torch_ops.accelerate(), probe() as ran:
        totals.scatter_add_(0, index, values)
    assert "unsorted" in ran
    assert totals.tolist() == (1 + index.bincount(values.double(), len(totals))).tolist()


def test_assignment_under_a_mask():
    mask = INDEX % 3 > 0

    def assign_(x, mask, values):
        x[mask] = values
        return x

    assert compare_indexing(assign_, X, mask, X[mask] + 1)["index_put_"] == ""
    assert compare_indexing(assign_, X, mask, X[0])["index_put_"] == "stock is as fast here"


def test_an_assignment_in_another_order_of_memory_stays_with_stock():
    def assign_(x, index, values):
        return x.index_put_((index,), values)

    index, values = (INDEX[:12] % 2).view(3, 4).T, X[:12].view(3, 4, -1).transpose(0, 1)
    assert compare_indexing(assign_, X[:2], index, values.clone())["index_put_"] == "its strides"


def test_calls_that_would_need_a_large_copy_stay_with_stock():
    table, index = torch.zeros(10, 64), torch.arange(140_000) % 10
    wide = torch.ones(140_000, 65)
    with trial("forced") as calls:
        table.index_add_(0, index, wide[:, 1:])
        table.index_add_(0, index, wide[:, :1].expand(-1, 64))
        table.index_add_(0, index, wide.view(65, -1)[1:].T)
        table.index_reduce_(0, index, wide[:, 1:], "amax")
        table.index_reduce_(0, index, wide[:, :1].expand(-1, 64), "amax")
        table.byte()[index[:1500, None], index[:1500]]
    assert [call.reason for call in calls] == ["", ""] + ["its strides"] * 4


def test_an_initial_value_that_overflows_is_left_to_stock():
    """Some releases refuse it."""

    def maxima(x, initial):
        return torch.segment_reduce(x[:4], "max", lengths=torch.tensor([1, 3]), initial=initial)

    assert compare_indexing(maxima, X.half(), 1e4)["segment_reduce"] == ""
    assert compare_indexing(maxima, X.half(), 1e10).get("segment_reduce") != ""


def test_products_stay_with_stock():
    with trial("forced") as calls:
        X[:SIZE].scatter_reduce(0, EXPANDED, X, "prod")
        X[:SIZE].index_reduce(0, INDEX, X, "prod")
        torch.segment_reduce(X, "prod", offsets=OFFSETS)
    assert [call.reason for call in calls] == ["its arguments"] * 3


@pytest.mark.parametrize("thread_count", [1, 3])
def test_the_last_of_equal_indices_is_assigned(thread_count):
    index, values = torch.arange(30_000) % 701, torch.arange(30_000.0)[:, None].repeat(1, 19)
    destination = torch.full((2, 800, 19), -1.0)
    with threads(thread_count), torch_ops.accelerate(), probe() as ran:
        destination[:, index - 800] = torch.stack([values, -values])
    assert "unsorted" in ran
    last = [max(range(row, 30_000, 701)) for row in range(701)]
    assert destination[..., 7].tolist() == [last + [-1] * 99, [-row for row in last] + [-1] * 99]


def test_rows_with_gaps_are_summed_where_they_lie():
    def joined(x, index):
        return torch.cat([x[index], x.index_select(0, index), F.embedding(index, x)], 1)

    reasons = compare_indexing(joined, X[:SIZE].clone(), INDEX)
    assert reasons["index_put_"] == reasons["embedding_backward"] == ""


FEW_ROWS = """
import torch
from tests.accelerate.test_indexing import UPDATES
from tests.support.memory import MB, status
from torch_ops._explain.trial import trial

table, index = torch.empty(1 << 22, 64), torch.arange(300) * 100  # 1 GB, and not resident
source = torch.ones(300, 64)
for name, update in UPDATES.items():
    if name != "scatter_reduce_":  # whose mean, in stock, divides the whole table
        before = status("VmHWM")
        with trial("forced") as calls:
            update(table, index, source)
        print(name, calls[0].reason, status("VmHWM") - before < 60 * MB, sep=",")
"""


def test_a_few_rows_of_a_huge_table_cost_only_those_rows():
    lines = [line.split(",") for line in run_script(FEW_ROWS).splitlines()]
    assert [is_small for *_, is_small in lines] == ["True"] * 5
    assert {name for name, reason, _ in lines if reason} == {"index_reduce_"}
