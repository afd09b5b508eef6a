"""Single calls that `decompositions()` has lowered, against the definitions."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

import torch_ops
from tests.index import definitions as index
from tests.index.checks import draw_data, draw_indices, rules, shapes
from tests.pool import definitions as pool
from tests.pool.checks import pooling_cases, with_special_values
from tests.support import reference
from tests.support.helpers import (
    FLOATS,
    INTEGERS,
    assert_rounded,
    assert_same,
    ops,
    plain,
    small_integers,
    to_numpy,
)
from tests.support.samples import SAMPLES, each
from torch_ops._records import RECORDS

TABLE = torch_ops.decompositions()
many = settings(max_examples=settings().max_examples // 2)
some = settings(max_examples=settings().max_examples // 10)  # tracing is slow
seeds = st.integers(0, 99)


def namespaces(graph):
    return {getattr(node.target, "namespace", None) for node in graph.nodes} - {None}


def lowered(name, x, *arguments, **options):
    """The result of the lowered call. Only stock operators give it its gradient."""
    function = TABLE[getattr(ops, name).default]
    if not RECORDS[name].is_composite:
        return function(x, *arguments, **options)
    module = make_fx(lambda x: function(x, *arguments, **options), TABLE)(x.detach())
    assert namespaces(module.graph) <= {"aten"}
    return module(x)


def differentiable(x):
    return x.requires_grad_(x.dtype in FLOATS or x.is_complex())


def gradient(result, x):
    """A gradient of the result, and what it gives for `x`."""
    grad = small_integers(result.shape, result.dtype, seed=1)
    return to_numpy(grad), torch.autograd.grad(result, x, grad)[0]


def steps(tensor):
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return [stride for size, stride in pairs if size > 1 and tensor.numel()]


def test_each_table_is_a_new_dict_with_every_public_operator():
    torch_ops.decompositions().clear()
    table = torch_ops.decompositions()
    assert type(table) is dict
    assert {record.operator for record in RECORDS.values() if record.is_public} <= set(table)


@each([*{(s.op, s.options.get("reduce") == "last"): s for s in reversed(SAMPLES)}.values()])
def test_every_dtype_of_a_sample(sample):
    definition = getattr(reference, sample.op)
    for dtype in sample.dtypes:
        x, rest = sample.layout(small_integers(sample.shape, dtype)), sample.rest()
        result = lowered(sample.op, x, *rest, **sample.options)
        expected = definition(to_numpy(x), *map(plain, rest), **sample.options)
        if isinstance(result, tuple):
            assert_same(result[1], expected[1])
            result, expected = result[0], expected[0]
        assert (result.dtype, steps(result)) == (
            sample.result_dtype(dtype),
            steps(sample.function()(x)),
        )
        (assert_rounded if sample.rounds else assert_same)(result, expected)


# Pooling

windows = pooling_cases().filter(lambda case: math.prod(case[0]) < 2000 and fits(*case[:2]))


def fits(shape, window):
    try:
        return bool(pool.windows(shape[-len(window["kernel_size"]) :], **window))
    except pool.Refused:
        return False


def check_maxima(name, x, rank, **window):
    values, indices = getattr(pool, name)(to_numpy(x), **window)
    results = TABLE[getattr(ops, name).default](differentiable(x), **window)
    assert_same(results[0], values)
    assert_same(results[1], indices)

    # Offsets must mean the same to the lowered operators and to the library's own.
    prefix = "_adaptive" if "output_size" in window else ""
    offsets = lowered(f"{prefix}_max_pool_with_offsets", x.detach(), **window)[1]
    reader, described = f"{prefix}_window_indices", window | {"input_size": list(x.shape[-rank:])}
    assert_same(getattr(ops, reader)(offsets, **described), indices)
    assert_same(lowered(reader, offsets, **described), indices)
    if x.requires_grad:
        grad, actual = gradient(results[0], x)
        assert_rounded(actual, pool.max_pool_grad(grad, indices, x, rank))


@many
@given(windows, st.sampled_from(FLOATS + INTEGERS), seeds)
def test_max_pool(case, dtype, seed):
    shape, window, layout = case
    x = layout(with_special_values(small_integers(shape, dtype, seed=seed), seed))
    check_maxima("max_pool_with_indices", x, len(window["kernel_size"]), **window)


divisors = st.fixed_dictionaries(
    {
        "count_include_pad": st.sampled_from([None, True, False]),
        "divisor_override": st.sampled_from([None, None, None, 3, -2]),
    }
)


@many
@given(windows, divisors, st.sampled_from(FLOATS))
def test_avg_pool(case, divisor, dtype):
    shape, window, layout = case
    x, options = differentiable(layout(small_integers(shape, dtype))), window | divisor
    result = lowered("avg_pool", x, **options)
    assert_rounded(result, pool.avg_pool(to_numpy(x), **options))
    grad, actual = gradient(result, x)
    exact, magnitude = (pool.avg_pool_grad(g, shape, **options) for g in (grad, abs(grad)))
    assert_rounded(actual, exact, abs(magnitude))


@pytest.mark.parametrize("dilation", [1, 2])
def test_an_average_keeps_nan_and_infinity_to_their_windows(dilation):
    x = torch.tensor([[math.inf, 1, 2, 3, 4, 5, 6, 7, 8, math.nan]])
    window = ([2], [1], [1, 1], [dilation])
    assert_same(lowered("avg_pool", x, *window), pool.avg_pool(to_numpy(x), *window))


@many
@given(windows, divisors, st.sampled_from([torch.uint8, torch.int8]), st.data())
def test_quantized_avg_pool(case, divisor, dtype, data):
    shape, window, layout = case
    limits = torch.iinfo(dtype)
    x = layout(torch.randint(limits.min, limits.max + 1, shape, dtype=dtype))
    scales, points = st.sampled_from([1.0, 0.1, 0.3, 0.7]), st.integers(limits.min, limits.max)
    rule = data.draw(st.tuples(scales, points, scales, points))
    expected = pool.quantized_avg_pool(to_numpy(x), *rule, **window, **divisor)
    assert_same(lowered("quantized_avg_pool", x, *rule, **window, **divisor), expected)


axis_pairs = st.lists(st.tuples(st.integers(1, 9), st.integers(0, 7)), min_size=1, max_size=3)


@many
@given(axis_pairs, st.sampled_from([[2], [2, 3], [0, 2], [2, 0]]), st.data())
def test_adaptive_pools(pairs, leading, data):
    spatial, output_size = map(list, zip(*pairs, strict=True))
    dtype = data.draw(st.sampled_from(FLOATS * 2 + INTEGERS))
    x = small_integers(leading + spatial, dtype)
    special = with_special_values(x, data.draw(seeds))
    check_maxima("adaptive_max_pool_with_indices", special, len(pairs), output_size=output_size)
    if dtype in FLOATS:
        result = lowered("adaptive_avg_pool", differentiable(x), output_size)
        assert_rounded(result, pool.adaptive_avg_pool(to_numpy(x), output_size))
        grad, actual = gradient(result, x)
        sums = (pool.adaptive_avg_pool_grad(g, x.shape, output_size) for g in (grad, abs(grad)))
        assert_rounded(actual, *sums)


@pytest.mark.parametrize("shape", [(0, 2, 4), (2, 0, 4), (2, 2, 0)])
@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
def test_empty_pooling(name, shape):
    x = differentiable(torch.ones(shape))
    result = lowered(name, x, [3], [2], auto_pad="SAME")
    assert result.shape == (*shape[:2], shape[2] // 2)
    assert gradient(result, x)[1].shape == shape


def test_unpool_gives_a_cell_and_its_gradient_to_the_last():
    x = differentiable(torch.tensor([[1.0, 2, 3]]))
    result = lowered("max_unpool", x, torch.tensor([[1, 1, 0]]), [3])
    assert result.tolist() == [[3, 2, 0]]
    assert torch.autograd.grad(result.sum(), x)[0].tolist() == [[0, 1, 1]]


@pytest.mark.parametrize("name", ["gather", "gather_reduce"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_sums_do_not_stall(name, dtype):
    x = differentiable(torch.ones(2, 3, dtype=dtype))
    result = lowered(name, x, torch.zeros(4096, dtype=torch.int64))
    assert result.float().sum() == 3 * 4096
    assert torch.autograd.grad(result.sum(), x)[0].tolist() == [[4096] * 3, [0] * 3]


# Gathers and scatters


def check_indexing(name, x, *arguments, **options):
    data, given = to_numpy(x), [plain(value) for value in arguments]
    named = {key: plain(value) for key, value in options.items()}
    try:
        expected = getattr(index, name)(data, *given, **named)
    except IndexError:
        with pytest.raises((RuntimeError, IndexError), match=name):
            lowered(name, x, *arguments, **options)
        return
    result = lowered(name, differentiable(x), *arguments, **options)
    assert (result.dtype, result.is_contiguous()) == (x.dtype, True)
    if options.get("reduce") == "mean":
        assert_rounded(result, expected)
    else:
        assert_same(result, torch.as_tensor(expected).to(x.dtype))
    if not x.requires_grad:
        return
    grad, actual = gradient(result, x)
    if name in index.GROUPS:
        groups = index.GROUPS[name](data, *given, **named)
        assert_rounded(actual, groups.gradient(data, grad), groups.gradient(data, abs(grad)))
    else:
        move = lambda numbers: getattr(index, name)(numbers, *given, **named)  # noqa: E731
        assert_rounded(actual, index.gradient_of_moving(move, grad, x.shape))


sizes = st.integers(0, 4)
bag_reductions = st.sampled_from(["sum", "mean", "max", "min"])
reductions = st.sampled_from(list(index.REDUCED_DTYPES))


@some
@given(shapes(1), shapes(1), shapes(2), shapes(1), sizes, reductions, rules, st.data())
def test_gather_and_scatter(batch, outer, picked, inner, size, reduce, rule, data):
    indices, axes = (
        draw_indices(data, batch + picked, size, "cpu"),
        (len(batch + outer), len(batch)),
    )
    params = draw_data(data, [*batch, *outer, size, *inner], "last", "cpu")
    check_indexing("gather", params, indices, *axes, **rule)
    updates = draw_data(data, batch + outer + picked + inner, reduce, "cpu")
    check_indexing("scatter", updates, indices, size, *axes, reduce=reduce, **rule)


@some
@given(shapes(1), shapes(2), shapes(1), shapes(1), reductions, rules, st.data())
def test_gather_nd_and_scatter_nd(batch, indexed, picked, inner, reduce, rule, data):
    indices = draw_indices(data, [*batch, *picked, len(indexed)], indexed, "cpu")
    params = draw_data(data, batch + indexed + inner, "last", "cpu")
    check_indexing("gather_nd", params, indices, len(batch), **rule)
    updates = draw_data(data, batch + picked + inner, reduce, "cpu")
    check_indexing("scatter_nd", updates, indices, indexed, len(batch), reduce=reduce, **rule)


@some
@given(shapes(1), sizes, shapes(2), sizes, reductions, rules, st.data())
def test_elements(before, count, after, size, reduce, rule, data):
    indices = draw_indices(data, [*before, count, *after], size, "cpu")
    params = draw_data(data, [*before, size, *(n + 1 for n in after)], "last", "cpu")
    check_indexing("gather_elements", params, indices, len(before), **rule)
    updates = draw_data(data, indices.shape, reduce, "cpu")
    check_indexing("scatter_elements", updates, indices, size, len(before), reduce=reduce, **rule)


@some
@given(shapes(1), shapes(1), shapes(2), sizes, sizes, bag_reductions, rules, st.data())
def test_bags_of_one_size(batch, outer, picked, count, size, reduce, rule, data):
    params = draw_data(data, [*batch, *outer, size, 2], reduce, "cpu")
    indices = draw_indices(data, [*batch, *picked, count], size, "cpu")
    check_indexing("gather_reduce", params, indices, -2, len(batch), reduce=reduce, **rule)


@some
@given(shapes(1), st.lists(sizes, max_size=5), bag_reductions, rules, st.data())
def test_ragged_bags(outer, lengths, reduce, rule, data):
    params = draw_data(data, [*outer, 5, 2], reduce, "cpu")
    indices = draw_indices(data, [sum(lengths)], 5, "cpu")
    offsets = torch.as_tensor(np.cumsum([0, *lengths]))
    check_indexing("gather_reduce", params, indices, -2, reduce=reduce, offsets=offsets, **rule)
