"""Whatever captures a graph under acceleration captures stock's, and running it is accelerated."""

import contextlib
import io

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import torch_ops
from tests.accelerate.comparison import runs_our_kernels
from tests.accelerate.model import Model, gradients, images
from tests.support.helpers import needs_torchscript
from tests.support.processes import run_script

X = images()
CLOSE = {"rtol": 1e-4, "atol": 1e-4}

DESCRIBE_GRAPHS = """
import sys
from tests.accelerate.test_captured import described_graphs
sys.stdout.write(described_graphs())
"""


def export(model, x=X):
    return torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])


def described_graphs():
    model, graphs = Model(), []

    def record(module, _):
        graphs.append(module.graph)
        return module

    program = export(model)
    graphs += [program.graph, program.run_decompositions().graph]
    graphs.append(make_fx(lambda x: gradients(model, x))(X).graph)
    compiled = torch.compile(model, backend=aot_autograd(fw_compiler=record), fullgraph=True)
    gradients(compiled, X)
    assert len(graphs) == 5  # the backward pass too
    return "\n".join(map(str, graphs))


@pytest.mark.filterwarnings("ignore:.*boxed")
@pytest.mark.usefixtures("fresh_compiler")
def test_graphs_are_those_of_a_process_that_never_accelerated():
    expected = run_script(DESCRIBE_GRAPHS)
    assert "max_pool2d" in expected
    with torch_ops.accelerate():
        assert described_graphs() == expected


@pytest.mark.parametrize("lowers", [False, True])
def test_a_loaded_program_is_accelerated(lowers):
    model, file = Model(), io.BytesIO()
    torch.export.save(export(model).run_decompositions() if lowers else export(model), file)
    loaded = torch.export.load(file).module()
    expected = model(X)
    with torch_ops.accelerate():
        assert runs_our_kernels(lambda: assert_close(loaded(X), expected, **CLOSE))


@pytest.mark.slow
@pytest.mark.usefixtures("fresh_compiler")
def test_inductor():
    model = Model()
    expected = gradients(model, X)
    with torch_ops.accelerate():
        assert_close(gradients(torch.compile(model, fullgraph=True), X), expected, **CLOSE)


@pytest.mark.usefixtures("fresh_compiler")
def test_compiled_autograd():
    model = Model()
    expected = gradients(model, X)
    with torch_ops.accelerate():
        loss = model(X).square().sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        loss.backward()
    assert_close(tuple(weight.grad for weight in model.parameters()), expected, **CLOSE)


class Accelerating(Model):
    def forward(self, x):
        with torch_ops.accelerate():
            return super().forward(x)


@pytest.mark.usefixtures("fresh_compiler")
def test_a_block_inside_what_is_captured():
    model = Accelerating()
    program = export(model)
    assert "torch_ops" not in str(program.graph)
    for _ in range(2):
        assert_close(torch.compile(model, backend="eager")(X), program.module()(X), **CLOSE)
    assert not runs_our_kernels(lambda: Model()(X))


@needs_torchscript
@pytest.mark.parametrize("traces", [False, True])
def test_torchscript(traces):
    model, texts = Model(), []
    for setting in (contextlib.nullcontext, torch_ops.accelerate):
        with setting():
            captured = torch.jit.trace(model, X) if traces else torch.jit.script(model)
        texts.append([node.kind() for node in captured.inlined_graph.nodes()])
    assert texts[0] == texts[1]
    expected = gradients(model, X)
    with torch_ops.accelerate():
        for _ in range(3):  # it optimises the graph after profiling it
            assert runs_our_kernels(lambda: assert_close(gradients(captured, X), expected, **CLOSE))


def test_onnx():
    pytest.importorskip("onnxscript")
    model, graphs = Model().eval(), []
    for setting in (contextlib.nullcontext, torch_ops.accelerate):
        with setting():
            program = torch.onnx.export(model, (X,), dynamo=True, verbose=False)
        graphs.append([(node.op_type, node.attribute) for node in program.model_proto.graph.node])
    assert graphs[0] == graphs[1]
    assert_close(program(X)[0], model(X), **CLOSE)


def test_pt2e_quantization():
    pt2e = pytest.importorskip("torchao.quantization.pt2e.quantize_pt2e")
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    layers = [torch.nn.Conv2d(3, 8, 3), torch.nn.MaxPool2d(2), torch.nn.Conv2d(8, 4, 1)]
    model, quantized = torch.nn.Sequential(*layers).eval(), []
    for setting in (contextlib.nullcontext, torch_ops.accelerate):
        quantizer = x86.X86InductorQuantizer()
        quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
        with setting():
            # On PyTorch 2.11, the quantizer finds its layers only in a strict export.
            program = torch.export.export(model, (X,), strict=True)
            observed = pt2e.prepare_pt2e(program.module(), quantizer)
            observed(X)
            converted = pt2e.convert_pt2e(observed)
            quantized.append((str(converted.graph), converted(X).tolist()))
    assert quantized[0] == quantized[1]
    (pool,) = converted.graph.find_nodes(
        op="call_function", target=torch.ops.aten.max_pool2d.default
    )
    assert "dequantize" in str(pool.args[0].target)
