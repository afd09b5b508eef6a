"""Values and gradients of the element gather, the scatters and the bags, against the reference."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.index.checks import (
    INDEX_DTYPES,
    check_reduction,
    draw_data,
    draw_indices,
    rules,
    shapes,
    skewed,
)
from tests.index.definitions import REDUCED_DTYPES
from tests.support.helpers import (
    ANY_STRIDES,
    MOVABLE,
    assert_rounded,
    assert_same,
    ops,
    small_integers,
    threads,
    to_numpy,
)
from tests.support.moves import check_moves

SCATTERED = list(REDUCED_DTYPES)
BAGGED = SCATTERED[:-1]


def draw_element_indices(data, shape, size, device):
    """Expanded along any of their axes."""
    stored = [min(n, 1) if data.draw(st.booleans()) else n for n in shape]
    return draw_indices(data, stored, size, device).expand(shape)


@given(shapes(2), st.integers(0, 6), shapes(2), st.integers(0, 7), rules, st.data())
def test_gather_elements(device, before, count, after, size, rule, data):
    spare = st.sampled_from([0, 0, 0, 2])
    shape = [*(n + data.draw(spare) for n in before), size, *(n + data.draw(spare) for n in after)]
    params = small_integers(shape, data.draw(st.sampled_from(MOVABLE)), device)
    if params.numel() < 2000:
        params = data.draw(st.sampled_from(ANY_STRIDES))(params)
    indices = draw_element_indices(data, [*before, count, *after], size, device)
    axis = len(before) - len(shape) * data.draw(st.booleans())
    check_moves("gather_elements", params, indices, axis, **rule)


@given(shapes(1), shapes(1), shapes(2), shapes(1), st.integers(0, 5), rules, st.data())
@pytest.mark.parametrize("reduce", SCATTERED)
def test_scatter(device, reduce, batch, outer, picked, inner, size, rule, data):
    updates = draw_data(data, batch + outer + picked + inner, reduce, device)
    indices = draw_indices(data, batch + picked, size, device)
    axis = -len(inner) - 1 if data.draw(st.booleans()) else len(batch + outer)
    batch_dims = -len(picked) if picked and data.draw(st.booleans()) else len(batch)
    check_reduction("scatter", updates, indices, size, axis, batch_dims, reduce=reduce, **rule)


@given(shapes(1), shapes(2), shapes(2), shapes(1), st.sampled_from(SCATTERED), rules, st.data())
def test_scatter_nd(device, batch, sizes, picked, inner, reduce, rule, data):
    updates = draw_data(data, batch + picked + inner, reduce, device)
    indices = draw_indices(data, [*batch, *picked, len(sizes)], sizes, device)
    check_reduction("scatter_nd", updates, indices, sizes, len(batch), reduce=reduce, **rule)


@given(shapes(2), st.integers(0, 9), shapes(2), st.integers(0, 5), rules, st.data())
@pytest.mark.parametrize("reduce", SCATTERED)
def test_scatter_elements(device, reduce, before, count, after, size, rule, data):
    shape = [*before, count, *after]
    updates = draw_data(data, shape, reduce, device)
    indices = draw_element_indices(data, shape, size, device)
    check_reduction("scatter_elements", updates, indices, size, len(before), reduce=reduce, **rule)


@given(shapes(1), shapes(1), shapes(2), shapes(2), st.integers(0, 5), rules, st.data())
@pytest.mark.parametrize("reduce", BAGGED)
def test_bags_of_one_size(device, reduce, batch, outer, picked, inner, size, rule, data):
    params = draw_data(data, [*batch, *outer, size, *inner], reduce, device)
    indices = draw_indices(data, [*batch, *picked, data.draw(st.integers(0, 6))], size, device)
    axis = len(batch + outer)
    check_reduction("gather_reduce", params, indices, axis, len(batch), reduce=reduce, **rule)


@given(shapes(1), shapes(1), st.lists(st.integers(0, 5), max_size=6), rules, st.data())
@pytest.mark.parametrize("reduce", BAGGED)
def test_ragged_bags(device, reduce, outer, inner, lengths, rule, data):
    params = draw_data(data, [*outer, 5, *inner], reduce, device)
    indices = draw_indices(data, [sum(lengths)], 5, device)
    offsets = np.cumsum([0, *lengths])
    dtype = data.draw(st.sampled_from(INDEX_DTYPES))
    offsets = data.draw(st.sampled_from(ANY_STRIDES))(torch.tensor(offsets).to(device, dtype))
    check_reduction(
        "gather_reduce", params, indices, len(outer), reduce=reduce, offsets=offsets, **rule
    )


@pytest.mark.parametrize("reduce", BAGGED)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64], ids=str)
def test_bags_of_every_narrow_width(device, reduce, dtype):
    indices = torch.randint(-1, 6, (2, 3), device=device)
    for width in [*range(1, 20), 31, 32, 33, 47, 48, 63, 64, 65, 100, 129]:
        params = small_integers((6, width), dtype, device)
        check_reduction("gather_reduce", params, indices, reduce=reduce, out_of_range="zero")


@pytest.mark.parametrize("reduce", BAGGED)
def test_bags_of_channels_first_points(device, reduce):
    params, indices = (
        small_integers((2, 2, 3, 4), torch.float32, device),
        torch.randint(-1, 4, (2, 5, 3)),
    )
    options = {"reduce": reduce, "out_of_range": "zero"}
    check_reduction("gather_reduce", params, indices.to(device), 3, 1, **options)
    offsets = torch.tensor([0, 7, 7, 30], device=device)
    check_reduction(
        "gather_reduce", params, indices.flatten().to(device), 3, offsets=offsets, **options
    )


@pytest.mark.parametrize("shape", [(701, 3), (301, 5, 2), (70, 63), (70, 65)], ids=str)
def test_many_small_tables(device, shape):
    indices = torch.randint(-1, 6, shape, device=device)
    for some in (indices, indices[:1].expand(shape)):
        params = small_integers((shape[0], 6, *shape[2:]), torch.float32, device)
        check_moves("gather_elements", params, some, 1, out_of_range="zero")
        for reduce in ("sum", "max", "last"):
            updates = small_integers(shape, torch.float32, device)
            check_reduction(
                "scatter_elements", updates, some, 6, 1, reduce=reduce, out_of_range="zero"
            )


@pytest.mark.parametrize("reduce", BAGGED)
@pytest.mark.parametrize("layout", ANY_STRIDES)
def test_a_few_bags_from_a_large_table(device, reduce, layout):
    params = layout(small_integers((2, 2, 40, 2, 4), torch.float32, device))
    indices = torch.randint(40, (2, 2, 3), device=device)
    check_reduction("gather_reduce", params, indices, 2, 1, reduce=reduce)


def test_a_bag_from_a_table_that_could_not_be_copied(device):
    table = torch.tensor([[3.0]], device=device).expand(2**40, 4)
    rows = torch.tensor([2**40 - 1, 0], device=device)
    assert ops.gather_reduce(table, rows).tolist() == [6] * 4


def stock_segments(terms, segments, count, reduce):
    """Stock PyTorch's reduction of float64 rows or elements, in which the first tie wins."""
    zeros = terms.new_zeros(count, *terms.shape[1:])
    if reduce in ("sum", "mean"):
        return zeros.scatter_reduce(0, segments, terms, reduce, include_self=False)
    rows = torch.arange(len(terms)).view(-1, *[1] * (terms.dim() - 1)).expand(terms.shape)
    if reduce != "last":
        best = zeros.scatter_reduce(0, segments, terms, f"a{reduce}", include_self=False)
        rows = rows.masked_fill(terms != best.gather(0, segments), len(terms))
    choose = "amax" if reduce == "last" else "amin"
    nobody = torch.full(zeros.shape, len(terms))
    winners = nobody.scatter_reduce(0, segments, rows, choose, include_self=False)
    return torch.cat([terms, torch.zeros_like(terms[:1])]).gather(0, winners)


def assert_matches_stock(ours, stock, x, reduce):
    """The data are small integers, so only a mean rounds."""
    exact = x.detach().cpu().double().requires_grad_()
    actual, expected = ours(x.requires_grad_()), stock(exact)
    grad = small_integers(actual.shape, x.dtype, seed=1).abs()
    pairs = [
        (actual, expected),
        (ours(x.detach()), expected),
        (
            torch.autograd.grad(actual, x, grad.to(x.device))[0],
            torch.autograd.grad(expected, exact, grad.double())[0],
        ),
    ]
    for result, wanted in pairs:
        if reduce == "mean":
            assert_rounded(result, to_numpy(wanted), 10 * to_numpy(wanted.abs()))
        else:
            assert torch.equal(result.cpu(), wanted.to(x.dtype))


# The updates' shape, the indices and the size
LARGE_SCATTERS = {
    "many bins": ((40_000, 5), lambda: torch.randint(30_000, (40_000, 1)), 30_000),
    "skewed": ((20_000, 24), lambda: skewed((20_000, 1), 900), 900),
    "all equal": ((70_000, 3), lambda: torch.full((70_000, 1), 2), 4),
    "scalars": ((70_000,), lambda: skewed(70_000, 5_000), 5_000),
    "rows wider than a strip": ((40, 4_200), lambda: torch.randint(5, (40, 1)), 5),
    "stripes of columns": ((600, 70), lambda: torch.randint(500, (600, 70)), 500),
    "crowded columns, far apart": ((300, 3), lambda: 5 * torch.randint(2, (300, 3)), 9_000),
    "crowded columns": ((3_000, 20), lambda: skewed((3_000, 20), 40), 40),
    "more columns than a stripe": ((9, 9_000), lambda: torch.randint(4, (9, 9_000)), 4),
}


@pytest.mark.parametrize("reduce", SCATTERED)
@pytest.mark.parametrize("name", LARGE_SCATTERS)
def test_large_scatters(device, name, reduce):
    shape, make_indices, size = LARGE_SCATTERS[name]
    indices = make_indices()
    dtype = torch.bfloat16 if name == "skewed" else torch.float32
    assert_matches_stock(
        lambda x: ops.scatter_elements(x, indices.to(device).expand(shape), size, reduce=reduce),
        lambda x: stock_segments(x, indices.expand(shape), size, reduce),
        small_integers(shape, dtype, device),
        reduce,
    )


# The width, and the bags' lengths
LARGE_BAGS = {
    "around a chain": (17, [127, 128, 129, 0, 256, 257, 1, 1025]),
    "one bag for all threads": (40, [30_000]),
    "long ones among short": (8, [3, 20_000, 0, 0, 9_000, 5, 17_000, 1]),
    "scalars": (1, [150_000, 2, 70_000]),
    "more bags than indices": (2, [0] * 70_000 + [3, 0, 4]),
    "rows wider than a strip": (2_100, [3, 300]),
}


@pytest.mark.parametrize("reduce", BAGGED)
@pytest.mark.parametrize("name", LARGE_BAGS)
def test_large_bags(device, name, reduce):
    width, lengths = LARGE_BAGS[name]
    lengths = torch.tensor(lengths)
    offsets = torch.cat([torch.zeros(1).long(), lengths.cumsum(0)]).to(device)
    indices = torch.randint(-100, 500, (int(lengths.sum()),))
    indices[1_000:9_000] = -1  # whole chains and pieces of nothing
    real = indices >= 0
    bags = torch.repeat_interleave(lengths)
    segments = bags[real, None].expand(-1, width)
    options = {"reduce": reduce, "offsets": offsets, "out_of_range": "zero"}
    assert_matches_stock(
        lambda x: ops.gather_reduce(x, indices.to(device), **options),
        lambda x: stock_segments(x[indices[real]], segments, len(lengths), reduce),
        small_integers((500, width), torch.float32, device),
        reduce,
    )


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_sums_are_the_same_for_any_number_of_threads(reduce):
    x, targets = torch.randn(60_000, 24, requires_grad=True), skewed((60_000, 24), 3_000)
    offsets = torch.tensor([0, 5, 40_000, 40_100, 60_000])
    calls = [
        lambda: ops.scatter(x, targets[:, 0], 3_000, reduce=reduce),
        lambda: ops.scatter_elements(x, targets, 3_000, reduce=reduce),
        lambda: ops.gather_reduce(x, targets[:, 1], reduce=reduce, offsets=offsets),
    ]
    for call in calls:
        results = []
        for count in (1, 2, 7):
            with threads(count):
                y = call()
                results.append((y, torch.autograd.grad(y, x, y.detach())[0]))
        for later in results[1:]:
            assert all(map(torch.equal, later, results[0]))


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_long_sums_do_not_drift(device, reduce):
    """One after another in float32, these would be out by a part in a thousand."""
    count = 100_000
    tenths, zeros = torch.full((count, 2), 0.1, device=device), torch.zeros(count, 2).long()
    zeros = zeros.to(device)
    exact = float(tenths[0, 0]) * (count if reduce == "sum" else 1)
    for result in [
        ops.scatter(tenths, zeros[:, 0], 1, reduce=reduce),
        ops.scatter_elements(tenths, zeros, 1, reduce=reduce),
        ops.gather_reduce(tenths, zeros[:, 0], reduce=reduce),
    ]:
        assert (result.double() / exact - 1).abs().max() < 1e-5


def test_half_precision_is_rounded_once(device):
    large = torch.full((3, 2), 60_000, dtype=torch.float16, device=device, requires_grad=True)
    zeros = torch.zeros(3, 2, dtype=torch.int64, device=device)
    assert_same(ops.scatter(large, zeros[:, 0], 1, reduce="mean"), large[:1])
    assert_same(ops.scatter_elements(large, zeros, 1, reduce="mean"), large[:1])
    # Each of 3,000 lookups passes on a 3,000th, which float16 does not hold exactly.
    mean = ops.gather_reduce(large, zeros.new_zeros(3_000), reduce="mean")
    assert_same(mean, large[0])
    assert torch.autograd.grad(mean.sum(), large)[0].tolist() == [[1, 1], [0, 0], [0, 0]]


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_integers_keep_every_bit(device, dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    values = torch.tensor([low, low + 1, high - 1, high, low, high], dtype=dtype, device=device)
    pairs = torch.tensor([0, 0, 1, 1, 2, 3], device=device)
    offsets = torch.tensor([0, 2, 4, 5, 6, 6], device=device)
    for reduce, expected in [
        ("max", [low + 1, high, low, high, 0]),
        ("min", [low, high - 1, low, high, 0]),
        ("sum", [1, -3, low, high, 0]),  # which wraps
    ]:
        order = torch.arange(6, device=device)
        assert ops.gather_reduce(values, order, reduce=reduce, offsets=offsets).tolist() == expected
        assert ops.scatter(values, pairs, 5, reduce=reduce).tolist() == expected
