"""The operators on edges against a reference that holds the messages."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_ops
from tests.edges import definitions
from tests.edges.checks import (
    REDUCTIONS,
    assert_agrees,
    check_against_reference,
    check_bags,
    check_edges,
    widened,
)
from tests.index.checks import INDEX_DTYPES, skewed
from tests.support.helpers import (
    ANY_STRIDES,
    COMPLEX,
    FLOATS,
    assert_same,
    small_integers,
    threads,
    to_numpy,
)
from tests.support.strategies import assert_special_case_is_optional, forcing

some = settings(max_examples=settings().max_examples // 2)
slices = st.lists(st.sampled_from([1, 2, 3, 4, 8, 17]), max_size=3).filter(
    lambda sizes: np.prod(sizes) < 200
)
layouts = st.sampled_from(ANY_STRIDES)


def draw_ends(data, shape, size, device):
    """Sometimes with a few that point nowhere."""
    rng, strays = (
        np.random.default_rng(data.draw(st.integers(0, 999))),
        data.draw(st.integers(0, 1)),
    )
    values = torch.as_tensor(rng.integers(-strays, size + strays, shape))
    return data.draw(layouts)(values.to(device, data.draw(st.sampled_from(INDEX_DTYPES))))


def draw_tensors(data, nodes, lookups, reduce, device):
    """Params, and perhaps weights. Their dtypes differ now and then."""
    extras = {"sum": [torch.int32, torch.int64, *COMPLEX], "max": [torch.int8, torch.int64]}
    dtypes = st.sampled_from(FLOATS + extras.get(reduce, []))
    dtype, sizes = data.draw(dtypes), data.draw(slices)
    params = data.draw(layouts)(small_integers((nodes, *sizes), dtype, device, limit=3))
    if data.draw(st.integers(0, 3)) == 0:
        return params, None
    own = [data.draw(st.sampled_from([size, 1])) for size in sizes[: data.draw(st.integers(0, 3))]]
    other = data.draw(dtypes) if data.draw(st.integers(0, 3)) == 0 else dtype
    if dtype.is_complex != other.is_complex:  # whose parts would round apart
        other = dtype.to_real() if dtype.is_complex else dtype
    return params, data.draw(layouts)(
        small_integers((*lookups, *own), other, device, seed=2, limit=2)
    )


@some
@given(st.data(), st.sampled_from(REDUCTIONS), st.sampled_from([1, 5, 30]))
def test_random_edges(device, data, reduce, count):
    params, weights = draw_tensors(data, 6, [count], reduce, device)
    sources, targets = draw_ends(data, count, 6, device), draw_ends(data, count, 4, device)
    check_edges(params, sources.long(), targets, 4, weights, reduce)


@some
@given(st.data(), st.sampled_from(REDUCTIONS), st.lists(st.integers(0, 9), min_size=1, max_size=5))
def test_random_ragged_bags(device, data, reduce, lengths):
    offsets = torch.tensor([0, 1, *lengths], device=device).cumsum(0)
    params, weights = draw_tensors(data, 6, [1 + sum(lengths)], reduce, device)
    check_bags(
        params, draw_ends(data, 1 + sum(lengths), 6, device).long(), offsets, weights, reduce
    )


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_batched_bags_of_one_size_on_a_later_axis(device, reduce):
    """Params are [batch][outer][nodes][heads][width]. The reference has a node for each pair."""
    params = small_integers(
        (2 * 5, 2, 3, 4), torch.float32, device, limit=3
    )  # [.][heads][outer][width]
    indices = torch.randint(-1, 5, (2, 3, 2, 4), device=device)
    sources = torch.where(
        indices < 0, -1, indices + 5 * torch.arange(2, device=device).view(2, 1, 1, 1)
    )

    def call(params, weights, **options):
        tables = params.view(2, 5, 2, 3, 4).permute(0, 3, 1, 2, 4)
        results = torch_ops.gather_reduce(
            tables,
            indices,
            2,
            1,
            weights=weights.view(2, 3, 2, 4, 2),
            out_of_range="zero",
            **options,
        )

        def flat(result):
            return result.movedim(1, -2).flatten(0, 2)

        if isinstance(results, torch.Tensor):
            return flat(results)
        places = flat(results[1])
        return flat(results[0]), torch.where(
            places < 0, -1, places + 4 * torch.arange(12, device=device).view(12, 1, 1, 1)
        )

    weights = small_integers((48, 2), torch.float32, device, seed=2, limit=2)
    check_against_reference(
        call, params, sources.flatten(), torch.arange(48) // 4, 12, weights, reduce
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_every_width_of_a_vector_loop(dtype):
    sources, targets = torch.randint(-1, 9, (40,)), torch.randint(5, (40,))
    for width in [*range(1, 70), 95, 96, 127, 128, 129, 200, 257, 2049, 2100]:
        params = small_integers((9, width), dtype, limit=3)
        weights = small_integers((40,), dtype, seed=2, limit=2)
        check_edges(params, sources, targets, 5, weights)
        check_edges(params, sources, targets, 5, None, "min")


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("shape", [(), (3, 7)], ids=str)
def test_hubs_among_many_edges(device, reduce, shape):
    count = 70_000 if device == "cpu" else 1_500
    sources, targets = (
        ends.to(device) for ends in (torch.randint(-1, 300, (count,)), skewed(count, 7))
    )
    params = small_integers((300, *shape), torch.float32, device, limit=3)
    weights = small_integers((count, *shape[:1]), torch.float32, device, seed=2, limit=2)
    check_edges(params, sources, targets, 8, weights, reduce)
    order, offsets = torch_ops.group(targets, 8)
    check_bags(params, sources[order], offsets, weights[order], reduce)


def test_edges_need_not_be_packed_to_be_sorted():
    """As they cannot be, once there are billions."""
    sources, targets = torch.randint(-1, 9, (2, 300))
    params, weights = (
        small_integers(shape, torch.float32, limit=3) for shape in [(9, 2, 3), (300, 2)]
    )

    def check():
        for reduce in REDUCTIONS:
            for own in (None, weights, weights[:, 0]):
                check_edges(params, sources, targets, 9, own, reduce)

    assert_special_case_is_optional("packed_edges", check)


@some
@given(st.data(), slices, st.sampled_from([1, 3, 8, 33]), st.integers(0, 1))
def test_random_dots(device, data, heads, width, axis):
    dtype = data.draw(st.sampled_from([*FLOATS, torch.int32, torch.int64, *COMPLEX]))
    tables = [
        small_integers(
            (2, nodes, *heads[:1], width)[1 - axis :], dtype, device, seed=nodes, limit=2
        )
        for nodes in (5, 3)
    ]
    a, b = (
        data.draw(layouts)(table).requires_grad_(dtype.is_floating_point or dtype.is_complex)
        for table in tables
    )
    shape = data.draw(st.sampled_from([(7,), (2, 3), ()]))
    ends = [draw_ends(data, shape, nodes, device) for nodes in (5, 3)]
    actual = torch_ops.gather_dot(a, ends[0], b, ends[1], axis, out_of_range="zero")

    def rows(table, indices):
        padded = torch.cat([table, torch.zeros_like(table.narrow(axis, 0, 1))], axis)
        return padded[(slice(None),) * axis + (indices.cpu().long(),)]

    wide = [widened(a), widened(b)]
    expected = (rows(wide[0], ends[0]) * rows(wide[1], ends[1])).sum(-1)
    assert_agrees(actual, expected, is_exact=True)
    if a.requires_grad:
        grad = small_integers(actual.shape, dtype, seed=1, limit=2)
        exact = torch.autograd.grad(expected, wide, grad.to(expected.dtype))
        for pair in zip(torch.autograd.grad(actual, (a, b), grad.to(device)), exact, strict=True):
            assert_agrees(*pair, is_exact=True)


def test_long_sums_do_not_drift(device):
    count = 3_000_000 if device == "cpu" else 40_000
    tenths, one = (
        torch.full((1, count), 0.1, device=device),
        torch.zeros(1, dtype=torch.long, device=device),
    )
    exact, first = tenths.double().sum().item(), one.expand(count)
    ones = torch.ones_like(tenths)
    results = [
        torch_ops.gather_dot(tenths, one, ones, one),
        torch_ops.gather_dot(tenths[:, 1:], one, ones[:, 1:], one) + 0.1,
        torch_ops.gather_scatter(ones[0, :1], first, first, 1, weights=tenths[0]),
    ]
    assert [result.item() for result in results] == pytest.approx([exact] * 3, rel=1e-5)


@pytest.mark.parametrize(
    ("count", "size", "strategy"),
    [
        (50, 7, "sorted"),
        (50, 900, "sparse"),
        (600_000, 5_000, "sorted"),
        (200_000, 3_000_000, "sparse"),
    ],
)
@pytest.mark.parametrize("is_skewed", [False, True])
def test_group_is_a_stable_sort(count, size, strategy, is_skewed):
    indices = skewed(count, size) if is_skewed else torch.randint(size, (count,))
    for thread_count in (1, 2, 7):
        with threads(thread_count), forcing(strategy):
            order, offsets = torch_ops.group(indices, size)
        assert_same(order, np.argsort(indices.numpy(), kind="stable"))
        assert_same(offsets, np.r_[0, np.bincount(indices, minlength=size).cumsum()])


@pytest.mark.parametrize(("count", "size"), [(1, 1), (300, 40), (40, 300), (9_000, 700)])
def test_group_on_each_device(device, count, size):
    indices = torch.randint(-size, size, (count,), dtype=torch.int32)
    results = torch_ops.group(indices.to(device), size, wrap_negative=True)
    for pair in zip(
        results, definitions.group(indices.numpy(), size, wrap_negative=True), strict=True
    ):
        assert_same(*pair)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("log", [False, True])
def test_softmax_along_each_axis(device, dtype, log):
    values = (3 * torch.randn(4, 9, 5)).to(device, dtype)
    for axis in (0, 1, -1):
        indices = torch.randint(-1, 3, (values.shape[axis],))
        actual = torch_ops.scatter_softmax(
            values, indices.to(device), 3, axis, log=log, out_of_range="zero"
        )
        exact = definitions.scatter_softmax(
            to_numpy(values), indices.numpy(), 3, axis, log, out_of_range="zero"
        )
        assert actual.dtype == dtype
        assert_agrees(actual, torch.as_tensor(exact), is_exact=False)


def test_no_result_depends_on_the_threads():
    sources, targets = torch.randint(3_000, (600_001,)), skewed(600_001, 3_000)
    x, scores = (
        torch.randn(3_000, 2, 9, requires_grad=True),
        torch.randn(600_001, 2, requires_grad=True),
    )

    def results(count):
        with threads(count):
            weights = torch_ops.scatter_softmax(
                scores + torch_ops.gather_dot(x, sources, x, targets), targets, 3_000
            )
            sums = [
                torch_ops.gather_scatter(x, sources, targets, 3_000, weights=own, reduce=reduce)
                for own, reduce in [
                    (weights, "sum"),
                    (scores[:, 0], "mean"),
                    (weights, "max"),
                    (weights, "logsumexp"),
                ]
            ]
            return [*sums, *torch.autograd.grad(sums, (x, scores), [x.detach()] * 4)]

    for count in (2, 5):
        torch.testing.assert_close(results(count), results(1), rtol=0, atol=0)
