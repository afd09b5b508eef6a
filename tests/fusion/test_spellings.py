"""The chains that the backend fuses in hand-written code, and those that it must leave alone."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from tests.fusion.comparison import (
    NODES,
    WIDTH,
    findings_of,
    operators,
    reasons,
    rewritten,
    rows,
    some_edges,
)
from torch_ops._fusion.findings import watched

pytestmark = pytest.mark.compiles
SUM, MEAN, MAX, MIN = (f"gather_scatter({reduce})" for reduce in ("sum", "mean", "max", "min"))


def across(index, like):
    return index.view(-1, *[1] * (like.dim() - 1)).expand_as(like)


def reduced(start, index, messages, reduce, include_self=False):
    return start.scatter_reduce(
        0, across(index, messages), messages, reduce, include_self=include_self
    )


def added(x, index, messages):
    return x.new_zeros(len(x), *messages.shape[1:]).index_add_(0, index, messages)


def as_a_statement(x, i, j, w):
    out = torch.zeros(x.size(0), x.size(1), dtype=x.dtype, device=x.device)
    out.index_add_(dim=0, index=i, source=torch.mul(x[j, :], w.unsqueeze(1)))
    return out


def twice(x, i, j, w):
    messages = x[j]
    return added(x, i, messages), reduced(torch.zeros_like(x), i, messages, "amax")


def softmax(x, i, scores, is_exact=True):
    start = scores.new_full((len(x), *scores.shape[1:]), -torch.inf)
    terms = torch.exp(scores - reduced(start, i, scores, "amax", include_self=True)[i])
    return terms / (added(x, i, terms)[i] + (1e-16 if is_exact else 0.1))


def softmax_with_constant_maxima(x, i, j, w):
    with torch.no_grad():
        maxima = w.new_zeros(len(x)).index_reduce_(0, i, w, "amax", include_self=False)
    terms = (w - maxima[i]).exp()
    return terms / added(x, i, terms).clamp(min=1e-20).gather(0, i)


def bags(j):
    return j[:30].view(5, 6)


FUSED = {
    "index_add_": (as_a_statement, SUM),
    "index_add to a table": (lambda x, i, j, w: x.index_add(0, i, x.index_select(0, j)), SUM),
    "index_add_ to its own table": (lambda x, i, j, w: (y := x * 1).index_add_(0, i, y[j]), SUM),
    "index_put_": (
        lambda x, i, j, w: torch.zeros_like(x).index_put_((i,), x[j] * w[:, None], accumulate=True),
        SUM,
    ),
    "torch.index_select": (
        lambda x, i, j, w: added(x, i, torch.index_select(x, 0, j, out=None)),
        SUM,
    ),
    "negative indices": (lambda x, i, j, w: x.index_put((i - NODES,), x[j - NODES], True), SUM),
    "scatter_add_": (
        lambda x, i, j, w: torch.zeros_like(x).scatter_add_(0, across(i, x[j]), x[j]),
        SUM,
    ),
    "repeated indices": (
        lambda x, i, j, w: torch.scatter_add(x, 0, i[:, None].repeat(1, WIDTH), x[j]),
        SUM,
    ),
    "torch.gather": (
        lambda x, i, j, w: added(x, i, x.gather(0, j[:, None].expand(-1, WIDTH))),
        SUM,
    ),
    "single elements": (lambda x, i, j, w: added(x, i, x[:, 0][j] * w), SUM),
    "another axis": (lambda x, i, j, w: x.T.contiguous().index_add(1, i, x.T[:, j] * w), SUM),
    "int32": (lambda x, i, j, w: added(x, i.int(), x[j.int()]), SUM),
    "heads": (
        lambda x, i, j, w: added(x, i, x[j].view(-1, 2, 2) * torch.stack([w, -w], 1)[..., None]),
        SUM,
    ),
    "joined heads": (
        lambda x, i, j, w: added(x, i, (x.view(-1, 2, 2)[j, ...] * w.view(-1, 1, 1)).flatten(1)),
        SUM,
    ),
    "a mask": (lambda x, i, j, w: added(x, i, x[j] * (w > 0)[:, None]), SUM),
    "three factors": (lambda x, i, j, w: added(x, i, 2 * x[j] * x[i, :1] * w[:, None]), SUM),
    "a checkpoint": (lambda *all: checkpoint(as_a_statement, *all, use_reentrant=False), SUM),
    "mean": (lambda x, i, j, w: reduced(torch.zeros_like(x), i, x[j], "mean"), MEAN),
    "amax": (lambda x, i, j, w: reduced(torch.zeros_like(x), i, x[j] * w[:, None], "amax"), MAX),
    "amax with 0": (lambda x, i, j, w: reduced(torch.zeros_like(x), i, x[j], "amax", True), MAX),
    "amin with 0": (lambda x, i, j, w: reduced(torch.zeros_like(x), i, x[j], "amin", True), MIN),
    "amax from -inf": (
        lambda x, i, j, w: reduced(torch.full_like(x, -torch.inf), i, (x - 1)[j], "amax", True),
        MAX,
    ),
    "index_reduce_": (
        lambda x, i, j, w: torch.zeros_like(x).index_reduce_(
            0, i, x[j], "amin", include_self=False
        ),
        MIN,
    ),
    "two reductions": (twice, SUM, MAX),
    "softmax": (lambda x, i, j, w: softmax(x, i, x[i] + x[j]), "scatter_softmax"),
    "softmax of a vector": (softmax_with_constant_maxima, "scatter_softmax"),
    "attention": (
        lambda x, i, j, w: added(x, i, x[j] * softmax(x, i, (x[i] * x[j]).sum(1))[:, None]),
        *(SUM, "scatter_softmax", "gather_dot"),
    ),
    "bag sum": (
        lambda x, i, j, w: (x[bags(j)] * bags(w)[..., None]).sum(axis=1),
        "gather_reduce(sum)",
    ),
    "weights by position": (
        lambda x, i, j, w: (x[j[None]] * w[:, None]).sum(1),
        "gather_reduce(sum)",
    ),
    "bag mean": (
        lambda x, i, j, w: F.embedding(bags(j), x).mean(dim=-2, keepdim=True),
        "gather_reduce(mean)",
    ),
    "bag of a view": (
        lambda x, i, j, w: x.index_select(0, j[:30]).view(5, 6, -1).sum(1),
        "gather_reduce(sum)",
    ),
    "bag max": (lambda x, i, j, w: tuple(x[bags(j) - NODES].max(1)), "gather_reduce(max)"),
    "bag amax": (lambda x, i, j, w: (x - 1)[bags(j)].amax(1), "gather_reduce(max)"),
    "bag amin": (
        lambda x, i, j, w: torch.amin((x + 1)[None][:, bags(j)], [2]),
        "gather_reduce(min)",
    ),
    "one bag": (lambda x, i, j, w: x[j].amax(0), "gather_reduce(max)"),
}


def used_twice(x, i, j, w):
    messages = x[j] * w[:, None]
    return added(x, i, messages), messages.square().sum()


def changing(change):
    def function(x, i, j, w):
        table, weights, sources = x * 1, w * 1, j.clone()
        messages = table[sources] * weights.detach()[:, None]
        change(messages=messages, table=table, weights=weights, sources=sources)
        return added(x, i, messages)

    return function


def adds_to(tensor):
    tensor += 1


def filled_later(x, i, j, w):
    start = torch.zeros_like(x)
    start[0] = 0.5
    return reduced(start, i, x[j], "amax", include_self=True)


def gathered_without_gradients(x, i, j, w):
    with torch.no_grad():
        messages = x[j]
    return added(x, i, messages) * x


def reshaped_in_place(x, i, j, w):
    table = x[:WIDTH] * 1
    result = added(x, i, table[j % WIDTH])
    return result, table.t_()


def with_a_tangent(x, i, j, w):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(
            forward_ad.make_dual(x.detach(), x.detach().flip(0))[bags(j)].amax(1)
        ).tangent


CHANGED = "they or their operands are changed meanwhile"
WHOLE = "it reshapes a tensor in place, or uses forward mode"
LEFT = {
    "used elsewhere": (used_twice, "they are used elsewhere too"),
    "returned": (
        lambda x, i, j, w: (added(x, i, rows := x[j]), rows),
        "they are used elsewhere too",
    ),
    "changed messages": (changing(lambda messages, **_: messages.mul_(2)), "they go through mul_"),
    "a changed view of them": (
        changing(lambda messages, **_: messages[0].zero_()),
        "they go through getitem",
    ),
    "a changed table": (changing(lambda table, **_: table[1:].neg_()), CHANGED),
    "an operator in place": (changing(lambda table, **_: adds_to(table)), CHANGED),
    "an option in place": (changing(lambda table, **_: F.relu(table, True)), CHANGED),
    "an assignment": (changing(lambda table, **_: table.__setitem__(0, 5)), CHANGED),
    "a list in place": (changing(lambda table, **_: torch._foreach_add_([table], 1)), CHANGED),
    "an out argument": (changing(lambda sources, **_: torch.mul(sources, 0, out=sources)), CHANGED),
    "changed weights": (changing(lambda weights, **_: weights.detach().data.add_(1)), CHANGED),
    "another mode": (
        gathered_without_gradients,
        "they are made and used under different modes, such as no_grad",
    ),
    "a start of its own": (filled_later, "we cannot tell that the result starts as zeros"),
    "a product": (
        lambda x, i, j, w: reduced(torch.ones_like(x), i, x[j], "prod"),
        "they go through scatter_reduce",
    ),
    "an assignment by index": (
        lambda x, i, j, w: x.index_put((j[:1],), x[i[:1]]),
        "they go through index_put",
    ),
    "alpha": (lambda x, i, j, w: x.index_add(0, i, x[j], alpha=2), "they go through index_add"),
    "an index for each element": (
        lambda x, i, j, w: x.scatter_add(0, torch.stack([i, j] * 2, 1), x[j]),
        "they go through scatter_add",
    ),
    "a large epsilon": (lambda x, i, j, w: softmax(x, i, w, is_exact=False), "they go through add"),
    "integers": (lambda x, i, j, w: added(x.long(), i, x.long()[j]) * x, "its dtype"),
    "a few rows times a number": (lambda x, i, j, w: (2 * x[j[:4]]).sum(0), "they go through mul"),
    "a padded embedding": (lambda x, i, j, w: F.embedding(bags(j), x, 1).sum(1), None),
    "a tangent": (with_a_tangent, WHOLE),
    "a shape changed in place": (reshaped_in_place, WHOLE),
}


def inputs(device):
    j, i = some_edges(device)
    return rows(NODES, WIDTH, device=device), i, j, rows(len(i), device=device, seed=1)


@pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("dynamic", [False, True])
def test_fused(device, name, dynamic):
    function, *expected = FUSED[name]
    ours = rewritten(function, fullgraph=True, dynamic=dynamic)
    findings = findings_of(ours, function, *inputs(device), orders=2)
    assert operators(findings) == {*expected}
    assert name in ("softmax", "three factors") or not reasons(findings)  # those build other rows


@pytest.mark.parametrize("name", LEFT)
def test_left_alone(name):
    function, reason = LEFT[name]
    findings = findings_of(
        rewritten(function, fullgraph=True),
        function,
        *inputs("cpu"),
        orders=int(name not in ("changed weights", "an out argument")),
    )
    assert not operators(findings)
    assert reason is None or reason in reasons(findings)


@pytest.mark.parametrize(
    "weigh",
    [
        lambda x, j, w: x.half()[j] * w * 1e5,
        lambda x, j, w: x[j] * (300 * w).half() * (300 * w).half(),
        lambda x, j, w: x.bfloat16()[j] * w * 0.3,
    ],
)
def test_factors_are_multiplied_in_the_dtype_of_the_result(weigh):
    def function(x, i, j, w):
        return added(x, i, weigh(x, j, w[:, None]))

    x, i, j, w = inputs("cpu")
    assert operators(findings_of(rewritten(function), function, x, i, j, w, orders=0)) == {SUM}


def test_messages_that_tie_with_an_infinite_start_share_with_it():
    def function(x, i, j):
        return reduced(torch.full_like(x, -torch.inf), i, x[j], "amax", include_self=True)

    x = torch.tensor([[-torch.inf], [-torch.inf], [1.0]], requires_grad=True)
    ends = torch.tensor([0, 0, 1]), torch.tensor([0, 1, 2])
    with watched() as findings:
        results = [rewritten(function)(x, *ends), function(x, *ends)]
    assert operators(findings) == {MAX}
    for result in results:
        assert result.flatten().tolist() == [-torch.inf, 1, -torch.inf]
        (grad,) = torch.autograd.grad(result, x, torch.ones_like(x))
        torch.testing.assert_close(grad.flatten(), torch.tensor([1 / 3, 1 / 3, 1]))
