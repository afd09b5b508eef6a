"""Each pooling strategy, forced, against the reference. And which one is chosen when none is."""

import contextlib
import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.pool.checks import (
    check_both,
    check_max_pool,
    pooling_cases,
    rank_and_versions,
    with_special_values,
)
from tests.support import reference
from tests.support.helpers import FLOATS, channels_last, contiguous, ops, small_integers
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

STEM = {"kernel_size": [3, 3], "stride": [2, 2], "padding": [1, 1]}
SLIDING = {"kernel_size": [5, 4], "stride": [1, 1], "padding": [2, 1]}
PYRAMID = {"kernel_size": [13, 13], "stride": [1, 1], "padding": [6, 6]}
WHOLE = {"kernel_size": [9, 37]}
ADAPTIVE = {"output_size": [4, 10]}
WIDE = ("AVX2", "AVX512")
FORWARD, SELECT, MEAN = "forward", "max pool's adjoint", "the average's adjoint"

# A strategy, the builds that have it, a call that it can do, and the passes that it does of that.
CASES = [
    ("direct", EVERYWHERE, channels_last, STEM, {FORWARD, SELECT, MEAN}),
    ("runs", CPU, contiguous, STEM, {FORWARD}),
    ("runs", CPU, contiguous, WHOLE, {FORWARD}),
    ("runs", CPU, contiguous, ADAPTIVE, {FORWARD}),
    ("global", CPU, contiguous, WHOLE, {MEAN}),
    ("runs", CPU, channels_last, STEM, {FORWARD}),
    ("runs", CPU, channels_last, WHOLE, {FORWARD}),
    ("runs", CPU, channels_last, ADAPTIVE, {FORWARD}),
    ("sliding", CPU, contiguous, SLIDING, {FORWARD}),
    ("sliding", CPU, channels_last, SLIDING, {FORWARD}),
    ("sliding", CPU, contiguous, STEM, {FORWARD}),
    ("rows", CPU, contiguous, STEM, {FORWARD, SELECT}),
    ("rows", CPU, contiguous, {"kernel_size": [2, 3], "stride": [2, 2]}, {FORWARD}),
    ("tabled", WIDE, contiguous, STEM, {FORWARD, MEAN}),
    ("tabled", WIDE, contiguous, ADAPTIVE, {FORWARD, MEAN}),
    ("staged", CPU, contiguous, STEM, {FORWARD, SELECT, MEAN}),
    ("staged", CPU, channels_last, STEM, {FORWARD, SELECT, MEAN}),
    ("axes", CPU, contiguous, {"kernel_size": [3, 37]}, {FORWARD, MEAN}),
    ("axes", CPU, contiguous, ADAPTIVE, {FORWARD, MEAN}),
    ("axes", CPU, channels_last, ADAPTIVE, {FORWARD, MEAN}),
    ("direct", EVERYWHERE, channels_last, ADAPTIVE, {FORWARD, SELECT, MEAN}),
    ("scatter", CPU, channels_last, ADAPTIVE, {SELECT, MEAN}),
    ("bands", CUDA, contiguous, ADAPTIVE, {FORWARD, SELECT, MEAN}),
    ("bands", CUDA, channels_last, {"kernel_size": [3, 1]}, {SELECT, MEAN}),
    ("teams", CUDA, channels_last, ADAPTIVE, {FORWARD}),
    ("wide", CUDA, contiguous, ADAPTIVE, {FORWARD, SELECT, MEAN}),
    ("scatter", CPU, contiguous, STEM, {SELECT, MEAN}),
    ("scatter", CPU, channels_last, STEM, {SELECT, MEAN}),
    ("strips", CUDA, contiguous, STEM, {FORWARD, SELECT, MEAN}),
    ("strips", CUDA, channels_last, STEM, {FORWARD, SELECT, MEAN}),
    ("tiles", CUDA, contiguous, STEM, {FORWARD, SELECT}),
    ("tiles", CUDA, channels_last, SLIDING, {FORWARD, SELECT, MEAN}),
    ("teams", CUDA, contiguous, WHOLE, {FORWARD}),
    ("teams", CUDA, channels_last, STEM, {FORWARD}),
    ("runs", CUDA, channels_last, WHOLE, {SELECT, MEAN}),
    ("wide", CUDA, contiguous, STEM, {FORWARD, SELECT, MEAN}),
]
SHAPE = (2, 72, 9, 37)


@pytest.mark.parametrize(("strategy", "builds", "layout", "window", "passes"), CASES)
def test_a_forced_strategy_runs_and_is_right(device, strategy, builds, layout, window, passes):
    skip_unless_among(builds, device)
    x = layout(torch.randn(SHAPE, device=device)).requires_grad_()
    maximum, mean = (rank_and_versions(window, name)[1] for name in ("max_pool", "avg_pool"))
    maxima, means = maximum(x), mean(x)
    calls = [
        (FORWARD, lambda: maximum(x.detach())),
        (FORWARD, lambda: maximum(x)),
        (FORWARD, lambda: mean(x)),
        (SELECT, maxima.sum().backward),
        (MEAN, means.sum().backward),
    ]
    for name, call in calls:
        assert (strategy in strategies_of(call, strategy)) == (name in passes), name
    with forcing(strategy):
        for dtype in [*FLOATS, torch.uint8, torch.int32]:
            check_both(SHAPE, window, layout, dtype, device)


@pytest.mark.parametrize(
    ("strategy", "builds", "layout", "window"),
    [case[:4] for case in CASES if FORWARD in case[4] and "kernel_size" in case[3]],
)
def test_every_forward_strategy_takes_minima(device, strategy, builds, layout, window):
    skip_unless_among(builds, device)
    with forcing(strategy):
        for seed, dtype in enumerate([*FLOATS, torch.uint8, torch.int8, torch.int64]):
            x = with_special_values(small_integers((1, *SHAPE[1:]), dtype, device), seed)
            mirrored = -x if x.is_floating_point() else ~x  # whole windows of the highest value
            check_max_pool(layout(mirrored), window, "min_pool")


@pytest.mark.parametrize(
    ("strategy", "builds", "layout"),
    [
        (strategy, builds, layout)
        for strategies, builds in [
            (["direct"], EVERYWHERE),
            (["rows", "runs", "scatter", "sliding", "staged"], CPU),
            (["tabled"], WIDE),
            (["strips", "teams", "tiles", "wide"], CUDA),
        ]
        for strategy, layout in itertools.product(strategies, [contiguous, channels_last])
        if (strategy, layout) != ("rows", channels_last)
    ],
)
def test_an_axis_whose_only_window_leaves_cells_unread(device, strategy, builds, layout):
    """Kernels are told that its stride is 1. The other strategies need every cell to be read."""
    skip_unless_among(builds, device)
    with forcing(strategy):
        for channels, spatial in [(17, (5, 4)), (16, (5, 4)), (17, (3, 5, 4))]:
            for axis, lone, others in itertools.product(range(len(spatial)), (1, 2, 3), (1, 2, 3)):
                kernel, stride = [others] * len(spatial), [1] * len(spatial)
                kernel[axis], stride[axis] = lone, 5
                window = {"kernel_size": kernel, "stride": stride}
                check_both((1, channels, *spatial), window, layout, torch.float32, device)


@pytest.mark.parametrize(
    ("strategy", "builds", "dtypes", "must_be_one"),
    [
        ("tiles", CUDA, [torch.float32, torch.bfloat16, torch.int8], ["dilation"]),
        ("teams", CUDA, [torch.float32, torch.bfloat16, torch.int8], []),
        ("runs", CPU, [*FLOATS, torch.int8], []),
        ("sliding", CPU, [torch.float32, torch.float16, torch.bfloat16], ["dilation"]),
        ("staged", CPU, [*FLOATS, torch.int8], []),
        ("scatter", CPU, FLOATS, []),
        ("tabled", WIDE, [torch.float32, torch.float16, torch.bfloat16], []),
    ],
)
def test_a_forced_strategy_on_any_window(device, strategy, builds, dtypes, must_be_one):
    """Left to themselves, small cases would seldom take these."""
    skip_unless_among(builds, device)
    was_taken = []

    @given(pooling_cases(), st.sampled_from(dtypes))
    def check(case, dtype):
        shape, window, layout = case
        window = window | {name: [1] * len(window[name]) for name in must_be_one}
        if strategy == "sliding":  # whose windows leave no gaps
            window["stride"] = list(map(min, window["stride"], window["kernel_size"]))
        with contextlib.suppress(reference.Refused):
            with probe(strategy) as ran:
                check_both(shape, window, layout, dtype, device)
            was_taken.append(strategy in ran)

    check()
    # The baseline's kernels slide only float32, which is a third of these cases.
    assert sum(was_taken) > len(was_taken) / 4


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("side", [2, 9, 200])
def test_the_first_zero_wins_whichever_lane_it_is_in(device, dtype, channels, side):
    """Each image has zeros at the end of one row and, with the other sign, at the next's start."""
    x = -torch.ones(10, channels, side, side + 1, dtype=dtype, device=device)
    first = torch.tensor([0.0, -0.0] * 5, dtype=dtype, device=device)[:, None]
    x[:, :, -2, -2], x[:, :, -1, 0] = first, -first
    with forcing("teams" if device == "cuda" else "runs"):
        maxima = ops.max_pool(channels_last(x), [side, side]).flatten(1)
    assert maxima.eq(0).all()
    assert maxima.signbit().equal(first.signbit().expand_as(maxima))


@pytest.mark.parametrize("channels", [1, 3, 20])
def test_a_window_with_fewer_cells_than_the_others_have_pieces(device, channels):
    x = channels_last(-torch.ones(1, channels, 1, 40001, device=device))
    x[..., -1] = -3
    window = {"kernel_size": [1, 40000], "ceil_mode": True}
    maxima, indices = ops.max_pool_with_indices(x, **window)
    for result in (maxima, ops.max_pool(x, **window), ops.avg_pool(x, **window)):
        assert result.flatten().tolist() == [-1, -3] * channels
    assert indices.flatten().tolist() == [0, 40000] * channels


@pytest.mark.parametrize(
    ("strategy", "builds", "layout", "shape", "window"),
    [
        ("rows", CPU, contiguous, (1, 64, 112, 112), STEM),
        ("direct", CPU, channels_last, (1, 64, 112, 112), STEM),
        ("sliding", CPU, contiguous, (1, 512, 20, 20), PYRAMID),
        ("sliding", CPU, channels_last, (1, 512, 20, 20), PYRAMID),
        ("runs", CPU, contiguous, (1, 512, 7, 7), {"kernel_size": [7, 7]}),
        ("runs", CPU, channels_last, (1, 512, 7, 7), {"kernel_size": [7, 7]}),
        ("direct", CPU, channels_last, (1, 512, 60, 60), {"kernel_size": [10, 10]}),
        ("runs", CPU, channels_last, (1, 2, 512, 512), {"kernel_size": [512, 512]}),
        ("runs", CPU, contiguous, (1, 1, 512, 512), {"kernel_size": [300, 300]}),
        ("tabled", WIDE, contiguous, (8, 512, 4, 4), {"kernel_size": [2, 2]}),
        ("strips", CUDA, contiguous, (1, 8, 112, 112), STEM),
        ("cubes", CUDA, contiguous, (1, 8, 6, 7, 7), {"kernel_size": [3] * 3, "stride": [1] * 3}),
        ("tiles", CUDA, contiguous, (1, 8, 20, 20), {"kernel_size": [13, 13], "stride": [1, 1]}),
        ("tiles", CUDA, channels_last, (8, 3, 64, 64), STEM),
        ("teams", CUDA, contiguous, (1, 512, 7, 7), {"kernel_size": [7, 7]}),
    ],
)
def test_common_layers_get_the_strategy_made_for_them(
    device, strategy, builds, layout, shape, window
):
    skip_unless_among(builds, device)
    x = layout(torch.zeros(shape, device=device))
    assert strategies_of(lambda: ops.max_pool(x, **window)) == {strategy}


@pytest.mark.parametrize(("kernel", "stride"), [(2, 1), (2, 2), (3, 1), (3, 2)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_adjoint_by_rows_at_every_border(kernel, stride, dtype):
    """The larger planes are cut into bands of rows, and the longest rows into bands of columns."""
    shapes = [(1, 1, 5, 5), (2, 3, 5, 16), (1, 2, 6, 33), (1, 2, 8, 66), (1, 1, 90, 130)]
    for shape, padding in itertools.product([*shapes, (1, 1, 5, 270_001)], [0, 1]):
        window = {"kernel_size": [kernel] * 2, "stride": [stride] * 2, "padding": [padding] * 2}
        x = small_integers(shape, dtype).requires_grad_()
        for ceil_mode in (False, True):
            maxima = ops.max_pool(x, **window, ceil_mode=ceil_mode)
            grad = small_integers(maxima.shape, dtype)
            with forcing("rows"):
                (ours,) = torch.autograd.grad(maxima, x, grad)
            wide = x.detach().double().requires_grad_()
            torch.max_pool2d(wide, **window, ceil_mode=ceil_mode).backward(grad.double())
            assert ours.double().equal(wide.grad), (shape, padding, ceil_mode)


@pytest.mark.parametrize("layout", [contiguous, channels_last])
@pytest.mark.parametrize(
    ("kernel", "stride", "dilation"),
    [
        ([25, 25], [1, 1], [1, 1]),
        ([23, 25], [2, 3], [1, 1]),
        ([2, 29], [1, 4], [1, 1]),
        ([17, 19], [2, 2], [3, 2]),
    ],
    ids=str,
)
def test_long_staged_windows_are_factored(layout, kernel, stride, dilation):
    """All but the first have cells left over. Small integers tie often, and the first must win."""
    window = {"kernel_size": kernel, "stride": stride, "dilation": dilation, "padding": [1, 9]}

    def check():
        for dtype in (torch.float32, torch.bfloat16, torch.int8):
            check_both((1, 2, 70, 90), window, layout, dtype, "cpu")
        check_max_pool(layout(torch.randn(1, 2, 70, 90)), window)

    assert_special_case_is_optional("factored", check, forced="staged")


@pytest.mark.parametrize("planes", [1, 63, 64, 257, 1500])
@pytest.mark.parametrize("channels", [1, 3])
def test_tables_serve_any_number_of_planes(planes, channels):
    skip_unless_among(WIDE, "cpu")
    for window in (STEM, {"kernel_size": [2, 2], "stride": [4, 3]}, {"output_size": [2, 7]}):
        with forcing("tabled"):
            check_both((planes, channels, 5, 6), window, channels_last, torch.float32, "cpu")


@pytest.mark.parametrize("side", [3, 16])
def test_the_wide_offsets_of_a_symbolic_window(device, side):
    """A small window's adjoint takes the same strategy as with bytes."""
    x = channels_last(torch.randn(1, 64, 20, 20, device=device)).requires_grad_()
    narrow, wide = (
        ops._max_pool_with_offsets(x, [side] * 2, [2, 2], wide_offsets=flag)
        for flag in (False, True)
    )
    assert wide[1].dtype == torch.int32
    gradients, ran = [], []
    for output, _ in (narrow, wide):
        with probe() as strategies:
            gradients += torch.autograd.grad(output.sum(), x)
        ran.append(strategies)
    assert gradients[0].equal(gradients[1])
    assert ran[0] == ran[1] or side == 16


@pytest.mark.parametrize(
    ("name", "shape", "window"),
    [
        ("shared_rows", (1, 2, 9, 70), STEM),
        ("joined_rows", (2, 30, 9, 37), WHOLE),
        ("across_planes", (2, 30, 9, 37), WHOLE),
        ("transposed", (2, 30, 9, 37), ADAPTIVE),
    ],
)
def test_a_special_case_changes_no_result(name, shape, window):
    assert_special_case_is_optional(
        name, lambda: check_both(shape, window, contiguous, torch.float32, "cpu")
    )


def test_a_misspelt_strategy_is_refused():
    with pytest.raises(ValueError, match="there is no strategy stage"):
        ops._begin_probe("stage")


def test_a_special_case_cannot_be_forced():
    with pytest.raises(ValueError, match="shared_rows is a special case"):
        ops._begin_probe("shared_rows")
