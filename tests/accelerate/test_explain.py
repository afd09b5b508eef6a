"""explain(). Nothing here depends on how long anything takes."""

import copy
import enum
import random
import sys
import threading
from contextlib import nullcontext
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_ops
from tests.accelerate.comparison import runs_our_kernels
from tests.support.helpers import channels_last, needs_torchscript
from torch_ops._explain.report import Report, Row

X = torch.randn(2, 8, 64, 64)


def summary(report):
    return [(row.operator, row.shape, row.layout, row.count, row.reason) for row in report.rows]


def test_a_row_for_each_distinct_call():
    def model(x, *, model):
        F.max_pool2d(x, model), F.max_pool2d(x, model), F.max_pool2d(channels_last(x), model)
        F.avg_pool2d(x.long(), (3, 2), 1), F.avg_pool2d(x[:1, :1, :2, :2], 2), x.mean()
        F.avg_pool2d(x, 3, 1, 1, count_include_pad=False, divisor_override=2)

    assert summary(torch_ops.explain(model, X, model=2)) == [
        ("max_pool2d(2)", "2x8x64x64", "contiguous", 2, ""),
        ("max_pool2d(2)", "2x8x64x64", "channels-last", 1, ""),
        ("avg_pool2d(3x2, stride=1)", "2x8x64x64", "contiguous", 1, "its dtype"),
        ("avg_pool2d(2)", "1x1x2x2", "strided", 1, "too small to gain"),
        (
            "avg_pool2d(3, stride=1, padding=1, real cells, divisor=2)",
            "2x8x64x64",
            "contiguous",
            1,
            "",
        ),
    ]


def test_indexing_and_pooling_that_we_do_not_cover_are_listed():
    index = torch.arange(4096) % 64

    def model(x):
        rows = x.view(-1, 64)[index]
        rows.index_fill(0, index, 1), rows.take(index), rows.scatter(0, index[:, None], rows)
        F.fractional_max_pool2d(x, 2, 8), F.max_pool2d(x, 2), F.embedding(index, rows)
        torch_ops.scatter_softmax(rows, index, 64), rows.softmax(0)

    report = torch_ops.explain(model, X)
    assert [(row.operator, row.shape, row.reason) for row in report.rows] == [
        ("index(4096 indices)", "1024x64", ""),
        ("index_fill", "4096x64", "we do not cover it"),
        ("take", "4096x64", "we do not cover it"),
        ("scatter", "4096x64", "we do not cover it"),
        ("fractional_max_pool2d", "2x8x64x64", "we do not cover it"),
        ("max_pool2d(2)", "2x8x64x64", ""),
        ("index_select(0, 4096 indices)", "4096x64", ""),
    ]
    assert 0 < report.uncovered_share < report.accelerated_share <= 1
    assert "3 of 7 calls run our kernels.\nCalls that we do not cover: 4, in " in str(report)


def test_a_training_step_lists_the_gradient_of_a_maximum():
    index = (torch.arange(1024) % 8)[:, None].expand(-1, 64)

    def step(x):
        x.new_zeros(8, 64).scatter_reduce(0, index, x.view(-1, 64), "amax").sum().backward()

    *_, last = torch_ops.explain(step, X.clone().requires_grad_()).rows
    assert (last.operator, last.reason) == ("scatter_reduce_backward(amax)", "")


def test_how_a_report_prints():
    rows = [
        Row("max_pool2d(2)", "2x8x32x32", "float32", "contiguous", 3, 0.03, 0.002, ""),
        Row("avg_pool2d(2)", "1x2x2", "int64", "strided", 1, 0.001, 0.001, "its dtype"),
    ]
    assert str(Report(rows, 0.1, 0.072, 2_500_000, 4096)).splitlines() == [
        "operator       shape      dtype    layout      count  stock ms  ours ms  stays with stock",
        "max_pool2d(2)  2x8x32x32  float32  contiguous      3    30.000    2.000",
        "avg_pool2d(2)  1x2x2      int64    strided         1     1.000    1.000  its dtype",
        "",
        "3 of 4 calls run our kernels.",
        "Share of the model's time in pooling: 31.0% -> 4.2%",
        "Model's time: 100.000 ms -> 72.000 ms, a speed-up of 1.39x",
        "Saved for backward: 2.5 MB -> 4,096 bytes",
    ]
    missed = Row("take", "9", "float32", "contiguous", 2, 0.02, 0.018, "we do not cover it")
    assert str(Report([rows[0], missed], 0.1, 0.072, 0, 0)).splitlines()[4:7] == [
        "3 of 5 calls run our kernels.",
        "Calls that we do not cover: 2, in 25.0% of the accelerated time",
        "Share of the model's time in pooling and indexing: 50.0% -> 27.8%",
    ]
    assert "no call" in str(torch_ops.explain(nn.ReLU(), X))
    assert str(Report(rows[1:], 0.1, 0.072, 0, 0)).endswith("time, either way: 100.000 ms")


@pytest.mark.parametrize("is_already_on", [False, True])
def test_saved_bytes_are_stocks_and_ours_whatever_the_process_does(is_already_on):
    model = nn.Sequential(nn.Conv2d(8, 8, 1), nn.MaxPool2d(2))
    with torch_ops.accelerate(devices=["cpu"] * is_already_on):
        report = torch_ops.explain(model, X)
        assert runs_our_kernels(lambda: model(X)) == is_already_on
    input_bytes, outputs = 4 * X.numel(), X.numel() // 4
    assert report.stock_saved_bytes == 2 * input_bytes + 8 * outputs
    assert report.accelerated_saved_bytes == input_bytes + outputs
    assert 0 < report.stock_share < 1


def test_the_callers_gradient_mode_holds():
    with torch.inference_mode():
        report = torch_ops.explain(nn.Sequential(nn.Conv2d(8, 8, 1), nn.MaxPool2d(2)), X)
    assert (report.stock_saved_bytes, report.rows[0].reason) == (0, "")


def test_a_model_that_uses_torch_func():
    report = torch_ops.explain(torch.func.grad(lambda x: F.max_pool2d(x, 2).sum()), X)
    assert report.rows[0].reason == ""
    assert str(report).endswith("unknown -> unknown")


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(8)
        self.calls, self.kept = 0, []

    def forward(self, x):
        self.calls += 1
        noise = torch.rand(()) + random.random() + np.random.rand()
        self.kept = [F.max_pool2d(self.norm(x.add_(noise)), 2)]
        return self.kept[0]


@pytest.mark.parametrize("as_method", [False, True])
def test_the_model_its_inputs_and_the_random_state_are_left_alone(as_method):
    model, x = Restless(), X.clone()
    pending = model(X.clone())

    def state():
        numbers = [torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())]
        tensors = [tensor.tolist() for tensor in (x, *model.state_dict().values())]
        return numbers, np.random.get_state()[2], tensors, model.calls, model.training

    before = copy.deepcopy(state())
    assert torch_ops.explain(model.forward if as_method else model, x).rows
    assert state() == before
    assert model.kept[0] is pending
    pending.sum().backward()


def test_a_backward_pass_does_not_reach_the_callers_tensors():
    leaf = X.clone().requires_grad_()

    def step(x, computed):
        (F.max_pool2d(x, 2).sum() + computed.relu_().sum()).backward()
        assert x.grad.sum() == X.numel() // 4

    assert torch_ops.explain(step, leaf, leaf.exp()).rows
    assert leaf.grad is None


@pytest.mark.parametrize("view", [lambda x: x[:, 1:, ::2], lambda x: x[1:].expand(3, -1, -1, -1)])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_input_keeps_its_strides(view, requires_grad):
    given = view(X.clone().requires_grad_(requires_grad))
    address = given.data_ptr()

    def model(x):
        torch.testing.assert_close(x, given, check_stride=True)
        assert x.requires_grad == requires_grad
        assert x.data_ptr() != address
        return F.max_pool2d(x, 2)

    assert torch_ops.explain(model, given).rows[0].layout == "strided"


def test_a_lazy_model_stays_lazy():
    model = nn.Sequential(nn.LazyConv2d(8, 1), nn.LazyBatchNorm2d(), nn.MaxPool2d(2))
    assert torch_ops.explain(model, X).rows
    assert model[1].has_uninitialized_params()


def test_tensors_with_a_history_are_copied_wherever_they_are():
    class Watcher:
        def hook(self, module, inputs, output):
            self.seen = output

    model, watcher = nn.Sequential(nn.Conv2d(8, 8, 1), nn.MaxPool2d(2)), Watcher()
    model[0].register_forward_hook(watcher.hook)
    batch = SimpleNamespace(images=model(X))
    batch.images.scale, seen = 2, watcher.seen
    assert torch_ops.explain(model, X).rows
    assert torch_ops.explain(lambda m, b: m(b.images * b.images.scale), model, batch).rows
    assert watcher.seen is seen


@pytest.mark.parametrize("wrapped", [partial, lambda model: lambda x: model(x)])
def test_a_wrapped_models_weights_do_not_count_as_saved(wrapped):
    report = torch_ops.explain(wrapped(nn.Linear(64, 64)), X.clone().requires_grad_())
    assert report.stock_saved_bytes == 4 * X.numel()


@needs_torchscript
def test_a_scripted_model():
    model = torch.jit.script(nn.Sequential(nn.BatchNorm2d(8), nn.AvgPool2d(2)))
    assert summary(torch_ops.explain(model, X)) == [
        ("avg_pool2d(2)", "2x8x64x64", "contiguous", 1, "")
    ]
    assert model.state_dict()["0.num_batches_tracked"] == 0


def test_a_failing_model_leaves_nothing_behind():
    with pytest.raises(RuntimeError, match="Output size is too small"):
        torch_ops.explain(nn.MaxPool2d(99), X)
    assert not runs_our_kernels(lambda: F.max_pool2d(X, 2))
    assert torch_ops.explain(nn.MaxPool2d(2), X).rows


def test_refusals():
    with pytest.raises(TypeError, match="model must be callable, but got Tensor"):
        torch_ops.explain(X)
    model = nn.MaxPool2d(2)
    model.batches = batches = (X for _ in range(1))
    with pytest.raises(TypeError, match=r"copy of the model.*generator"):
        torch_ops.explain(model, X)
    with pytest.raises(TypeError, match=r"copy of `batches`.*generator"):
        torch_ops.explain(lambda: F.max_pool2d(next(batches), 2))
    assert next(batches) is X


pool = (X for _ in range(1))


def test_what_a_run_does_not_change_needs_no_copy():
    class Kind(enum.IntEnum):
        FIRST = 1

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.pool, self.lock, self.kind = nn.MaxPool2d(2), threading.Lock(), Kind.FIRST

        def forward(self, x):
            return self.pool(x)

        def fit(self):
            return next(pool)

    assert torch_ops.explain(Network(), X).rows


def test_a_step_of_an_optimizer_with_attributes_of_its_own():
    weight = nn.Parameter(torch.ones(()))
    optimizer = torch.optim.LBFGS([weight], max_iter=1)

    def loss():
        optimizer.zero_grad()
        (total := F.max_pool2d(X * weight, 2).square().mean()).backward()
        return total

    assert torch_ops.explain(lambda: optimizer.step(loss)).rows
    assert (weight.item(), weight.grad) == (1, None)


def test_a_hook_for_every_module_fills_a_copy():
    seen = []
    with nn.modules.module.register_module_forward_hook(lambda *_: seen.append(1)):
        assert torch_ops.explain(nn.MaxPool2d(2), X).rows
    assert not seen


@needs_torchscript
def test_a_traced_function():
    traced = torch.jit.trace(lambda x: F.max_pool2d(x, 2), X)
    assert torch_ops.explain(traced, X).rows[0].reason == ""


TRAINING = """
import functools, torch, types, weakref
from torch import nn

model = nn.Sequential(nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.MaxPool2d(2))
optimizer = torch.optim.Adam(model.parameters())
losses, features, steps = [], [], 0
model[0].register_forward_hook(lambda module, inputs, output: features.append(output))
collect = features.append
model[1].register_forward_hook(lambda module, inputs, output: collect(output))
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
settings = types.ModuleType("settings")
settings.model = model

def update(loss):
    global steps
    optimizer.zero_grad()
    loss.backward()
    assert all(parameter.grad is not None for parameter in optimizer.param_groups[0]["params"])
    optimizer.step()
    schedule.step()
    losses.append(loss.item())
    steps += 1

def by_globals(x):
    update(model(x).sum())

def by_default(x, network=model):
    update(network(x).sum())

def by_module(x):
    update(settings.model(x).sum())

def by_input(x, network):
    update(network(x).sum())

by_closure = (lambda network: lambda x: update(network(x).sum()))(model)
decorated = torch.enable_grad()(by_globals)

class Trainer:
    network = model

    def __call__(self, x):
        update(self.network(x).sum())

by_class = Trainer()

class Application:
    parts = types.SimpleNamespace(model=model)

def by_class_attribute(x):
    update(Application.parts.model(x).sum())

def by_import(x):
    from script import model as network
    update(network(x).sum())

def by_function_attribute(x):
    update(by_function_attribute.network(x).sum())

by_function_attribute.network = model
reference = weakref.ref(model)

def by_weak_reference(x):
    update(reference()(x).sum())

@functools.cache
def cached():
    return model, optimizer

def by_cache(x):
    network, found = cached()
    found.zero_grad()
    update(network(x).sum())
"""


@pytest.mark.parametrize(
    "step",
    [
        "by_globals",
        "by_default",
        "by_module",
        "by_input",
        "by_closure",
        "decorated",
        "by_class",
        "by_class_attribute",
        "by_import",
        "by_function_attribute",
        "by_weak_reference",
        "by_cache",
    ],
)
def test_a_training_step_trains_only_copies(step, monkeypatch):
    monkeypatch.setitem(sys.modules, "script", script := ModuleType("script"))
    exec(TRAINING, vars(script))
    script.by_globals(X)
    model, optimizer = script.model, script.optimizer

    def state():
        gradients = [parameter.grad for parameter in model.parameters()]
        counts = len(script.losses), len(script.features), script.steps
        return copy.deepcopy(
            (model.state_dict(), optimizer.state_dict()["state"], gradients, counts)
        )

    before, _ = state(), script.cached()
    with (
        pytest.raises(TypeError, match="Pass their module") if step == "by_cache" else nullcontext()
    ):
        assert torch_ops.explain(getattr(script, step), X, *[model] * (step == "by_input")).rows
    assert (script.model, script.settings.model, script.optimizer) == (model, model, optimizer)
    torch.testing.assert_close(state(), before, rtol=0, atol=0)


@needs_torchscript
def test_a_scripted_models_gradients_stay_with_its_copy():
    model = torch.jit.script(nn.Sequential(nn.Conv2d(8, 8, 1), nn.MaxPool2d(2)))
    torch_ops.explain(lambda network, x: network(x).sum().backward(), model, X)
    torch_ops.explain(lambda x: model(x).sum().backward(), X)
    assert [parameter.grad for parameter in model.parameters()] == [None, None]


def test_variables_are_not_swapped_under_another_thread():
    seen, may_end = [], threading.Event()

    def serve():
        may_end.wait()
        seen.append("served")

    (thread := threading.Thread(target=serve)).start()
    while sys._current_frames()[thread.ident].f_code.co_name != "wait":
        thread.join(0.01)
    try:
        with pytest.raises(RuntimeError, match=r"another thread.*`seen`"):
            torch_ops.explain(lambda x: seen.append(F.max_pool2d(x, 2)), X)
        assert torch_ops.explain(lambda x: F.max_pool2d(x, 2), X).rows
    finally:
        may_end.set()
        thread.join()
    assert seen == ["served"]
