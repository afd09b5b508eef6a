"""What a release promises: its interface stays, and what it saved still opens.

The files in tests/data/release-* are never rewritten. Run this module to add a release's.
"""

import inspect
import io
import json
import pickle
import sys
import zipfile

import pytest
import torch
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

import torch_ops
from tests.support.helpers import ROOT, needs_torchscript, ops
from torch_ops._records import RECORDS

RELEASES = sorted((ROOT / "tests/data").glob("release-*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


class EveryOperator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = every_module()

    def forward(self, x, indices):
        values, found = torch_ops.max_pool2d(x, 3, 2, "same", return_indices=True)
        results = [
            values,
            found,
            torch_ops.max_pool_grad(values, found, x),
            torch_ops.max_pool_grad_grad(x, found),
            torch_ops.gather(x, indices, 2, 1, out_of_range="zero", wrap_negative=True),
            torch_ops.gather_nd(x, indices.abs()),
            torch_ops.quantized_avg_pool(x.to(torch.int8), 0.5, 1, 0.25, -2, (2, 2)),
        ]
        for layer in self.layers:
            results.append(layer(x))
        return results


class TensorFlowCalls(torch.nn.Module):
    def forward(self, x, indices):
        tf = torch_ops.tf
        return [
            tf.max_pool(x, 3, 2, "SAME"),
            tf.avg_pool2d(x, 2, 1, "VALID"),
            tf.max_pool_with_argmax(x, 2, 2, "SAME")[1],
            tf.gather(x, [1, 0], axis=2),
            tf.gather_nd(x, indices.abs()),
            tf.space_to_depth(x, 2),
        ]


class EveryCall(torch.nn.Module):
    """With sizes that torch.fx knows only as proxies, so that our helpers appear in its graph."""

    def __init__(self):
        super().__init__()
        self.operators, self.tensorflow = EveryOperator(), TensorFlowCalls()

    def forward(self, x, indices):
        two = x.shape[0]
        return [
            *self.operators(x, indices),
            *self.tensorflow(x, indices),
            torch_ops.avg_pool2d(x, x.shape[2:], divisor_override=two),
            torch_ops.depthwise_max_pool(x, two),
            torch_ops.space_to_depth(x, two),
        ]


def two_derivatives(model, x, indices):
    """Their graph holds every private operator that a dense gradient uses."""
    x = x.detach().requires_grad_()
    loss = sum(y.square().sum() for y in model(x, indices) if y.requires_grad)
    (first,) = torch.autograd.grad(loss, x, create_graph=True)
    return first.detach(), *torch.autograd.grad(first.square().sum(), x)


def every_module():
    nn = torch_ops.nn
    flat = torch.nn.Flatten(2)
    return torch.nn.ModuleList(
        [
            torch.nn.Sequential(flat, nn.MaxPool1d(3, 2, "same_lower"), nn.AvgPool1d(2, 1, 1)),
            nn.MaxPool2d(2, 1, ((1, 0), (0, 1)), 2),
            nn.MaxPool3d(3, ceil_mode=True),
            nn.AvgPool2d(2, 1, "same"),
            nn.AvgPool3d(2, divisor_override=4),
            nn.DepthwiseMaxPool(2),
            nn.DepthToSpace(2),
            nn.SpaceToDepth((2, 1), "CRD"),
            nn.PixelShuffle(2),
            nn.PixelUnshuffle(2),
        ]
    )


def parameters(function):
    return [
        [p.name, p.kind.name, repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def callables():
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (torch_ops, torch_ops.nn, torch_ops.tf)
        for name in module.__all__
        if callable(getattr(module, name))
    }


def interface():
    """Private operators are in it because they appear in saved graphs."""
    return {
        "schemas": {name: str(RECORDS[name].operator._schema) for name in sorted(RECORDS)},
        "signatures": {name: parameters(value) for name, value in callables().items()},
    }


def promised_operators(release):
    return set(json.loads((release / "interface.json").read_text())["schemas"])


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_there_is_a_release_to_check():
    assert RELEASES


@each_release
def test_the_interface_has_only_grown(release):
    promised, present = json.loads((release / "interface.json").read_text()), interface()
    for name, schema in promised["schemas"].items():
        now = getattr(ops, name).default._schema
        assert now.is_backward_compatible_with(torch._C.parse_schema(schema)), schema
        # Defaults too. A SymInt takes all that an int does.
        kept, was = (text.replace("SymInt", "int") for text in (str(now), schema))
        assert kept.startswith(was[: was.index(") ->")])
    for name, listed in promised["signatures"].items():
        kept, added = (
            present["signatures"][name][: len(listed)],
            present["signatures"][name][len(listed) :],
        )
        assert kept == listed, name
        assert all(default != repr(inspect.Parameter.empty) for _, _, default in added), name


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def operators_in(program):
    targets = (str(node.target).split(".") for node in program.graph.nodes)
    return {target[1] for target in targets if target[0] == "torch_ops"}


@needs_torchscript
@each_release
def test_a_scripted_model_still_gives_its_results(release):
    inputs, expected = torch.load(release / "results.pt")
    scripted = torch.jit.load(release / "scripted.pt")
    used = str(scripted.inlined_graph)
    assert all(f"torch_ops::{name}(" in used for name in public(promised_operators(release)))
    assert_identical(scripted(*inputs), expected)


@each_release
def test_pickled_modules_still_give_their_results(release):
    inputs, expected = torch.load(release / "results.pt")
    modules = torch.load(release / "pickled.pt", weights_only=False)
    assert_identical([module(inputs[0]) for module in modules], expected[-len(modules) :])


@needs_torchscript
@each_release
def test_pickled_modules_still_print_and_script(release):
    """Though they lack the attributes that came later, such as an average's dilation."""
    inputs, _ = torch.load(release / "results.pt")
    for module in torch.load(release / "pickled.pt", weights_only=False):
        assert type(module).__name__ in repr(module)
        assert_identical(torch.jit.script(module)(inputs[0]), module(inputs[0]))


@each_release
def test_pickled_functions_and_classes_are_still_found(release):
    """A pickle names the module that defined each, which may since have moved."""
    found = pickle.loads((release / "callables.pkl").read_bytes())
    assert set(found) == set(json.loads((release / "interface.json").read_text())["signatures"])
    assert found == {name: callables()[name] for name in found}


@each_release
def test_an_exported_program_still_gives_its_results(release):
    inputs, expected = torch.load(release / "results.pt")
    program = torch.export.load(release / "exported.pt2")
    assert operators_in(program) == public(promised_operators(release))
    assert_identical(program.module()(*inputs), expected)
    doubled = program.module()(*(torch.cat([tensor, tensor]) for tensor in inputs))
    assert_identical(doubled[0], torch.cat([expected[0], expected[0]]))


@each_release
def test_an_exported_backward_graph_still_gives_its_results(release):
    inputs, _ = torch.load(release / "results.pt")
    program = torch.export.load(release / "exported_backward.pt2")
    promised = promised_operators(release)
    unused = promised - public(promised) - operators_in(program) - {"_cpu_capability"}
    assert unused == {"_sparse_gather", "_sparse_gather_adjoint"}
    expected = torch.load(release / "graph_results.pt")["exported_backward"]
    # Shares of an average round, in an order that depends on the instruction set.
    torch.testing.assert_close(program.module()(inputs[0].double(), inputs[1]), expected)


@each_release
def test_an_fx_graph_still_gives_its_results(release):
    inputs, _ = torch.load(release / "results.pt")
    graph = torch.load(release / "fx.pt", weights_only=False)
    assert "torch_ops__arguments_window(" in graph.code  # so private helpers stay too
    assert_identical(graph(*inputs), torch.load(release / "graph_results.pt")["fx"])


def save_scripted(model, path):
    # Debugging records would name the folders that the sources were in.
    with (
        zipfile.ZipFile(io.BytesIO(torch.jit.script(model).save_to_buffer())) as whole,
        zipfile.ZipFile(path, "w") as stripped,
    ):
        for member in whole.infolist():
            if not member.filename.endswith(".debug_pkl"):
                stripped.writestr(member, whole.read(member))


def save_exported(model, inputs, path, **options):
    program = torch.export.export(model, inputs, **options)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # and so would these
    torch.export.save(program, path)


def snapshot(folder):
    folder.mkdir()
    torch.manual_seed(0)
    inputs = (torch.randint(-50, 50, (2, 8, 4, 6)).float(), torch.tensor([[1, -7], [0, 3]]))
    model = EveryOperator()
    (folder / "interface.json").write_text(json.dumps(interface(), indent=1) + "\n")
    torch.save((inputs, model(*inputs)), folder / "results.pt")
    torch.save(model.layers, folder / "pickled.pt")
    (folder / "callables.pkl").write_bytes(pickle.dumps(callables()))
    save_scripted(model, folder / "scripted.pt")
    save_exported(model, inputs, folder / "exported.pt2", dynamic_shapes=[{0: Dim.DYNAMIC}] * 2)

    doubles = (inputs[0].double(), inputs[1])
    backward = make_fx(lambda x, indices: two_derivatives(model, x, indices))(*doubles)
    save_exported(backward, doubles, folder / "exported_backward.pt2")
    torch.save(torch.fx.symbolic_trace(EveryCall()), folder / "fx.pt")
    results = {"exported_backward": two_derivatives(model, *doubles), "fx": EveryCall()(*inputs)}
    torch.save(results, folder / "graph_results.pt")


if __name__ == "__main__":
    snapshot(ROOT / f"tests/data/release-{sys.argv[1]}")
