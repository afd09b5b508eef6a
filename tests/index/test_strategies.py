"""Each strategy of the gathers and the scatters, forced, against the reference."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from tests.index.checks import check_reduction
from tests.support import reference
from tests.support.helpers import assert_same, operators_run_by, ops, small_integers, threads
from tests.support.moves import check_moves
from tests.support.strategies import (
    CPU,
    CUDA,
    EVERYWHERE,
    assert_special_case_is_optional,
    forcing,
    probe,
    skip_unless_among,
    strategies_of,
)


@pytest.mark.parametrize("slice_shape", [(), (3,), (7,)], ids=str)
@pytest.mark.parametrize(
    ("strategy", "builds"),
    [
        ("plain", EVERYWHERE),
        ("streamed", CPU),
        ("strided", EVERYWHERE),
        ("sorted", EVERYWHERE),
        ("sparse", CPU),
        ("unsorted", CPU),
    ],
)
def test_a_forced_strategy_runs_and_is_right(device, strategy, builds, slice_shape):
    skip_unless_among(builds, device)
    indices = torch.randint(-2, 13, (2, 50), device=device)
    for dtype in (torch.float32, torch.bfloat16, torch.float64):
        params = small_integers((2, 3, 11, *slice_shape), dtype, device)
        with probe(strategy) as ran:
            check_moves("gather", params, indices, 2, 1, out_of_range="zero")
        assert strategy in ran
        assert len(ran) == 2  # one forward, and one backward


@pytest.mark.parametrize(
    ("strategy", "builds", "reductions"),
    [
        ("elements", CPU, "last"),
        ("columns", CUDA, "sum mean"),
        ("sorted", EVERYWHERE, "sum mean max min"),
        ("unsorted", CPU, "sum mean max min"),
        ("direct", CPU, "max min"),
        ("assembled", CUDA, "sum mean"),
        ("owners", EVERYWHERE, "last"),
        ("tiles", CUDA, "last"),
    ],
)
def test_a_forced_scatter_of_elements_runs_and_is_right(device, strategy, builds, reductions):
    skip_unless_among(builds, device)
    indices = torch.randint(-2, 13, (2, 30, 19), device=device)
    for reduce in reductions.split():
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            updates = small_integers(indices.shape, dtype, device)
            options = {"reduce": reduce, "out_of_range": "zero"}
            with probe(strategy) as ran:
                check_reduction("scatter_elements", updates, indices, 11, 1, **options)
            assert strategy in ran


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "last"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_scatter_in_sparse_groups_runs_and_is_right(reduce, dtype):
    options = {"reduce": reduce, "out_of_range": "zero"}
    for op, shape, indices, where in [
        ("scatter_elements", (2, 6, 3), torch.randint(-2, 5, (2, 6, 3)), (11, 1)),
        ("scatter", (2, 3, 6, 5), torch.randint(-2, 5, (2, 6), dtype=torch.int16) * 3, (11, 2, 1)),
        ("scatter_nd", (9,), torch.randint(-1, 3, (9, 2), dtype=torch.int32), ([3, 4],)),
    ]:
        with forcing("sparse"):
            check_reduction(op, small_integers(shape, dtype), indices, *where, **options)


@pytest.mark.parametrize(
    ("shape", "lookups", "strategy"),
    [
        ((2, 3000), 100, "assembled"),
        ((2, 3000, 2), 100, "sorted"),
        ((2, 3000), 10, "sorted"),
        ((2, 30), 100, "sorted"),
        ((2, 3000), 5000, "sorted"),
    ],
    ids=str,
)
def test_tables_of_single_elements_are_assembled(device, shape, lookups, strategy):
    skip_unless_among(CUDA, device)
    params = small_integers(shape, torch.float32, device)
    indices = torch.randint(shape[1], (lookups,), device=device)
    assert strategies_of(lambda: check_moves("gather", params, indices, 1)) == {"plain", strategy}


@pytest.mark.parametrize(("tables", "strategy"), [(1024, "staged"), (8, "plain")])
def test_many_tables_of_narrow_words_are_staged(device, tables, strategy):
    skip_unless_among(CUDA, device)
    params = small_integers((tables, 32), torch.uint8, device)
    indices = torch.randint(32, (512,), device=device)
    assert strategies_of(lambda: check_moves("gather", params, indices, 1)) == {strategy}


@pytest.mark.parametrize("strategy", ["direct", "sorted"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_a_forced_reduction_of_bags_runs_and_is_right(device, strategy, reduce):
    skip_unless_among(CUDA, device)
    indices = torch.randint(-9, 9, (2, 5, 6), device=device)
    indices[0, 0] = -9
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        params = small_integers((2, 3, 7, 16), dtype, device)
        if reduce == "max":
            params[..., 0], params[:, :, 3:, 1] = -torch.inf, torch.nan
        options = {"reduce": reduce, "out_of_range": "zero", "wrap_negative": True}
        with probe(strategy) as ran:
            check_reduction("gather_reduce", params, indices, 2, 1, **options)
        assert strategy in ran


def test_a_sum_of_distinct_lookups_is_not_sorted(device):
    skip_unless_among(CUDA, device)
    updates = torch.tensor(
        [[[-0.0, 2], [3, 4], [5, 6]], [[7, 8], [9, 10], [11, 12]]], device=device
    )
    indices = torch.tensor([2, -1, 0], device=device)
    with probe() as ran:
        sums = ops._gather_adjoint(updates, indices, 1, 0, False, False, False, [3], distinct=True)
    assert ran == {"distinct"}
    assert_same(sums, [[[5.0, 6], [0, 0], [0, 2]], [[11, 12], [0, 0], [7, 8]]])


def test_unpooling_takes_the_kernels_of_the_last_scatter(device):
    values = torch.ones(2, 3, 4, device=device)
    indices = torch.randint(9, values.shape, device=device)
    unpooling = strategies_of(lambda: ops.max_unpool(values, indices, [9]))
    scattering = strategies_of(lambda: ops.scatter_elements(values, indices, 9, 2, reduce="last"))
    assert unpooling == scattering != set()


def test_an_eager_gather_checks_its_own_indices(device):
    params, indices = torch.ones(5, 3, device=device), torch.tensor([4, 0], device=device)
    called = operators_run_by(lambda: ops.gather(params, indices))
    assert "torch_ops::gather" in called
    assert "torch_ops::_checked_indices" not in called


def test_an_eager_scatter_or_bag_checks_its_indices_without_a_copy():
    data, indices = torch.ones(2, 3), torch.tensor([1, 0])
    called = operators_run_by(
        lambda: (ops.scatter(data, indices, 2), ops.gather_reduce(data, indices))
    )
    assert {"torch_ops::scatter", "torch_ops::gather_reduce"} <= called
    assert "torch_ops::_checked_indices" not in called


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("width", [1, 3, 15])
@pytest.mark.parametrize("batch_dims", [0, 1, 2])
def test_many_small_tables_need_no_sort(device, dtype, width, batch_dims):
    skip_unless_among(CPU, device)
    params = small_integers((70, 3, 5, width), dtype, device)
    indices = torch.randint(-1, 6, (*params.shape[:batch_dims], 4), device=device)
    with probe() as ran:
        check_moves("gather", params, indices, 2, batch_dims, out_of_range="zero")
    assert "unsorted" in ran
    assert "sorted" not in ran


@pytest.mark.parametrize(
    ("name", "op", "shape", "lookups", "size", "reduce"),
    [
        ("swept_bags", "scatter", (300, 2), (300,), 50, "max"),
        ("direct_indices", "scatter_elements", (40, 300), (40, 300), 7, "sum"),
        ("float32_first", "scatter", (300,), (300,), 900, "sum"),
        ("prefetched_writes", "scatter", (3000,), (3000,), 300_000, "last"),
    ],
)
def test_a_special_case_changes_no_result(name, op, shape, lookups, size, reduce):
    updates, indices = small_integers(shape, torch.float32), torch.randint(size, lookups)
    assert_special_case_is_optional(
        name, lambda: check_reduction(op, updates, indices, size, reduce=reduce)
    )


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("columns", [1, 20])
def test_many_rows_into_few_bins_are_cut_into_pieces(reduce, columns):
    indices = torch.randint(-1, 6, (140_000 // columns, columns))
    updates = small_integers(indices.shape, torch.float32)
    with forcing("unsorted"):
        check_reduction("scatter_elements", updates, indices, 5, reduce=reduce, out_of_range="zero")


def test_a_traced_gather_keeps_its_check(device):
    params, indices = torch.ones(5, 3, device=device), torch.tensor([4, 0], device=device)
    traced = make_fx(lambda *inputs: ops.gather(*inputs))(params, indices)
    assert traced(2 * params, indices).sum() == 12
    with pytest.raises(IndexError, match="out of range"):
        traced(params, indices + 1)


def test_checked_indices_may_be_reused_before_the_backward_pass(device):
    params = torch.ones(3, device=device, requires_grad=True)
    indices = torch.tensor([2], device=device)
    output = ops.gather(params, indices)
    indices.zero_()
    assert torch.autograd.grad(output, params)[0].tolist() == [0, 0, 1]


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "last"])
@pytest.mark.parametrize("disorder", [None, 100, 6000, 17_999])
def test_indices_that_are_in_order_are_not_sorted(reduce, disorder):
    """Three threads take 6,000 each. The order may end within one of those, or between two."""
    indices = torch.randint(1, 700, (18_000,)).sort().values
    if disorder is not None:
        indices[disorder:] = indices[disorder:] // 2
    updates = small_integers((18_000, 2), torch.float64)

    def check():
        with threads(3):
            actual = ops.scatter(
                updates.repeat(1, 8), indices, 40_000 * (reduce == "last") + 703, reduce=reduce
            )
        assert_same(
            actual[:703, :2],
            reference.scatter(updates.numpy(), indices.numpy(), 703, reduce=reduce),
        )

    assert_special_case_is_optional("presorted", check)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
@pytest.mark.parametrize("size", [5, 900])
@pytest.mark.parametrize(
    ("op", "shape", "indices_shape", "where"),
    [
        ("scatter", (12, 200), (200,), (1,)),
        ("scatter", (2, 5, 200), (2, 200), (2, 1)),
        ("scatter_elements", (2, 200, 19), (2, 200, 19), (1,)),
        ("scatter_elements", (9, 150, 2), (9, 150, 2), (1,)),
    ],
)
def test_sums_of_many_single_elements(op, shape, indices_shape, where, size, dtype):
    """The second list has a chain that is too long for float32."""
    for indices in (torch.randint(-1, size + 1, indices_shape), torch.zeros(indices_shape).long()):
        with forcing("unsorted"):
            check_reduction(
                op,
                small_integers(shape, dtype, limit=1),
                indices,
                size,
                *where,
                reduce="sum",
                out_of_range="zero",
            )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_stripes_of_columns_change_no_result(dtype):
    """The last stripe of a table is narrower than the others."""
    params = small_integers((2, 70, 2001), dtype)
    indices = torch.randint(-72, 72, (2, 20, 2001))
    options = {"out_of_range": "zero", "wrap_negative": True}
    assert_special_case_is_optional(
        "striped", lambda: check_moves("gather_elements", params, indices, 1, **options)
    )


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("bins", [300, 20_000])
def test_threads_that_sort_ranges_of_bins_keep_the_lookups_in_order(count, bins):
    """The order of a bin's lookups decides which of its equal maxima gets the gradient."""
    indices = torch.randint(-1, bins + 1, (40_001,))
    indices[::3] = 7
    updates = small_integers((len(indices), 16), torch.float32)
    options = {"reduce": "max", "out_of_range": "zero"}
    with threads(count):
        assert_special_case_is_optional(
            "bin_ranges", lambda: check_reduction("scatter", updates, indices, bins, **options)
        )


@pytest.mark.parametrize("named", [-1, 0, 999])
def test_ranges_of_bins_may_be_empty(named):
    """A sample of the lookups sets the ranges, and here it finds one bin, or none."""
    indices = torch.full((40_001,), named)
    indices[500] = 400
    updates = small_integers((len(indices), 16), torch.float32)
    options = {"reduce": "sum", "out_of_range": "zero"}
    with threads(4):
        assert_special_case_is_optional(
            "bin_ranges",
            lambda: check_reduction("scatter", updates, indices, 1000, **options),
        )


def test_lookups_that_are_near_each_other_change_no_result():
    params, indices = small_integers((200_000,), torch.float32), torch.arange(500) // 2 + 70_000
    indices[:100] = torch.randint(200_000, (100,))
    assert_special_case_is_optional(
        "near_lookups", lambda: check_moves("gather", params, indices, 0)
    )


@pytest.mark.parametrize("width", [48, 300])
def test_threads_share_the_gradient_of_distinct_winners(width):
    updates = torch.randperm(9000 * width).view(9000, width).float().requires_grad_()
    indices = torch.randint(3000, (9000,))
    grad = small_integers((3000, width), torch.float32)
    stock = torch.zeros(3000, width).scatter_reduce(
        0, indices[:, None].expand_as(updates), updates + 1, "amax"
    )
    (expected,) = torch.autograd.grad(stock, updates, grad)

    def check():
        ours = ops.scatter(updates, indices, 3000, reduce="max")
        assert expected.equal(*torch.autograd.grad(ours, updates, grad))

    with threads(3):
        assert_special_case_is_optional("shared_totals", check)
