"""What an accelerated update writes, what it leaves alone, and what stays with stock."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import torch_ops
from tests.accelerate.indexing import compare_indexing, forced
from tests.accelerate.indexing_calls import (
    EXPANDED,
    INDEX,
    OFFSETS,
    SIZE,
    X,
    each_update,
    zeros,
)
from tests.support.helpers import assert_same, small_integers, threads
from tests.support.processes import run_script
from tests.support.strategies import probe
from torch_ops._explain.trial import trial

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")


@each_update
def test_rows_that_no_index_names_keep_their_bits(device, update):
    destination = torch.tensor([-0.0, 1, math.nan, 1, -math.inf], device=device)[:, None].repeat(
        1, 19
    )
    with forced(device) as calls:
        update(destination, torch.tensor([1, 3, 1], device=device), destination.new_ones(3, 19))
    assert [call.reason for call in calls] == [""]
    assert_same(destination[::2, 0], [-0.0, math.nan, -math.inf])


@each_update
@pytest.mark.parametrize("width", [3, 19])
@pytest.mark.parametrize("bad", [5, -6])
def test_a_bad_index_leaves_what_stock_leaves(update, width, bad):
    destination, source = (small_integers((rows, width), torch.float32) for rows in (5, 4))
    assert not any(compare_indexing(update, destination, torch.tensor([1, 2, bad, 0]), source))


@each_update
@pytest.mark.parametrize("part", [slice(None), slice(1, None)])
def test_an_overlapping_source_stays_with_stock(update, part):
    def on_itself(x, index):
        return update(x, index[part], x[part])

    x = small_integers((4, 19), torch.float32)
    reasons = compare_indexing(on_itself, x, torch.tensor([1, 0, 3, 3]))
    assert "" not in reasons.values()


def test_stock_still_decides_on_expanded_int32_indices():
    with trial("forced") as calls:
        zeros(X)[:, :2].contiguous().scatter_add(0, INDEX.int()[:, None].expand(-1, 2), X)
    assert [call.reason for call in calls] == ["its dtype"]


def test_expanded_rows_that_are_narrower_than_the_destinations(device):
    index = torch.tensor([1, 1], device=device).view(2, 1, 1).expand(2, 2, 17)
    with forced(device) as calls:
        result = index.new_zeros(2, 2, 18).float().scatter_add(0, index, index.float())
    assert calls[0].reason == ""
    assert result.tolist() == [[[0] * 18] * 2, [[2] * 17 + [0]] * 2]


@each_update
def test_threads_may_update_different_rows_of_one_tensor(update):
    destination, source = torch.zeros(400, 16), torch.ones(4000, 16)

    def work(first):
        own = torch.arange(4000) % 200 * 2 + first
        expected = torch.zeros(400, 16)
        for step in range(40):
            update(expected, own, source * step)
        with trial("forced") as calls:
            for step in range(40):
                update(destination, own, source * step)
        assert not any(call.reason for call in calls)
        return expected[first::2]

    with ThreadPoolExecutor(2) as pool:
        for first, expected in enumerate(list(pool.map(work, (0, 1)))):
            assert_close(destination[first::2], expected)


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32], ids=str)
def test_degrees(dtype, thread_count):
    index, values = torch.arange(300_001) ** 2 % 20_011, small_integers((300_001,), dtype)
    totals = torch.ones(20_011, dtype=dtype)
    with threads(thread_count), torch_ops.accelerate(), probe() as ran:
        totals.scatter_add_(0, index, values)
    assert "unsorted" in ran
    assert totals.tolist() == (1 + index.bincount(values.double(), len(totals))).tolist()


def test_assignment_under_a_mask():
    mask = INDEX % 3 > 0

    def assign_(x, mask, values):
        x[mask] = values
        return x

    assert compare_indexing(assign_, X, mask, X[mask] + 1)["index_put_"] == ""
    assert compare_indexing(assign_, X, mask, X[0])["index_put_"] == "stock is as fast here"


def test_an_assignment_in_another_order_of_memory_stays_with_stock():
    def assign_(x, index, values):
        return x.index_put_((index,), values)

    index, values = (INDEX[:12] % 2).view(3, 4).T, X[:12].view(3, 4, -1).transpose(0, 1)
    assert compare_indexing(assign_, X[:2], index, values.clone())["index_put_"] == "its strides"


def test_calls_that_would_need_a_large_copy_stay_with_stock():
    table, index = torch.zeros(10, 64), torch.arange(140_000) % 10
    wide = torch.ones(140_000, 65)
    with trial("forced") as calls:
        table.index_add_(0, index, wide[:, 1:])
        table.index_add_(0, index, wide[:, :1].expand(-1, 64))
        table.index_add_(0, index, wide.view(65, -1)[1:].T)
        table.index_reduce_(0, index, wide[:, 1:], "amax")
        table.index_reduce_(0, index, wide[:, :1].expand(-1, 64), "amax")
        table.byte()[index[:1500, None], index[:1500]]
    assert [call.reason for call in calls] == ["", ""] + ["its strides"] * 4


def test_an_initial_value_that_overflows_is_left_to_stock():
    """Some releases refuse it."""

    def maxima(x, initial):
        return torch.segment_reduce(x[:4], "max", lengths=torch.tensor([1, 3]), initial=initial)

    assert compare_indexing(maxima, X.half(), 1e4)["segment_reduce"] == ""
    assert compare_indexing(maxima, X.half(), 1e10).get("segment_reduce") != ""


def test_alpha_scales_terms_whose_sum_would_overflow():
    index, reasons = torch.zeros(4, dtype=torch.int64), []
    for term in (2.0**100, 2.0**127):
        with trial("forced") as calls:
            total = torch.zeros(1, 2).index_add_(0, index, torch.full((4, 2), term), alpha=2.0**-10)
        assert total.tolist() == [[term / 256] * 2]
        reasons.append(calls[0].reason)
    assert reasons == ["", "its arguments"]


@pytest.mark.parametrize(
    ("rows", "reason"), [(200_000, ""), (300_000, "we would need too much memory")]
)
def test_a_second_table_takes_at_most_64_mb(rows, reason):
    table, index, source = torch.zeros(rows, 64), torch.arange(rows), torch.ones(rows, 64)
    with trial("usual") as calls:
        table.index_reduce_(0, index, source, "amax")
        table.index_add_(0, index, source, alpha=2)
        table.index_put_((index,), source[0], accumulate=True)
    assert [call.reason for call in calls] == [reason] * 3
    assert table.eq(4).all()


def test_the_numbers_of_a_segments_rows_take_at_most_64_mb():
    with trial("usual") as calls:
        for rows in (8_000_000, 9_000_000):
            totals = torch.segment_reduce(torch.ones(rows, 2), "sum", lengths=torch.tensor([rows]))
            assert totals.tolist() == [[rows] * 2]
    assert [call.reason for call in calls] == ["", "we would need too much memory"]


def test_products_stay_with_stock():
    with trial("forced") as calls:
        X[:SIZE].scatter_reduce(0, EXPANDED, X, "prod")
        X[:SIZE].index_reduce(0, INDEX, X, "prod")
        torch.segment_reduce(X, "prod", offsets=OFFSETS)
    assert [call.reason for call in calls] == ["its arguments"] * 3


@pytest.mark.parametrize("thread_count", [1, 3])
def test_the_last_of_equal_indices_is_assigned(thread_count):
    index, values = torch.arange(30_000) % 701, torch.arange(30_000.0)[:, None].repeat(1, 19)
    destination = torch.full((2, 800, 19), -1.0)
    with threads(thread_count), torch_ops.accelerate(), probe() as ran:
        destination[:, index - 800] = torch.stack([values, -values])
    assert "unsorted" in ran
    last = [max(range(row, 30_000, 701)) for row in range(701)]
    assert destination[..., 7].tolist() == [last + [-1] * 99, [-row for row in last] + [-1] * 99]


def test_rows_with_gaps_are_summed_where_they_lie():
    def joined(x, index):
        return torch.cat([x[index], x.index_select(0, index), F.embedding(index, x)], 1)

    reasons = compare_indexing(joined, X[:SIZE].clone(), INDEX)
    assert reasons["index_put_"] == reasons["embedding_backward"] == ""


FEW_ROWS = """
import torch
from tests.accelerate.indexing_calls import UPDATES
from tests.support.memory import MB, status
from torch_ops._explain.trial import trial

table, index = torch.empty(1 << 22, 64), torch.arange(300) * 100  # 1 GB, and not resident
source = torch.ones(300, 64)
for name, update in UPDATES.items():
    if name != "scatter_reduce_":  # whose mean, in stock, divides the whole table
        before = status("VmHWM")
        with trial("forced") as calls:
            update(table, index, source)
        print(name, calls[0].reason, status("VmHWM") - before < 60 * MB, sep=",")
"""


def test_a_few_rows_of_a_huge_table_cost_only_those_rows():
    lines = [line.split(",") for line in run_script(FEW_ROWS).splitlines()]
    assert [is_small for *_, is_small in lines] == ["True"] * 5
    assert {name for name, reason, _ in lines if reason} == {"index_reduce_"}
