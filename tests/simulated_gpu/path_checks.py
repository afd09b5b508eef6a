"""What only the simulated GPU can show of PyTorch's CUDA path, since it recovers from a fault."""

import contextlib
import runpy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from tests.accelerate.indexing import forced
from tests.index.checks import INDEX_DTYPES
from tests.operators import test_cuda
from tests.support.helpers import ops
from tests.support.processes import ROOT
from tests.support.samples import SAMPLES, each
from tools.simulated_gpu import controls

ONE_OF_EACH = {sample.op: sample for sample in SAMPLES if not test_cuda.waits(sample)}.values()


@each(ONE_OF_EACH)
def test_a_wrong_stream_is_caught(device, sample):
    with (
        controls.planted("a wrong stream"),
        pytest.raises(AssertionError, match=r"not close|equal"),
    ):
        test_cuda.test_runs_on_the_current_stream(device, sample)


def test_a_wrong_stream_in_only_the_backward_pass_is_caught(device):
    def gradient(mistake, size):
        x = torch.ones(1, 2, device=device, requires_grad=True)
        grad, late = (torch.full((1, 1), value, device=device) for value in (0.0, size))
        with torch.cuda.stream(torch.cuda.Stream()):
            y = ops.avg_pool(x, [2])
            torch.cuda._sleep(1)
            with controls.planted(mistake):
                return torch.autograd.grad(y, x, grad.copy_(late))[0].tolist()

    assert gradient(None, 2.0) == [[1, 1]]
    assert gradient("a wrong stream", 4.0) == [[0, 0]]


@each(ONE_OF_EACH)
def test_a_wrong_device_is_caught(device, sample):
    test_cuda.test_runs_on_the_tensors_device(device, sample)
    with controls.planted("a wrong device"), pytest.raises(RuntimeError, match="not on device 0"):
        test_cuda.test_runs_on_the_tensors_device(device, sample)
    assert controls.take_fault()


@each(ONE_OF_EACH)
def test_a_wait_during_capture_is_caught(device, sample):
    with controls.planted("a wait"), pytest.raises(RuntimeError, match="spoilt the capture"):
        with torch.cuda.stream(torch.cuda.current_stream()):  # a failed capture leaves its own
            test_cuda.test_graph_replays_on_new_values(device, sample)


def test_a_test_that_launches_nothing_fails():
    idle = "tests/simulated_gpu/planted.py::test_that_launches_nothing"
    command = [sys.executable, "-m", "pytest", "-p", "tests.simulated_gpu.plugin", idle]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "the test launched none of our kernels" in run.stdout
    assert "\n0 launches of 0/" in run.stdout


@contextlib.contextmanager
def stops_with(capfd, message):
    with pytest.raises(RuntimeError, match="device-side assert triggered"):
        yield
    assert controls.take_fault()
    printed = capfd.readouterr()
    assert message in printed.out.splitlines()
    assert "Assertion `torch_ops: " in printed.err


CALLS = {
    "gather": lambda x, indices, **rule: ops.gather(x, indices, **rule),
    "gather_nd": lambda x, indices, **rule: ops.gather_nd(x, indices[:, None], **rule),
    "gather_elements": lambda x, indices, **rule: ops.gather_elements(x, indices, **rule),
    "gather_reduce": lambda x, indices, **rule: ops.gather_reduce(x, indices, **rule),
    "scatter": lambda x, indices, **rule: ops.scatter(x, indices, 5, reduce="max", **rule),
    "scatter_nd": lambda x, indices, **rule: ops.scatter_nd(x, indices[:, None], [5], **rule),
    "scatter_elements": lambda x, indices, **rule: ops.scatter_elements(x, indices, 5, **rule),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", INDEX_DTYPES, ids=str)
@pytest.mark.parametrize("differentiates", [False, True])
@pytest.mark.parametrize(("bad", "lowest"), [(5, 0), (-1, 0), (-6, -5)])
def test_an_assertion_names_the_bad_index(device, capfd, name, dtype, differentiates, bad, lowest):
    x = torch.ones(5, device=device, requires_grad=differentiates)
    indices = torch.tensor([0, 4, lowest, bad, 1], dtype=dtype, device=device)
    with stops_with(capfd, f"{name}: index {bad} is out of range [{lowest}, 5)"):
        CALLS[name](x, indices, out_of_range="assert", wrap_negative=lowest < 0)


@pytest.mark.parametrize(("offsets", "place"), [([1, 2, 3], 0), ([0, 2, 1, 3], 2), ([0, 1, 2], 2)])
def test_an_assertion_names_the_bad_offset(device, capfd, offsets, place):
    x, indices = torch.ones(5, device=device), torch.tensor([0, 1, 2], device=device)
    message = f"offsets must rise from 0 to 3, but offset number {place} is {offsets[place]}"
    with stops_with(capfd, f"gather_reduce: {message}"):
        ops.gather_reduce(x, indices, offsets=indices.new_tensor(offsets), out_of_range="assert")


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("gather", lambda x, indices: x.index_select(2, indices.flatten())),
        ("gather_elements", lambda x, indices: x.gather(2, indices)),
        ("max_unpool", lambda x, indices: F.max_unpool1d(x, indices, 1)),
    ],
)
def test_an_accelerated_call_stops_at_a_bad_index(device, capfd, name, call):
    x, indices = torch.ones(1, 1, 3, device=device), torch.tensor([[[0, 7, 1]]], device=device)
    with forced(device):
        with stops_with(capfd, f"{name}: index 7 is out of range [0, 3)"):
            call(x, indices)


def test_the_demo_trains_with_its_penalty_as_on_the_cpu(device, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["demo.py", "--device", device, "--quick"])
    before = controls.launches()
    runpy.run_path(str(ROOT / "examples/demo.py"), run_name="__main__")
    assert "The first 3 losses match the CPU's" in capsys.readouterr().out
    ran = [name for name, count in controls.launches().items() if count > before[name]]
    forward, backward = ["Extreme", "Mean", "Permute", "Gather"], ["WinnerTiles", "ReduceSpans"]
    for part in [*forward, *backward, "Select"]:  # the last is a max pool's double backward
        assert any(part in name for name in ran), part
