"""explain() runs copies, and leaves what is the caller's as it was."""

import copy
import enum
import random
import sys
import threading
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_ops
from tests.accelerate.comparison import runs_our_kernels
from tests.accelerate.test_explain import X, summary
from tests.support.helpers import needs_torchscript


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
