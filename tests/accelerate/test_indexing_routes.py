"""Stock's indexing under acceleration, in every part of PyTorch."""

import contextlib
import io
from functools import partial

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import torch_ops
from tests.accelerate.comparison import runs_our_kernels
from tests.accelerate.indexing_calls import (
    CALLS,
    X,
    each_call,
    each_smooth_call,
    gradient,
    loss_of,
)
from tests.support.helpers import needs_torchscript
from tests.support.strategies import probe
from torch_ops._explain.trial import trial

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")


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
    with trial("usual" if is_forward_accelerated else "stock") as forward:
        loss = checkpoint(loss_of, call, x, use_reentrant=use_reentrant)
    with trial("stock" if is_forward_accelerated else "usual") as backward:
        loss.backward()
    assert any(not logged.reason for logged in (forward if is_forward_accelerated else backward))
    assert_close((x.grad,), gradient(call))


@each_call
def test_a_graph_is_freed_or_retained_as_stocks(call):
    x = X.clone().requires_grad_()
    with trial("usual") as calls:
        result = call(x)
        result.retain_grad()
        result.sum().backward(retain_graph=True)
        result.sum().backward()
        assert_close(result.grad, torch.full_like(result, 2))
        with pytest.raises(RuntimeError, match="backward through the graph a second time"):
            result.sum().backward()
    assert calls[0].reason == ""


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
    with torch_ops.accelerate(), probe() as ran:
        loss = loss_of(whole_model, x)
    assert ran
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        loss.backward()
    assert_close((x.grad,), gradient(whole_model))


class Indexer(torch.nn.Module):
    def __init__(self, names=tuple(CALLS)):
        super().__init__()
        self.names = names

    def forward(self, x):
        return tuple(CALLS[name](x) for name in self.names)


def assert_accelerated(captured, model):
    expected = model(X)
    with trial("usual") as calls:
        assert_close(tuple(captured(X)), expected)
    assert sum(not call.reason for call in calls) >= len(expected)


def test_export():
    model, file = Indexer(), io.BytesIO()
    stock = torch.export.export(model, (X,))
    with torch_ops.accelerate():
        program = torch.export.export(model, (X,))
    assert str(program.graph) == str(stock.graph)
    torch.export.save(program, file)
    assert_accelerated(torch.export.load(file).module(), model)


@needs_torchscript
def test_torchscript():
    model = Indexer()
    with torch_ops.accelerate():
        traced = torch.jit.trace(model, X, check_trace=False)
    assert "torch_ops::" not in str(traced.inlined_graph)
    assert_accelerated(traced, model)


@pytest.mark.slow
@pytest.mark.usefixtures("fresh_compiler")
def test_aot_inductor(tmp_path):
    model = Indexer(["index", "scatter_add_", "scatter_reduce_", "padded bags"])
    with torch_ops.accelerate():
        assert runs_our_kernels(lambda: model(X))
        program = torch.export.export(model, (X,))
        path = torch._inductor.aoti_compile_and_package(
            program, package_path=str(tmp_path / "m.pt2")
        )
        results = tuple(torch._inductor.aoti_load_package(path)(X))
    assert_close(results, model(X))


def test_onnx():
    pytest.importorskip("onnxscript")
    model, graphs = Indexer(["index", "gather", "scatter_add_", "embedding"]).eval(), []
    for setting in (contextlib.nullcontext, torch_ops.accelerate):
        with setting():
            program = torch.onnx.export(model, (X,), dynamo=True, verbose=False)
            ran = runs_our_kernels(lambda: model(X))
        graphs.append([node.op_type for node in program.model_proto.graph.node])
    assert ran
    assert graphs[0] == graphs[1]
    assert_close(tuple(program(X)), model(X))


def test_a_maximum_still_guards_what_it_saved():
    source = X.clone().requires_grad_().clone()
    with trial("usual") as calls:
        result = CALLS["scatter_reduce_"](source)
        source.add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.sum().backward()
    assert calls[0].reason == ""


def test_hooks_may_give_back_other_tensors():
    def lowered(tensor):
        return tensor.float() if tensor.is_floating_point() else tensor.contiguous()

    for change, reason in [(torch.Tensor.contiguous, ""), (lowered, "not a plain tensor")]:
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, change):
            expected = gradient(CALLS["scatter_reduce_"])
            with trial("usual") as calls:
                assert_close(gradient(CALLS["scatter_reduce_"]), expected)
        assert calls[-1].reason == reason
