"""Turning acceleration on and off."""

import asyncio
import copy
import gc
import pickle
import threading
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import torch_ops
from tests.accelerate.comparison import runs_our_kernels
from tests.accelerate.model import Model, gradients, images
from tests.support.helpers import needs_torchscript
from tests.support.processes import run_python, run_script

X = torch.randn(2, 8, 32, 32)


def is_on():
    return runs_our_kernels(lambda: F.max_pool2d(X, 2))


def test_blocks_nest_and_handles_end_in_any_order():
    assert not is_on()
    with torch_ops.accelerate() as outer:
        with torch_ops.accelerate():
            assert is_on()
        assert is_on()
        other = torch_ops.accelerate()
        outer.remove()
        outer.remove()
        assert is_on()
    assert is_on()
    other.remove()
    assert not is_on()
    with other:
        assert is_on()
    assert not is_on()


def test_one_handle_nests():
    handle = torch_ops.accelerate()
    with handle:
        with handle:
            assert is_on()
        assert is_on()
    assert not is_on()


def test_as_a_decorator():
    decorated = torch_ops.accelerate()(is_on)
    assert [is_on(), decorated(), is_on(), decorated()] == [False, True, False, True]


def test_a_decorated_generator_is_accelerated_only_while_it_runs():
    @torch_ops.accelerate()
    def steps():
        sent = yield is_on()
        return sent, is_on()

    generator = steps()
    assert [next(generator), is_on()] == [True, False]
    with pytest.raises(StopIteration) as end:
        generator.send(7)
    assert [end.value.value, is_on()] == [(7, True), False]


def test_so_are_coroutines_and_their_generators():
    seen = []

    @torch_ops.accelerate()
    async def serve():
        asyncio.get_running_loop().call_soon(lambda: seen.append(("waiting", is_on())))
        await asyncio.sleep(0)
        return is_on()

    @torch_ops.accelerate()
    async def stream():
        try:
            sent = yield await serve() and is_on()
            yield sent, is_on()
        finally:
            seen.append(("closed", is_on()))

    async def main():
        generator = stream()
        results = [await serve(), await anext(generator), is_on(), await generator.asend(7)]
        await generator.aclose()
        return results, [item async for item in stream()]

    assert asyncio.run(main()) == ([True, True, False, (7, True)], [True, (None, True)])
    assert set(seen) == {("waiting", False), ("closed", True)}
    assert not is_on()


class Decorated(torch.nn.Module):
    @torch_ops.accelerate()
    def forward(self, x):
        return F.max_pool2d(x, 2)


class Entering(torch.nn.Module):
    def forward(self, x):
        with torch_ops.accelerate(devices=["cpu"]):
            return F.max_pool2d(x, 2)


def compiled_code(model):
    graphs = []
    torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)(X)
    return graphs[0].code


@pytest.mark.parametrize("model", [Decorated, Entering])
@pytest.mark.parametrize(
    "capture",
    [
        compiled_code,
        lambda model: torch.export.export(model, (X,), strict=True).graph_module.code,
        lambda model: torch.export.export(model, (X,), strict=False).graph_module.code,
        lambda model: torch.fx.symbolic_trace(model).code,
        pytest.param(lambda model: torch.jit.trace(model, X).code, marks=needs_torchscript),
        pytest.param(lambda model: torch.jit.script(model).code, marks=needs_torchscript),
    ],
    ids=["compile", "strict export", "export", "fx", "trace", "script"],
)
def test_a_forward_that_accelerates_is_captured_as_any_other(model, capture):
    code = capture(model())
    assert "max_pool2d" in code
    assert "ops.torch_ops" not in code
    assert not is_on()
    assert runs_our_kernels(lambda: model()(X))
    assert not is_on()


def test_compiled_code_may_decorate_a_function_itself():
    def outer(x):
        return torch_ops.accelerate()(F.max_pool2d)(x, 2)

    assert "max_pool2d" in compiled_code(outer)


def test_a_graph_break_within_a_block_leaves_it_off_afterwards():
    def broken(x):
        x = F.max_pool2d(x, 2)
        torch._dynamo.graph_break()
        return x + 1

    def entering(x):
        with torch_ops.accelerate():
            return broken(x)

    for function in (torch_ops.accelerate()(broken), entering):
        assert_close(torch.compile(function, backend="eager")(X), broken(X))
        assert not is_on()


def test_a_failed_entry_changes_nothing(monkeypatch):
    decorated = torch_ops.accelerate()(is_on)
    with monkeypatch.context() as patch:
        patch.setattr("torch_ops._accelerate.call_unobserved", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            decorated()
    assert [decorated(), is_on()] == [True, False]


@pytest.mark.parametrize(
    "copier", [copy.copy, copy.deepcopy, lambda h: pickle.loads(pickle.dumps(h))]
)
def test_a_copied_handle_ends_once(copier):
    handle = torch_ops.accelerate()
    copier(handle).remove()
    handle.remove()
    with torch_ops.accelerate():
        assert is_on()
    assert not is_on()


def test_an_exception_ends_the_block():
    with pytest.raises(KeyError), torch_ops.accelerate():
        raise KeyError
    assert not is_on()


@pytest.mark.parametrize("devices", [["cpu"], ("CPU", "cpu"), "cpu", {torch.device("cpu")}])
def test_devices_as_people_write_them(devices):
    with torch_ops.accelerate(devices=devices):
        assert is_on()
    assert not is_on()


@pytest.mark.parametrize(
    ("devices", "error", "named"),
    [
        (["cpu", "mps"], ValueError, "'mps'"),
        ("gpu", ValueError, "'gpu'"),
        (["cuda:0"], ValueError, "'cuda:0'"),
        (["cpu", 0], TypeError, "0"),
        (True, TypeError, "True"),
    ],
)
def test_wrong_devices_change_nothing(devices, error, named):
    with pytest.raises(error, match=f'^accelerate: devices .* "cpu" and "cuda".* got {named}'):
        torch_ops.accelerate(devices=devices)
    assert not is_on()


def test_cuda_needs_a_build_with_it_and_leaves_the_cpu_alone():
    if torch_ops.build_info()["cuda_architectures"]:
        with torch_ops.accelerate(devices=["cuda"]):
            assert not is_on()
    else:
        with pytest.raises(RuntimeError, match="built without CUDA"):
            torch_ops.accelerate(devices=["cpu", "cuda"])
    assert not is_on()


def test_only_the_devices_given_are_accelerated(device):
    x = torch.randn(2, 8, 32, 32, device=device)
    shuffle, expected = partial(F.pixel_shuffle, x, 2), F.pixel_shuffle(x, 2)
    with torch_ops.accelerate(devices=["cpu"]):
        assert runs_our_kernels(shuffle) == (device == "cpu")
    for devices in ([device], None):
        with torch_ops.accelerate(devices=devices):
            assert runs_our_kernels(shuffle)
            assert torch.equal(shuffle(), expected)


@pytest.mark.parametrize("is_forward_accelerated", [True, False])
def test_a_backward_pass_may_be_on_the_other_side(is_forward_accelerated):
    model, x = Model().double(), images().double()
    with torch_ops.accelerate(devices=["cpu"] * is_forward_accelerated):
        loss = model(x).square().sum()
    with torch_ops.accelerate(devices=["cpu"] * (not is_forward_accelerated)):
        actual = torch.autograd.grad(loss, list(model.parameters()))
    assert_close(actual, gradients(model, x))


def test_it_holds_for_other_threads():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(is_on()))
    with torch_ops.accelerate():
        thread.start()
        thread.join()
    assert seen == [True]


def test_a_handle_that_is_dropped_does_not_end_it():
    torch_ops.accelerate()
    gc.collect()
    try:
        assert is_on()
    finally:
        torch.ops.torch_ops._accelerate(["cpu"], False)


FIRST_USE = """
import threading
from functools import partial
from concurrent.futures import ThreadPoolExecutor
import torch
import torch.nn.functional as F

names = ["max_pool2d", "avg_pool2d", "mean.dim", "gather", "pixel_shuffle"]
tables = lambda: [torch._C._dispatch_dump_table("aten::" + name) for name in names]
before = tables()
import torch_ops
assert tables() == before

x = torch.randint(9, (2, 8, 72, 72)).float()
def compute():
    with torch.inference_mode():
        plain = F.max_pool2d(x, 2)
    leaf = x.clone().requires_grad_()
    return plain, *torch.autograd.grad(F.avg_pool2d(F.max_pool2d(leaf, 2, 1), 2).sum(), leaf)

expected, started, done = compute(), threading.Barrier(4), threading.Event()
def repeat():
    started.wait()
    while not done.is_set():
        assert all(map(torch.equal, compute(), expected))

with ThreadPoolExecutor() as pool:
    workers = [pool.submit(repeat) for _ in range(3)]
    started.wait()
    for _ in range(300):
        with torch_ops.accelerate():
            compute()
    done.set()
    [worker.result() for worker in workers]
assert tables() != before
torch_ops.accelerate()  # and the process ends with it on
pooled = F.max_pool2d(x.requires_grad_(), 2, 1)
nodes = [y.grad_fn.name() for y in (F.max_pool2d(x, 2), pooled, F.avg_pool2d(pooled, 2))]
assert nodes == ["MaxPoolBackward", "MaxPoolBackward", "AvgPoolBackward"], nodes
"""


def test_importing_changes_nothing_and_the_first_use_is_safe_among_threads():
    run_python("-W", "error::UserWarning", "-c", FIRST_USE)


OVERRIDDEN = """
import torch
import torch.nn.functional as F
import torch_ops

other = torch.library.Library("aten", "IMPL")
other.impl("avg_pool2d", lambda x, *_: x.new_full((), 1), "AutogradCPU")
other.impl("max_pool2d", lambda x, *_: x.new_full((), 2), "CPU")
x = torch.ones(2, 8, 64, 64)
with torch_ops.accelerate():
    assert (F.avg_pool2d(x, 2).tolist(), F.max_pool2d(x, 2).tolist()) == (1, 2)
    assert F.max_pool3d(x.requires_grad_(), 2).grad_fn.name() == "MaxPoolBackward"
"""


def test_another_librarys_kernels_are_not_hidden():
    run_script(OVERRIDDEN)


OVERRIDDEN_LATER = """
import torch
import torch.nn.functional as F
import torch_ops

torch_ops.accelerate().remove()
other = torch.library.Library("aten", "IMPL")
other.impl("max_pool2d", lambda x, *_: x.new_full((), 2), "CPU")
for devices in ([], ["cpu"]):
    for mode in (torch.enable_grad, torch.inference_mode):
        with torch_ops.accelerate(devices=devices), mode():
            assert F.max_pool2d(torch.ones(2, 8, 64, 64), 2).tolist() == 2
"""


def test_nor_are_those_that_come_later():
    run_script(OVERRIDDEN_LATER)
