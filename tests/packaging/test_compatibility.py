"""What a release promises: its interface stays, and what it saved still opens.

The files in tests/data/release-* are never rewritten. snapshot.py adds a release's.
"""

import inspect
import json
import pickle
from functools import partial

import pytest
import torch

import torch_ops
from tests.packaging.snapshot import callables, every_convertible_module, interface
from tests.support.helpers import needs_torchscript, ops
from tests.support.processes import ROOT
from tests.support.strategies import strategies_of

RELEASES = sorted((ROOT / "tests/data").glob("release-*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)

# The backward graph has no sparse or quantized tensors, and its composite operators are decomposed.
ONLY_IN_THE_INTERFACE = {
    *("_sparse_gather", "_sparse_gather_adjoint", "_quantized_adaptive_avg_pool", "_untracked")
}


def promised_operators(release):
    return set(json.loads((release / "interface.json").read_text())["schemas"])


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_this_version_is_among_the_releases():
    assert f"release-{torch_ops.__version__}" in [release.name for release in RELEASES]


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
def test_converted_modules_are_still_converted(release):
    (x, _), _ = torch.load(release / "results.pt")
    loaded = torch.load(release / "converted.pt", weights_only=False)
    for module, stock in zip(loaded, every_convertible_module(), strict=True):
        assert (type(module), repr(module)) == (type(stock), repr(stock))
        assert_identical(module(x), stock(x))
        assert strategies_of(partial(pickle.loads(pickle.dumps(module)), x))


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)
def test_pickled_unpools_still_give_their_results(release):
    for module, arguments, expected in torch.load(release / "unpools.pt", weights_only=False):
        assert_identical(module(*arguments), expected)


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
    assert unused <= ONLY_IN_THE_INTERFACE
    expected = torch.load(release / "graph_results.pt")["exported_backward"]
    # Shares of an average round, in an order that depends on the instruction set.
    torch.testing.assert_close(program.module()(inputs[0].double(), inputs[1]), expected)


@each_release
def test_an_fx_graph_still_gives_its_results(release):
    inputs, _ = torch.load(release / "results.pt")
    graph = torch.load(release / "fx.pt", weights_only=False)
    assert "torch_ops__arguments_window(" in graph.code  # so private helpers stay too
    assert_identical(graph(*inputs), torch.load(release / "graph_results.pt")["fx"])
