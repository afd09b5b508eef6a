"""torch.compile(backend="torch_ops"), with Inductor."""

import copy
import re
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters
from torch._inductor.utils import fresh_cache
from torch.testing import assert_close

import torch_ops
from tests.fusion.comparison import (
    NODES,
    WIDTH,
    findings_of,
    import_pyg,
    operators,
    reasons,
    rewritten,
    rows,
)
from tests.fusion.test_spellings import FUSED, as_a_statement, inputs
from tests.support.helpers import LAYOUTS, operators_run_by
from tests.support.processes import run_python

pytestmark = pytest.mark.usefixtures("fresh_compiler")
compiled = partial(torch.compile, backend="torch_ops")
STOCK_KERNELS = {"aten::index_put_", "aten::scatter_add_", "aten::index_select"}


@pytest.mark.slow
def test_pytorch_finds_it_without_an_import():
    script = "import torch; print(torch._dynamo.lookup_backend('torch_ops').__module__)"
    assert run_python("-c", script).strip() == "torch_ops._fusion.backend"


@pytest.mark.parametrize("name", ["attention", "two reductions", "bag amax", "bag max"])
def test_inductor_compiles_what_is_fused(device, name):
    function, *expected = FUSED[name]
    ours = compiled(function, fullgraph=True)
    assert operators(findings_of(ours, function, *inputs(device))) == {*expected}
    ran = operators_run_by(lambda: findings_of(ours, ours, *inputs(device)))
    assert any(name.startswith(("torch_ops::_edge", "torch_ops::_gather")) for name in ran)
    assert not ran & STOCK_KERNELS


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_model_of_pyg_is_compiled_once_for_every_size(device, fullgraph):
    if fullgraph and torch.__version__ < "2.12":
        pytest.skip("Inductor cannot compile the unfused model either")
    nn = import_pyg().nn
    layers = [nn.GCNConv(WIDTH, 5), nn.GATConv(5, 3, heads=2), nn.SAGEConv(6, 2, "max")]

    class Model(torch.nn.ModuleList):
        def forward(self, x, edges):
            for layer in self:
                x = layer(x, edges).relu()
            return x

    stock = Model(layers).double().to(device)
    ours = compiled(copy.deepcopy(stock), dynamic=True, fullgraph=fullgraph)
    for nodes, stance in [(NODES, "default"), (40, "fail_on_recompile")]:
        edges = torch.randint(nodes, (2, 5 * nodes + 1), device=device)
        x = torch.randn(nodes, WIDTH, dtype=torch.float64, device=device)
        with torch.compiler.set_stance(stance):
            found = operators(findings_of(ours, stock, x, edges))
        assert found == {"gather_scatter(sum)", "gather_scatter(max)", "scatter_softmax"}


def test_no_messages_are_allocated():
    x, (j, i), w = torch.randn(50, 64), torch.randint(50, (2, 5000)), torch.randn(5000)
    ours = compiled(as_a_statement)
    findings_of(ours, as_a_statement, x, i, j, w, rtol=1e-3, atol=1e-2)
    with torch.profiler.profile(profile_memory=True) as profile:
        ours(x.requires_grad_(), i, j, w.requires_grad_()).sum().backward()
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 5000 * 64


@pytest.mark.parametrize(
    ("setting", "key"),
    [
        ({"mode": "max-autotune-no-cudagraphs"}, "max_autotune"),
        ({"options": {"cpp_wrapper": True}}, "cpp_wrapper"),
    ],
)
def test_inductor_gets_modes_and_options(setting, key):
    seen = []
    with torch._inductor.config.patch(
        post_grad_custom_post_pass=lambda graph: seen.append(getattr(torch._inductor.config, key))
    ):
        found = findings_of(
            compiled(as_a_statement, **setting), as_a_statement, *inputs("cpu"), orders=0
        )
    assert (operators(found), seen) == ({"gather_scatter(sum)"}, [True])


def test_a_mode_that_inductor_lacks_is_an_error():
    with pytest.raises(RuntimeError, match="Unrecognized mode=fastest"):
        compiled(as_a_statement, mode="fastest")(*inputs("cpu"))


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_reduce_overhead_replays_a_graph(device):
    function, *_ = FUSED["attention"]
    ours, skips = (
        compiled(function, mode="reduce-overhead"),
        counters["inductor"]["cudagraph_skips"],
    )
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        assert operators(findings_of(ours, function, *inputs(device)))
    assert counters["inductor"]["cudagraph_skips"] == skips


def test_the_caches_keep_the_two_backends_apart():
    def runs_ours(backend):
        torch.compiler.reset()
        function = torch.compile(as_a_statement, backend=backend)
        assert_close(function(*inputs("cpu")), as_a_statement(*inputs("cpu")))
        return "torch_ops::_edge_sum" in operators_run_by(lambda: function(*inputs("cpu")))

    hits = counters["aot_autograd"]["autograd_cache_hit"]
    with fresh_cache(), torch._inductor.config.patch(fx_graph_cache=True):
        with torch._functorch.config.patch(enable_autograd_cache=True):
            assert [*map(runs_ours, ["torch_ops", "inductor"] * 2)] == [True, False] * 2
    assert counters["aot_autograd"]["autograd_cache_hit"] == hits + 2


@pytest.mark.parametrize("end", [1, 2])
def test_a_bad_index_is_an_error(end):
    arguments = list(inputs("cpu"))
    arguments[end] = arguments[end] + NODES
    with pytest.raises(IndexError, match=r"gather_scatter: .* is out of range"):
        compiled(as_a_statement)(*arguments)


def test_explain_shows_what_was_fused():
    def model(x, i, j, w):
        return as_a_statement(x, i, j, w).sum() + x[i].relu().sum()

    report = torch_ops.explain(compiled(model), *inputs("cpu"))
    assert str(report).splitlines()[1:3] == [
        "model()  messages of 35x4      1  runs gather_scatter(sum)",
        "model()  messages of 35x4      1  not fused: they go through relu",
    ]


AS_FAST = "Inductor is as fast here"
POOLS = {
    "max": (torch.nn.MaxPool2d(3, 2, 1, ceil_mode=True), "max_pool"),
    "max of 2": (lambda x: torch.max_pool2d(x, 2), "max_pool"),
    "max in 1-D": (
        lambda x: F.max_pool1d(x.flatten(2).contiguous(), kernel_size=3, stride=1),
        "max_pool",
    ),
    "max in 3-D": (
        lambda x: F.max_pool3d(x[None].contiguous(), (2, 3, 3), 1, (1, 1, 0)),
        "max_pool",
    ),
    "average": (torch.nn.AvgPool2d(3, 1, 1), "avg_pool"),
    "average of real cells": (lambda x: F.avg_pool2d(x, 3, 2, 1, True, False), "avg_pool"),
    "average with a divisor": (lambda x: F.avg_pool2d(x, [3], [1], divisor_override=2), "avg_pool"),
    "adaptive average": (torch.nn.AdaptiveAvgPool2d((3, 5)), "adaptive_avg_pool"),
    "adaptive max": (torch.nn.AdaptiveMaxPool2d(3), "adaptive_max_pool"),
    "average of 2": (torch.nn.AvgPool2d(2), AS_FAST),
    "global average": (torch.nn.AdaptiveAvgPool2d(1), AS_FAST),
}


@pytest.mark.parametrize("name", POOLS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_pools(name, layout, dynamic):
    (pool, expected), x = POOLS[name], layout(rows(2, 3, 8, 7))
    ours = rewritten(lambda x: pool(x), dynamic=dynamic, fullgraph=True)
    findings = findings_of(ours, pool, x, check_stride=True)
    assert operators(findings) | reasons(findings) == {expected}


@pytest.mark.parametrize("trains", [False, True])
def test_a_network_runs_our_pools_where_they_gain(device, trains):
    layers = [torch.nn.Conv2d(3, 4, 1), torch.nn.MaxPool2d(3, 1), torch.nn.MaxPool2d(2)]
    stock = torch.nn.Sequential(*layers).double().to(device)
    ours, x = compiled(stock), rows(2, 3, 8, 7, device=device).requires_grad_(trains)
    with torch.set_grad_enabled(trains):
        findings = findings_of(ours, stock, x, orders=int(trains))
        ran = operators_run_by(lambda: ours(x))
    swapped = [trains or device == "cpu", trains and device == "cpu"]
    assert [finding.operator == "max_pool" for finding in findings] == swapped
    assert any(re.match("torch_ops::_?max_pool", name) for name in ran) == any(swapped)


@pytest.mark.usual_sizes
def test_small_calls_stay_with_inductor():
    def model(x, i, j, w):
        return F.avg_pool1d(as_a_statement(x, i, j, w), 2, 1)

    findings = findings_of(rewritten(model), model, *inputs("cpu"))
    assert [finding.reason for finding in findings] == ["too small to gain"] * 2
