"""Weighted calls under each of PyTorch's compilers and exporters, against eager."""

import io

import pytest
import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from torch.export import Dim
from torch.testing import assert_close

import torch_ops
from tests.edges import calls
from tests.edges.calls import CALLS, each_call, every_call, inputs, with_gradients
from tests.support.helpers import needs_torchscript
from tests.support.onnx_export import Exported, Function

LARGER = {"nodes": 9, "edges": 20}


def exported(function, tensors):
    shapes = tuple({0: Dim.DYNAMIC} for _ in tensors)
    return torch.export.export(Function(function), tuple(tensors), dynamic_shapes=(shapes,))


def assert_trains_as_eager(actual, expected, **options):
    for tensors in (inputs(**options), inputs(**options, **LARGER)):
        assert_close(with_gradients(actual, tensors), with_gradients(expected, tensors))


@pytest.mark.slow
def test_inductor_compiles_once_for_every_size(device, fresh_compiler):
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(every_call, backend=counter, fullgraph=True, dynamic=True)
    assert_trains_as_eager(compiled, every_call, device=device)
    assert counter.frame_count == 1


def test_compiled_autograd(fresh_compiler):
    x, w, *ends = tensors = inputs()
    loss = sum(result.sin().sum() for result in every_call(x, w, *ends))
    with compiled_autograd._enable(torch.compile(backend="eager")):
        loss.backward()
    assert_close([x.grad, w.grad], with_gradients(every_call, tensors)[-2:])


@pytest.mark.slow
def test_aot_inductor(device, fresh_compiler, tmp_path):
    example, larger = ([t.detach() for t in inputs(device, **sizes)] for sizes in ({}, LARGER))
    path = torch._inductor.aoti_compile_and_package(
        exported(every_call, example), package_path=str(tmp_path / "model.pt2")
    )
    assert_close(torch._inductor.aoti_load_package(path)(*larger), every_call(*larger))


def test_export_and_decompositions():
    saved = io.BytesIO()
    torch.export.save(exported(every_call, inputs()), saved)
    saved.seek(0)
    program = torch.export.load(saved)
    lowered = program.run_decompositions(torch_ops.decompositions())
    assert "torch_ops" not in {
        getattr(node.target, "namespace", "") for node in lowered.graph.nodes
    }
    for version in (program, program.run_decompositions(), lowered):
        assert_trains_as_eager(version.module(), every_call)


@pytest.mark.parametrize("reduce", ["max", "logsumexp"])
def test_lowered_gradients_ignore_masked_rows(reduce):
    x, weights = (
        torch.tensor([-torch.inf, 2.0], requires_grad=True),
        torch.ones(2, requires_grad=True),
    )
    bag = Function(
        lambda x, w: torch_ops.gather_reduce(x, torch.arange(2), weights=w, reduce=reduce)
    )
    program = torch.export.export(bag, (x, weights)).run_decompositions(torch_ops.decompositions())
    result = program.module()(x, weights)
    assert [part.tolist() for part in torch.autograd.grad(result, (x, weights))] == [[0, 1], [0, 2]]


def test_onnx():
    def public_calls(*tensors):
        return [call(*tensors) for call in CALLS if call is not calls.shared_minimum]

    example, larger = (
        [t.detach() for t in inputs(dtype=torch.float32, **sizes)] for sizes in ({}, LARGER)
    )
    Exported(public_calls, *example, dynamic=[0]).assert_runs_as_eager(*larger)


def test_onnx_promotes_and_keeps_special_values():
    def function(x, weights, bins):
        edges = torch.arange(len(bins))
        return [
            torch_ops.gather_scatter(
                x.half(), edges, bins, 5, weights=weights, reduce="logsumexp", out_of_range="zero"
            ),
            *torch_ops.gather_scatter(
                x,
                edges,
                bins,
                5,
                weights=weights.long(),
                reduce="max",
                return_indices=True,
                out_of_range="zero",
            ),
            # Each product would overflow.
            torch_ops.gather_reduce(
                x[:2].half(), edges[:2], weights=(1 - 2 * edges[:2]).half() * 300
            ),
            torch_ops.scatter_softmax(x, bins, 5, out_of_range="zero"),
            torch_ops.scatter_softmax(x, bins, 5, log=True, out_of_range="zero"),
        ]

    x = torch.tensor([900, 901, -torch.inf, torch.inf, 1, torch.nan, torch.nan, 7])
    tensors = [x, torch.ones(8), torch.tensor([0, 0, 1, 2, 2, 3, 3, -1])]
    actual = list(map(torch.from_numpy, Exported(function, *tensors)(*tensors)))
    assert_close(actual, function(*tensors), equal_nan=True)


@needs_torchscript
@each_call
def test_scripting_and_tracing(call):
    for captured in (torch.jit.script(call), torch.jit.trace(call, inputs())):
        assert_trains_as_eager(captured, call)


@needs_torchscript
def test_a_function_that_may_return_indices_can_be_scripted_by_itself():
    x, ends = torch.tensor([1.0, 2]), torch.tensor([1, 1])
    assert torch.jit.script(torch_ops.gather_scatter)(x, ends, ends, 2).tolist() == [0, 4]
    assert torch.jit.script(torch_ops.gather_reduce)(x, ends).item() == 4
    for scatter in map(torch.jit.script, (torch_ops.scatter, torch_ops.scatter_elements)):
        assert scatter(x, ends, 2).tolist() == [0, 3]
        with pytest.raises(torch.jit.Error, match="return_indices must be a constant"):
            scatter(x, ends, 2, reduce="max", return_indices=True)


@each_call
def test_fx(call):
    assert_trains_as_eager(torch.fx.symbolic_trace(call), call)
