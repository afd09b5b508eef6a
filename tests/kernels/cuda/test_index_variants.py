"""Every variant of the CUDA kernels for gathers and scatters."""

import numpy as np
import pytest
import torch

from tests.index.checks import INDEX_DTYPES, check_reduction
from tests.index.definitions import REDUCED_DTYPES
from tests.kernels.cuda.variants import WORDS, each_dtype
from tests.support.helpers import (
    FLOATS,
    assert_same,
    contiguous,
    ops,
    small_integers,
    to_numpy,
    unaligned,
)
from tests.support.moves import check_moves
from tests.support.strategies import CUDA, probe, skip_unless_among


@each_dtype([*WORDS, torch.bfloat16])
@pytest.mark.parametrize("index_dtype", INDEX_DTYPES, ids=str)
def test_gather_words(device, dtype, index_dtype):
    indices = torch.randint(3, (53,)).to(device, index_dtype)
    for width in (1, 3, 6, 16):
        for layout in (contiguous, unaligned):
            params = layout(small_integers((4, width), dtype, device))
            check_moves("gather", params, indices)
            check_moves("gather_nd", params.view(2, 2, width), indices[:8].view(4, 2) % 2)


@each_dtype(WORDS[:2])
@pytest.mark.parametrize("rule", ["error", "zero", "clamp"])
@pytest.mark.parametrize(("size", "lookups"), [(16, 5), (4112, 1100)])
def test_gather_from_staged_tables(device, forced, dtype, rule, size, lookups):
    params = small_integers((2, 3, size + 16), dtype, device)[..., 16:]
    indices = torch.randint(-2, size, (2, lookups), device=device)
    with forced("staged"):
        for wraps in (False, True):
            check_moves("gather", params, indices, 2, 1, out_of_range=rule, wrap_negative=wraps)


@pytest.mark.parametrize("index_dtype", INDEX_DTYPES, ids=str)
def test_range_check_finds_the_first_bad_index(device, index_dtype):
    indices = torch.zeros(2000, 2, dtype=index_dtype)
    indices[700:, 1] = 3
    with pytest.raises(IndexError, match=r"indices\[700, 1\] = 3"):
        ops.gather_nd(torch.zeros(5, 3, device=device), indices.to(device))


@pytest.mark.parametrize("width", [0, 1, 5])
@pytest.mark.parametrize("place", [0, 1500, 1999])
def test_a_gather_notices_one_bad_index(device, width, place):
    params = small_integers((2, 3, width), torch.float32, device)
    indices = torch.randint(-3, 3, (2000,), device=device)
    indices[place] = 3
    with pytest.raises(IndexError, match=rf"indices\[{place}\] = 3 is out of range \[-3, 3\)"):
        ops.gather(params, indices, 1, wrap_negative=True)


def check_scatter(indices, bins, outer, width, dtype, device, layout=contiguous):
    """Indices are [batch][lookups], and those of -1 and `bins` point nowhere."""
    batch, lookups = indices.shape
    grad = small_integers((batch, outer, lookups, width), dtype, device)
    expected = np.zeros((batch, outer, bins + 2, width))
    for sums, picked, terms in zip(expected, indices.numpy(), to_numpy(grad), strict=True):
        np.add.at(sums, (slice(None), picked + 1), terms)
    actual = ops._gather_adjoint(
        layout(grad), indices.to(device), 2, 1, False, False, False, [bins]
    )
    assert_same(actual, torch.as_tensor(expected[:, :, 1:-1]).to(dtype))


@each_dtype([*FLOATS, torch.int64])
@pytest.mark.parametrize(("width", "layout"), [(1, contiguous), (8, contiguous), (8, unaligned)])
def test_gather_adjoint_of_runs_around_spans_and_tiles(device, forced, dtype, width, layout):
    lengths = torch.tensor([40, 1, 7, 0, 8, 9, 255, 256, 257, 2100, 31, 40])
    bins = len(lengths) - 2
    runs = torch.arange(-1, bins + 1).repeat_interleave(lengths)
    indices = torch.stack([runs[torch.randperm(len(runs))], bins - 1 - runs])
    with forced("sorted"):
        check_scatter(indices, bins, 2, width, dtype, device, layout)
        check_scatter(indices[:, :50], bins, 2, width, dtype, device, layout)


def test_gather_adjoint_of_carries_of_carries(device):
    indices = torch.tensor([3, 0, 4, 1]).repeat_interleave(torch.tensor([4200, 64, 1, 4300]))
    check_scatter(indices[None], 5, 1, 17, torch.float32, device)


@pytest.mark.parametrize(
    ("batch", "lookups"),
    [(1100, 1), (5, 341), (2, 1024), (9, 1025), (1, 8192), (2, 8193), (1, 30_000), (1, 65_537)],
)
def test_gather_adjoint_around_what_a_block_sorts(device, batch, lookups):
    check_scatter(torch.randint(-1, 41, (batch, lookups)), 40, 1, 2, torch.float32, device)


@pytest.mark.parametrize(
    ("lookups", "bins"), [(1000, 300), (8000, 300), (9000, 200), (9000, 300), (9000, 70_000)]
)
@pytest.mark.parametrize("fall", [0, 1, 16, 512, 3072])
def test_scatters_of_indices_that_fall_at_most_once(device, lookups, bins, fall):
    """Within a thread's lookups, or between threads, rows or tiles. The sort has 1 to 3 digits."""
    indices = torch.randint(bins, (lookups,)).sort().values
    indices[: fall % lookups] = indices[: fall % lookups].clamp(min=indices[fall % lookups] + 1)
    check_scatter(indices[None], bins, 1, 2, torch.float32, device)
    updates = small_integers((lookups,), torch.float32, device, limit=1)
    check_reduction("scatter", updates, indices.to(device), bins, reduce="max")


@each_dtype([torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("lookups", "bins"), [(5, 3), (1024, 512), (2051, 2), (301, 12_301)])
def test_gather_adjoint_in_pieces(device, forced, dtype, lookups, bins):
    with forced("assembled"):
        check_scatter(torch.randint(-1, bins + 1, (3, lookups)), bins, 2, 1, dtype, device)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_reductions_of_runs_that_span_tiles(device, reduce):
    # Real lookups come in powers of two, so that the shares of a mean, and their sums, are exact.
    bags = [
        torch.cat([torch.randint(40, (real,)), torch.full((skipped,), -1)])
        for real, skipped in [(256, 44), (0, 0), (1, 0), (2048, 52), (4, 3)]
    ]
    indices = torch.cat([bag[torch.randperm(len(bag))] for bag in bags]).to(device)
    offsets = torch.tensor([0, *map(len, bags)], device=device).cumsum(0)
    options = {"reduce": reduce, "out_of_range": "zero"}
    for dtype in REDUCED_DTYPES[reduce]:
        for width in (1, 8):
            params = small_integers((40, width), dtype, device)
            check_reduction("gather_reduce", params, indices, offsets=offsets, **options)


def test_columns_that_take_turns(device):
    """There are so many lookups for each result that their carried totals must share memory."""
    params = small_integers((3, 272), torch.float32, device)
    indices = torch.randint(3, (70_000,), device=device)
    assert_same(ops.gather_reduce(params, indices), indices.bincount().float() @ params)


@pytest.mark.parametrize(("batch", "lookups"), [(5, 341), (2, 1025), (1, 8193)])
def test_the_first_tie_wins_however_it_is_sorted(device, batch, lookups):
    updates = small_integers((batch, lookups), torch.float32, device, limit=1)
    indices = torch.randint(9, updates.shape, device=device)
    check_reduction("scatter", updates, indices, 9, 1, 1, reduce="max")


@each_dtype(FLOATS)
def test_the_gradient_of_a_maximum_needs_no_sort(device, dtype):
    skip_unless_among(CUDA, device)
    updates, indices = small_integers((60, 5), dtype, device), torch.randint(9, (60,))
    with probe() as ran:
        check_reduction("scatter", updates, indices.to(device), 9, reduce="max")
    assert "distinct" in ran
