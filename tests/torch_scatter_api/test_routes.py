"""Every function in every part of PyTorch, against eager code, which test_values.py checks."""

import copy
import inspect
import io
import pickle

import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

import torch_ops
from tests.support.helpers import needs_torchscript
from tests.torch_scatter_api import models
from tests.torch_scatter_api.calls import FUNCTIONS
from tests.torch_scatter_api.models import MODELS, inputs
from torch_ops import torch_scatter

each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
# Only the second has an `out` that is worth compacting.
SIZES = [(7, 5), (6, 4000), (30, 4)]
DYNAMIC = [{0: Dim.DYNAMIC}] * 5


def with_gradients(function, tensors):
    x, index, each, indptr, table = tensors
    leaves = [x.clone().requires_grad_(), table.clone().requires_grad_()]
    results = function(leaves[0], index, each, indptr, leaves[1])
    loss = sum(result.sin().sum() for result in results if result.is_floating_point())
    loss.backward()
    return results, [leaf.grad for leaf in leaves]


def assert_trains_as_eager(function, model, device="cpu"):
    for rows, bins in SIZES:
        tensors = inputs(rows, bins, device)
        assert_close(with_gradients(function, tensors), with_gradients(model, tensors))


def assert_runs_as_eager(function, model, device="cpu", sizes=SIZES):
    for rows, bins in sizes:
        tensors = inputs(rows, bins, device)
        assert_close(list(function(*tensors)), model(*tensors))


def test_the_models_call_every_function():
    assert all(f"{name}(" in inspect.getsource(models) for name in FUNCTIONS)


@each_model
@pytest.mark.slow
@pytest.mark.usefixtures("fresh_compiler")
def test_whole_graphs_with_dynamic_sizes(device, model):
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    assert_trains_as_eager(lambda *tensors: compiled(*tensors), model, device)
    with torch.compiler.set_stance("fail_on_recompile"):
        with_gradients(compiled, inputs(11, 9, device))


@each_model
@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("rows", [7, 0])
def test_a_static_graph(model, rows):
    tensors = inputs(rows)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_close(with_gradients(compiled, tensors), with_gradients(model, tensors))


@pytest.mark.usefixtures("fresh_compiler")
def test_rows_that_a_mask_chose():
    def model(x, index, each, indptr, table):
        kept = x[:, 0] > 0
        rows, chosen = x[kept], index[kept]
        return [
            torch_scatter.scatter_sum(rows, chosen, 0),
            torch_scatter.scatter_mean(rows, chosen, 0, table.clone()),
            *torch_scatter.scatter_max(rows, chosen, 0, dim_size=len(table)),
        ]

    assert_runs_as_eager(torch.compile(model, fullgraph=True, backend="aot_eager"), model)


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("function", ["scatter_sum", "segment_csr"])
def test_a_compiled_call_refuses_a_bad_index_and_changes_nothing(function):
    compiled = torch.compile(getattr(torch_scatter, function), fullgraph=True)
    out = torch.ones(2)
    with pytest.raises(IndexError, match=rf"torch_scatter.{function}: ind.*\[2\] = 7"):
        compiled(torch.ones(3), torch.tensor([0, 1, 7]), out=out)
    assert out.tolist() == [1, 1]


@pytest.mark.usefixtures("fresh_compiler")
def test_a_compiled_call_names_an_index_that_does_not_fit():
    compiled = torch.compile(torch_scatter.scatter_sum, backend="aot_eager")
    with pytest.raises(ValueError, match="scatter_sum: index does not fit src"):
        compiled(torch.ones(3, 2), torch.tensor([0, 1, 1]), dim_size=2)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2]], ids=["Sized", "Updating"])
@pytest.mark.usefixtures("fresh_compiler")
def test_compiled_autograd(model):
    tensors = inputs()
    expected = with_gradients(model, tensors)
    with torch._dynamo.compiled_autograd._enable(
        torch.compile(backend="aot_eager", fullgraph=True)
    ):
        assert_close(with_gradients(model, tensors), expected)


@each_model
@pytest.mark.parametrize("strict", [False, True])
def test_export(model, strict):
    program = torch.export.export(model, inputs(), dynamic_shapes=DYNAMIC, strict=strict)
    assert "_updated_directly" not in str(program.graph)
    assert ("index_put_" in str(program.graph)) == (model is MODELS[2])
    torch.export.save(program, file := io.BytesIO())
    assert_trains_as_eager(torch.export.load(file).module(), model)
    if not strict:
        stock = program.run_decompositions(torch_ops.decompositions())
        assert "torch.ops.torch_ops" not in stock.graph_module.code
        assert_runs_as_eager(stock.module(), model)


@each_model
@pytest.mark.slow
@pytest.mark.usefixtures("fresh_compiler")
def test_aot_inductor(device, model, tmp_path):
    program = torch.export.export(model, inputs(device=device), dynamic_shapes=DYNAMIC)
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "m.pt2"))
    assert_runs_as_eager(torch._inductor.aoti_load_package(path), model, device)


@each_model
@pytest.mark.slow
def test_onnx(model):
    from tests.support.onnx_export import Exported

    exported = Exported(model, *inputs(), dynamic=[0])
    used = {given.name for given in exported.session.get_inputs()}
    assert len(used) == 5
    for rows, bins in [*SIZES, (0, 3)]:
        exported.assert_runs_as_eager(*inputs(rows, bins))
    x, index, each, indptr, table = inputs()
    for bad in [
        (index - 9, each, indptr),
        (index, each, indptr - 9),
        (index, each, indptr.flip(0)),
    ]:
        with pytest.raises(Exception, match="out of data bounds"):
            exported(x, *bad, table)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int32, torch.int64], ids=str)
def test_onnx_in_other_dtypes(dtype):
    """Integer means are beyond what float32 holds."""
    from tests.support.onnx_export import Exported

    def model(x, index, indptr):
        return [
            *(torch_scatter.scatter(x, index, reduce=r) for r in ("sum", "mean", "max")),
            torch_scatter.scatter_mul(x.sign(), index),
            torch_scatter.segment_mean_csr(x, indptr),
        ]

    x = torch.tensor([2**24 + 1, 2**24 + 2, -(2**29) - 1, -(2**29) - 4, 5])
    x = (x / 2**24 if dtype.is_floating_point else x).to(dtype)
    tensors = (x, torch.tensor([0, 0, 2, 2, 3]), torch.tensor([0, 2, 2, 4, 5]))
    exported = Exported(model, *tensors)
    if not dtype.is_floating_point:
        assert exported(*tensors)[1].tolist() == [2**24 + 1, 0, -(2**29) - 3, 5]
        assert exported(*tensors)[4].tolist() == [2**24 + 1, 0, -(2**29) - 2, 5]
    exported.assert_runs_as_eager(*tensors)


@needs_torchscript
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_older_onnx_exporter_is_told_what_to_do():
    with pytest.raises(NotImplementedError, match="export to ONNX with dynamo=True"):
        torch.onnx.export(MODELS[0], inputs(), io.BytesIO(), dynamo=False)


class OntoPlanes(torch.nn.Module):
    def forward(self, points, index):
        return [
            torch_scatter.scatter_mean(points, index, out=points.new_zeros(2, 3, 900)),
            torch_scatter.scatter_sum(points[0], index[0, 0], out=points.new_zeros(3, 900)),
        ]


def test_an_exported_out_takes_any_number_of_updates():
    def points(count):
        return torch.randn(2, 3, count), torch.randint(900, (2, 1, count))

    model, count = OntoPlanes(), Dim("count")
    exported = torch.export.export(model, points(4), dynamic_shapes=[{2: count}] * 2).module()
    assert exported.code.count("index_put_.default") == 2
    for tensors in map(points, (0, 1, 6, 900, 2000)):
        assert_close(exported(*tensors), model(*tensors))


@each_model
def test_functionalize(model):
    assert_runs_as_eager(torch.func.functionalize(model), model)


@needs_torchscript
@each_model
@pytest.mark.compiles  # as its fuser does on a GPU
def test_torchscript(device, model):
    torch.jit.save(torch.jit.script(model), file := io.BytesIO())
    file.seek(0)
    scripted = torch.jit.load(file)
    for _ in range(2):  # later runs are optimised
        assert_trains_as_eager(scripted, model, device)
    assert_runs_as_eager(scripted, model, device, [*SIZES, (3, 9000), (0, 3)])


@needs_torchscript
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_can_be_scripted(name):
    function, arguments = getattr(torch_scatter, name), (torch.rand(3), torch.tensor([0, 1, 1]))
    if name == "gather_csr":
        arguments = (torch.rand(2), arguments[1])
    assert_close(torch.jit.script(function)(*arguments), function(*arguments))


@needs_torchscript
@each_model
def test_a_trace_fixes_no_size(model):
    assert_trains_as_eager(torch.jit.trace(model, inputs(), strict=False), model)


@each_model
def test_fx_records_the_public_functions(model):
    graph = torch.fx.symbolic_trace(model)
    assert "torch.ops" not in graph.code
    assert_runs_as_eager(pickle.loads(pickle.dumps(copy.deepcopy(graph))), model)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2]], ids=["Sized", "Updating"])
@pytest.mark.parametrize("maps_indices", [False, True])
@pytest.mark.parametrize("bins", [5, 3000])
@pytest.mark.filterwarnings("error:There is a performance drop")
def test_vmap_of_values_and_gradients(device, model, maps_indices, bins):
    def function(x, *others):
        def loss(x):
            results = model(x, *others)
            return sum(r.sin().sum() for r in results if r.is_floating_point()), results

        return torch.func.grad(loss, has_aux=True)(x)

    examples = [inputs(7, bins, device) for _ in range(2)]
    if not maps_indices:
        examples[1] = (examples[1][0], *examples[0][1:4], examples[1][4])
    dims = (0, *[0 if maps_indices else None] * 3, 0)
    columns = zip(zip(*examples, strict=True), dims, strict=True)
    mapped = torch.vmap(function, dims)(
        *(c[0] if dim is None else torch.stack(c) for c, dim in columns)
    )
    for number, example in enumerate(examples):
        assert_close(
            torch.utils._pytree.tree_map(lambda t, n=number: t[n], mapped), function(*example)
        )


@each_model
def test_autocast_inference_mode_and_acceleration(device, model):
    tensors = [t.float() if t.is_floating_point() else t for t in inputs(device=device)]
    expected = model(*tensors)
    for context in (torch.autocast(device), torch.inference_mode(), torch_ops.accelerate()):
        with context:
            assert_close(model(*tensors), expected)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2]], ids=["Sized", "Updating"])
def test_meta_gives_the_shapes(model):
    real, shaped = (model(*inputs(device=where)) for where in ("cpu", "meta"))
    assert [(r.shape, r.dtype) for r in shaped] == [(r.shape, r.dtype) for r in real]


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2]], ids=["Sized", "Updating"])
def test_a_cuda_graph(device, model):
    if device == "cpu":
        pytest.skip("needs CUDA")
    tensors = inputs(device=device)
    model(*tensors)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = model(*tensors)
    for tensor, other in zip(tensors, inputs(), strict=True):
        tensor.copy_(other)
    graph.replay()
    assert_close(results, model(*tensors))
