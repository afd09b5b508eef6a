"""Exported programs that `decompositions()` has lowered, against the operators."""

import inspect

import numpy as np
import pytest
import torch
from torch.export import Dim

from tests.integrations.test_decompositions import TABLE, differentiable, namespaces, steps
from tests.packaging.test_compatibility import each_release
from tests.pool import definitions as pool
from tests.support.helpers import (
    assert_rounded,
    assert_same,
    channels_last,
    ops,
    small_integers,
    to_numpy,
)
from tests.support.processes import run_script
from tests.support.samples import SAMPLES, resized, with_tensor_arguments


class Calls(torch.nn.Module):
    """Each function takes one list of tensors. The first of each is scaled by a parameter."""

    def __init__(self, functions):
        super().__init__()
        self.functions = functions
        self.one = torch.nn.Parameter(torch.ones(()))

    def forward(self, inputs):
        return [
            function(x * self.one if x.is_floating_point() else x, *rest)
            for function, (x, *rest) in zip(self.functions, inputs, strict=True)
        ]


def export(model, inputs, is_dynamic=False):
    dims = [[[Dim.AUTO] * tensor.dim() for tensor in call] for call in inputs]
    return torch.export.export(model, (inputs,), dynamic_shapes=(dims,) if is_dynamic else None)


def lower(program, table=TABLE):
    result = program.run_decompositions(table)
    assert namespaces(result.graph) <= {"aten", "prims"}
    return result


def merged_table():
    table = torch.export.default_decompositions()
    table.update(TABLE)
    return table


def results_and_gradients(module, inputs):
    leaves = [call[0] for call in inputs if call[0].is_floating_point()]
    for leaf in leaves:
        leaf.requires_grad_()
    results = torch.utils._pytree.tree_leaves(module(inputs))
    floats = [result for result in results if result.is_floating_point()]
    grads = [torch.arange(r.numel()).view(r.shape).remainder(7).to(r.dtype) for r in floats]
    return results, torch.autograd.grad(floats, leaves, grads)


def assert_agree(actual, expected):
    torch.testing.assert_close(actual, expected)
    assert list(map(steps, actual[0])) == list(map(steps, expected[0]))


WITHOUT_TORCH_OPS = """
import sys
sys.modules["torch_ops"] = None  # importing it now fails
import torch
{}
module = torch.export.load(sys.argv[1] + "/lowered.pt2").module()
inputs = torch.load(sys.argv[1] + "/inputs.pt")
torch.save(results_and_gradients(module, inputs), sys.argv[1] + "/results.pt")
"""


def calls_of(samples):
    functions, inputs = zip(*(with_tensor_arguments(s, "cpu") for s in samples), strict=True)
    return Calls(functions), list(inputs)


@pytest.mark.slow
def test_every_sample_runs_where_torch_ops_cannot_be_imported(tmp_path):
    model, inputs = calls_of(SAMPLES)
    torch.export.save(lower(export(model, inputs)), tmp_path / "lowered.pt2")
    torch.save(inputs, tmp_path / "inputs.pt")
    run_script(WITHOUT_TORCH_OPS.format(inspect.getsource(results_and_gradients)), tmp_path)
    assert_agree(torch.load(tmp_path / "results.pt"), results_and_gradients(model, inputs))


def test_indexing_and_permuting_at_other_sizes():
    names = ("gather_reduce", "scatter_nd", "max_unpool", "depth_to_space", "space_to_depth")
    samples = [next(sample for sample in SAMPLES if sample.op == name) for name in names]
    model, inputs = calls_of(samples)
    module = lower(export(model, inputs, is_dynamic=True)).module()
    inputs = list(map(resized, samples, inputs))
    assert_agree(results_and_gradients(module, inputs), results_and_gradients(model, inputs))


def test_sizes_that_were_equal_in_the_export_may_differ():
    example = [[torch.ones(4, 3), torch.zeros(2, 3, dtype=torch.int64)]]
    module = lower(export(Calls([ops.gather_elements]), example, is_dynamic=True)).module()
    x, indices = torch.randn(5, 6), torch.randint(5, (3, 2))
    assert_same(module([[x, indices]])[0], x.gather(0, indices))


def test_a_size_that_depends_on_data_may_be_zero():
    def largest_positive(x):
        places = (x > 0).nonzero()[:, 0]
        return ops.scatter(ops.gather(x, places), places % 2, 2, reduce="max")

    module = lower(export(Calls([largest_positive]), [[torch.ones(4)]])).module()
    assert module([[torch.tensor([1.0, -2, 3, -4])]])[0].tolist() == [3, 0]
    assert module([[-torch.ones(4)]])[0].tolist() == [0, 0]


def test_every_operator_is_lowered_after_it_was_decomposed():
    model, inputs = calls_of({(s.op, s.saves_winners): s for s in SAMPLES}.values())
    decomposed = export(model, inputs).run_decompositions()
    assert ops._window_indices.default in {node.target for node in decomposed.graph.nodes}
    module = lower(decomposed, merged_table()).module()
    assert_agree(results_and_gradients(module, inputs), results_and_gradients(model, inputs))


def pool_every_way(x):
    return (
        ops.max_pool_with_indices(x, [3, 2], [2, 2], auto_pad="SAME"),
        ops.max_pool(x, [3, 3], [2, 2], [1, 1]),
        ops.max_pool(x.double(), [2, 3], [2, 3], [0, 1, 2, 0], ceil_mode=True),
        ops.max_pool(x, x.shape[2:]),
        ops.avg_pool(x, [4, 2], [3, 2], auto_pad="Same_Lower", count_include_pad=True),
        ops.avg_pool(x, [3, 2], [2, 2], [1, 0], ceil_mode=True),
        ops.avg_pool(x, [x.shape[2], 2]),
        ops.adaptive_avg_pool(x, [3, 4]),
        ops.adaptive_max_pool(x, [3, 4]),
        ops.adaptive_max_pool(x, [x.shape[2], 2]),
    )


def test_pooling_at_other_sizes():
    model = Calls([pool_every_way])
    program = export(model, [[channels_last(torch.randn(2, 3, 12, 16))]], is_dynamic=True)
    x = program.graph.find_nodes(op="placeholder")[-1].meta["val"]

    def admitted():
        """Those sizes from 2 to 13 that pass every guard so far."""
        guards = [guard.expr for guard in x.fake_mode.shape_env.guards]
        symbols = [size.node.expr for size in x.shape]
        grid = [(2 + h % 3, 2 + w % 2, h, w) for h in range(2, 14) for w in range(2, 14)]
        bindings = [dict(zip(symbols, shape, strict=True)) for shape in grid]
        return [sizes for sizes in bindings if all(guard.xreplace(sizes) for guard in guards)]

    before = admitted()
    module = lower(program).module()
    assert admitted() == before != []
    for shape in [(3, 2, 13, 9), (2, 4, 5, 8), (2, 2, 8, 7)]:
        inputs = [[channels_last(small_integers(shape, torch.float32))]]
        assert_agree(results_and_gradients(module, inputs), results_and_gradients(model, inputs))


def test_lp_pool_keeps_its_range_and_its_gradient_at_zero():
    calls = [(torch.float16, 2.0, 100), (torch.float32, 6.0, 1e30), (torch.float64, 2.5, 1e-300)]
    model = Calls([lambda x, p=p: ops.lp_pool(x, p, [2]) for _, p, _ in calls])
    cells = torch.tensor([[-3, 4, 0, 0]], dtype=torch.float64)
    inputs = [[differentiable((cells * scale).to(dtype))] for dtype, _, scale in calls]
    results = lower(export(model, inputs)).module()(inputs)
    for (x,), result, (_, p, _) in zip(inputs, results, calls, strict=True):
        norms = pool.lp_pool(to_numpy(x), p, [2])
        assert_rounded(result, norms)
        slopes = np.sign(to_numpy(x)) * (abs(to_numpy(x)) / norms[0, 0]) ** (p - 1)
        assert_rounded(torch.autograd.grad(result.sum(), x)[0], slopes)


@pytest.mark.parametrize("rule", ["error", "assert"])
def test_bad_indices_and_offsets_raise_at_run_time(rule):
    functions = [
        lambda x, indices: ops.gather(x, indices, out_of_range=rule, sparse_grad=True),
        lambda x, indices: ops.max_unpool(x[None], indices[None], [3]),
        lambda x, indices, offsets: ops.gather_reduce(
            x, indices, offsets=offsets, out_of_range="zero" if rule == "assert" else rule
        ),
    ]

    def inputs(gathered=2, unpooled=2, offsets=(0, 1, 3)):
        rests = [[0, 1, gathered]], [[0, 1, unpooled]], [[0, 1, 2], offsets]
        return [[torch.ones(3), *map(torch.tensor, rest)] for rest in rests]

    module = lower(export(Calls(functions), inputs()), merged_table()).module()
    assert module(inputs())[2].tolist() == [1, 2]
    for bad, message in [
        ({"gathered": -1}, "gather: an index is out of range"),
        ({"gathered": 3}, "gather: an index is out of range"),
        ({"unpooled": -1}, "max_unpool: an index is out of range"),
        ({"offsets": (1, 1, 3)}, "start at 0"),
        ({"offsets": (0, 4, 3)}, "not decrease"),
        ({"offsets": (0, 1, 2)}, "end at the number of indices"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            module(inputs(**bad))


@each_release
def test_a_releases_program_is_lowered(release):
    inputs, expected = torch.load(release / "results.pt")
    module = lower(torch.export.load(release / "exported.pt2")).module()
    torch.testing.assert_close(module(*inputs), expected)
