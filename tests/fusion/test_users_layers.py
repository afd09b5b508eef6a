"""Layers that do with their messages whatever people do, after pyg.fuse()."""

import copy
import ctypes

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import torch_ops
from tests.fusion.comparison import (
    NODES,
    WIDTH,
    findings_of,
    import_pyg,
    operators,
    reasons,
    rows,
    some_edges,
)

pyg = import_pyg()


class Custom(pyg.nn.MessagePassing):
    def __init__(self, make_message, aggr="sum"):
        super().__init__(aggr)
        self.make_message = make_message
        self.scale = torch.nn.Parameter(rows(WIDTH) + 2)

    def forward(self, x, edges, weights):
        self.table = x * 1
        return self.propagate(edges, x=self.table, weights=weights * 1)

    def message(self, x_i, x_j, weights):
        return self.make_message(self, x_i, x_j, weights)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad


def mul(a, b):
    if torch.overrides.has_torch_function((a, b)):
        return torch.overrides.handle_torch_function(mul, (a, b), a, b)
    return a + b


@torch.jit.script
def scripted(x):
    return x.sin() * x


def changes_the_table(layer, x_i, x_j, weights):
    layer.table.mul_(3)
    return x_j * weights


def changes_its_rows(layer, x_i, x_j, weights):
    x_j.mul_(2)
    return Cube.apply(x_j)


def changes_its_rows_after_weighing(layer, x_i, x_j, weights):
    messages = x_j * 2
    x_j.add_(1)
    return messages + x_j


def changes_its_rows_after_a_gate(layer, x_i, x_j, weights):
    messages = x_i * x_j.contiguous().detach().sigmoid()
    with torch.no_grad():
        more = x_i * x_j
        x_j.add_(1)
    return (messages + more).relu()


def changes_a_view(layer, x_i, x_j, weights):
    x_j.view(-1, 2, 2).mul_(2)
    return x_j


def in_another_mode(layer, x_i, x_j, weights):
    with torch.no_grad():
        doubled = x_j * 2
    return doubled * x_i


FUSED = {
    "rows": lambda layer, x_i, x_j, weights: x_j,
    "the targets' rows": lambda layer, x_i, x_j, weights: weights * x_i,
    "a number": lambda layer, x_i, x_j, weights: 0.5 * x_j,
    "each channel": lambda layer, x_i, x_j, weights: x_j * layer.scale,
    "three factors": lambda layer, x_i, x_j, weights: weights * x_j * layer.scale * weights,
    "both ends": lambda layer, x_i, x_j, weights: x_j * x_i,
    "heads": lambda layer, x_i, x_j, weights: (x_j.view(-1, 2, 2) * weights[:, None]).view(
        -1, WIDTH
    ),
    "a mask": lambda layer, x_i, x_j, weights: x_j * (weights > 0),
    "a gate": lambda layer, x_i, x_j, weights: x_j * (x_i * x_j).sum(-1, keepdim=True).sigmoid(),
    "a table that changes": changes_the_table,
}
UNFUSED = {
    "a difference": lambda layer, x_i, x_j, weights: x_j - x_i,
    "a list": lambda layer, x_i, x_j, weights: torch.cat([x_i, x_j], 1),
    "dropout": lambda layer, x_i, x_j, weights: torch.nn.functional.dropout(x_j),
    "another library's mul": lambda layer, x_i, x_j, weights: mul(x_j, weights),
    "a custom function": lambda layer, x_i, x_j, weights: Cube.apply(x_j * weights * x_i),
    "TorchScript": lambda layer, x_i, x_j, weights: scripted(x_j * weights),
    "a checkpoint": lambda layer, x_i, x_j, weights: checkpoint(
        torch.sin, x_j, use_reentrant=False
    ),
    "NumPy": lambda layer, x_i, x_j, weights: x_i + float(x_j.detach().cpu().numpy().sum()),
    "rows that change": changes_its_rows,
    "a view that changes": changes_a_view,
    "rows that change later": changes_its_rows_after_weighing,
}


def compared(stock, device="cpu", orders=2):
    edges, stock = some_edges(device), stock.to(device)
    inputs = rows(NODES, WIDTH, device=device), edges, rows(edges.size(1), 1, device=device)
    return findings_of(torch_ops.pyg.fuse(copy.deepcopy(stock)), stock, *inputs, orders=orders)


@pytest.mark.parametrize("name", FUSED)
def test_products_are_fused(device, name):
    assert "gather_scatter(sum)" in operators(compared(Custom(FUSED[name], "mean"), device))


@pytest.mark.parametrize("name", UNFUSED)
def test_anything_else_runs_as_before(device, name):
    assert not operators(compared(Custom(UNFUSED[name]), device))


@pytest.mark.parametrize(
    "make_message",
    [*FUSED.values(), *UNFUSED.values(), in_another_mode, changes_its_rows_after_a_gate],
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_maxima_and_inference(make_message, mode):
    with mode():
        compared(Custom(make_message, "max"), orders=int(mode is torch.enable_grad))


def test_the_reason_names_the_call():
    assert reasons(compared(Custom(UNFUSED["a list"]))) == {"they go through cat"}


@pytest.mark.parametrize(
    "into", [lambda like: like.new_zeros(NODES, WIDTH), lambda like: like.new_ones(NODES, WIDTH)]
)
@pytest.mark.parametrize("then", [torch.sin, Cube.apply])
def test_an_aggregation_of_ones_own(into, then):
    class Aggregating(Custom):
        def aggregate(self, inputs, index):
            total = into(inputs)
            total.index_add_(0, index, inputs)
            total.mul_(0.25)
            return then(total)

    assert operators(compared(Aggregating(FUSED["the targets' rows"]))) == {"gather_scatter(sum)"}


def test_messages_that_are_kept_are_right_later():
    kept = []
    layer = torch_ops.pyg.fuse(Custom(lambda layer, x_i, x_j, weights: kept.append(x_j) or x_j))
    x, edges = rows(NODES, WIDTH).requires_grad_(), some_edges()
    assert type(layer(x, edges, x.new_ones(()))) is torch.Tensor
    layer.table.detach().zero_()
    assert_close(copy.deepcopy(kept[0].detach()), x[edges[0]])
    (grad,) = torch.autograd.grad(kept[0].sum(), x)
    assert_close(grad[:, 0], edges[0].bincount(minlength=NODES).double())


def test_the_input_may_change_before_the_backward_pass():
    layer, x = torch_ops.pyg.fuse(pyg.nn.SimpleConv("max")), torch.tensor([[1.0], [2.0]])
    table = x.requires_grad_() * 1
    result = layer(table, torch.tensor([[0, 1], [0, 0]]))
    table.neg_()
    assert torch.autograd.grad(result.sum(), x)[0].tolist() == [[0], [1]]


def spoiling(layer, x_i, x_j, weights):
    messages = x_j * weights
    weights.zero_()
    return messages


@pytest.mark.parametrize(
    ("mode", "width"),
    [(torch.no_grad, 1), (torch.inference_mode, 1), (torch.inference_mode, WIDTH)],
)
def test_weights_may_change_after_weighing(mode, width):
    inputs = rows(NODES, WIDTH), some_edges(), rows(some_edges().size(1), width)
    with mode():
        found = findings_of(
            torch_ops.pyg.fuse(Custom(spoiling)), Custom(spoiling), *inputs, orders=0
        )
    assert operators(found) == {"gather_scatter(sum)"}


def test_a_change_to_weights_that_were_too_large_to_copy_is_an_error():
    layer, edges = torch_ops.pyg.fuse(Custom(spoiling)), some_edges()
    with pytest.raises(RuntimeError, match="multiplied by has been changed in place"):
        layer(rows(NODES, WIDTH), edges, rows(edges.size(1), WIDTH))


def test_kept_messages_outlive_a_step_but_have_no_gradient():
    def keeping(layer, x_i, x_j, weights):
        layer.kept = x_j * layer.scale
        return layer.kept

    layer, x, edges = torch_ops.pyg.fuse(Custom(keeping)), rows(NODES, WIDTH), some_edges()
    expected, total = x[edges[0]] * layer.scale.detach(), layer(x, edges, x).sum()
    layer.scale.data.mul_(2)
    for ask in (layer.kept.retain_grad, lambda: torch.autograd.grad(total, layer.kept)):
        with pytest.raises(RuntimeError, match="get no gradient of their own"):
            ask()
    assert_close(layer.kept.detach(), expected)


def test_a_row_that_no_edge_reads_may_be_nan():
    x, stock = rows(NODES, WIDTH), Custom(FUSED["each channel"])
    x[-1] = torch.nan
    assert operators(
        findings_of(torch_ops.pyg.fuse(copy.deepcopy(stock)), stock, x, some_edges(), x[:1])
    )


def test_a_message_may_call_compiled_code():
    multiply = torch.compile(lambda a, b: a * b, backend="aot_eager")
    assert compared(Custom(lambda layer, x_i, x_j, weights: multiply(x_j, weights)), orders=1)


def test_an_extension_that_reads_the_memory_of_messages_is_told_what_to_do():
    def through_a_binding(prepare):
        def message(layer, x_i, x_j, weights):
            return torch.from_dlpack(torch.utils.dlpack.to_dlpack(prepare(x_j)))

        with torch.no_grad():
            return compared(Custom(message), orders=0)

    with pytest.raises(RuntimeError, match="asked for the memory of messages"):
        through_a_binding(lambda x_j: x_j)
    assert reasons(through_a_binding(torch.Tensor.contiguous)) == {"they go through contiguous"}


def test_an_address_is_that_of_real_rows():
    def peeking(layer, x_i, x_j, weights):
        return x_i * ctypes.c_double.from_address(x_j.data_ptr() + 8).value

    assert operators(compared(Custom(peeking))) == {"gather_scatter(sum)"}


@pytest.mark.parametrize(
    ("end", "error"), [(0, IndexError), (1, (IndexError, ValueError, RuntimeError))]
)
@pytest.mark.parametrize("bad", [-1, NODES])
def test_a_bad_edge_is_an_error(end, error, bad):
    edges = some_edges()
    edges[end, 5] = bad
    with pytest.raises(error):
        pyg.nn.SAGEConv(WIDTH, 2)(rows(NODES, WIDTH).float(), edges)
    with pytest.raises(error, match=r"out of (range|bounds)|invalid 'dim_size'"):
        torch_ops.pyg.fuse(pyg.nn.SAGEConv(WIDTH, 2))(rows(NODES, WIDTH).float(), edges)
