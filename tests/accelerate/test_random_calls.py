"""Random stock calls, good and bad, give the same under acceleration."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.accelerate.comparison import compare_with_stock
from tests.accelerate.conftest import was_taken
from tests.support.helpers import (
    ANY_STRIDES,
    FLOATS,
    MOVABLE,
    channels_last,
    small_integers,
    threads,
)

pytestmark = pytest.mark.usefixtures("many_calls_reach_our_kernels")
each_rank = pytest.mark.parametrize("rank", [1, 2, 3])


def mostly(usual, rare):
    return st.integers(0, 15).flatmap(lambda number: rare if number == 7 else usual)


@st.composite
def tensors(draw, shape, device="cpu"):
    dtype = draw(mostly(st.sampled_from(FLOATS), st.sampled_from(MOVABLE)))
    x = small_integers(shape, dtype, seed=draw(st.integers(0, 9)), limit=2).to(device)
    layouts = ANY_STRIDES + [channels_last] * 4 * (len(shape) > 1)
    return draw(st.sampled_from(layouts))(x) if shape else x


@st.composite
def images(draw, rank, device="cpu", shortest=1):
    leading = draw(mostly(st.sampled_from([2, 2, 1]), st.sampled_from([0, 3])))
    length = mostly(st.integers(shortest, 8), st.integers(1, 8))
    sizes = [*[mostly(st.integers(1, 3), st.just(0))] * leading, *[length] * rank]
    return draw(tensors([draw(size) for size in sizes], device))


def per_axis(rank, lowest, highest):
    value = mostly(st.integers(lowest, highest), st.sampled_from([-1, 0, 9, 2**31]))
    lengths = mostly(st.sampled_from([1, rank]), st.integers(0, 4))
    return lengths.flatmap(lambda n: st.lists(value, min_size=n, max_size=n))


def windows(rank):
    strides, padding = per_axis(rank, 1, 4) | st.just([]), st.just([0]) | per_axis(rank, 0, 1)
    return st.tuples(per_axis(rank, 1, 4), strides, padding)


def check(function, x, *arguments, sums=False):
    label = f"{function.__name__}({x.shape}, {x.stride()}, {x.dtype}, {arguments})"
    reasons = compare_with_stock(function, x, sums, label, ["forced"], arguments)
    was_taken.append("" in reasons)


@each_rank
@given(st.data())
def test_max_pool(device, rank, data):
    pool = data.draw(st.sampled_from([f"max_pool{rank}d", f"max_pool{rank}d_with_indices"]))
    x, window = data.draw(images(rank, device)), data.draw(windows(rank))
    # Where a dilated window misses the input, stock's backward pass writes out of bounds.
    dilation = [min(step, *x.shape[-rank:]) for step in data.draw(per_axis(rank, 1, 2))]
    check(getattr(F, pool), x, *window, dilation, data.draw(st.booleans()))


@each_rank
@given(st.data())
def test_avg_pool(device, rank, data):
    # In 3-D, stock wants the window to fit without padding.
    x = data.draw(images(rank, device, shortest=4 if rank == 3 else 1))
    window = data.draw(windows(rank))
    divisors = [mostly(st.sampled_from([None, None, -2, 3]), st.sampled_from([0, 2**32 + 1]))] * (
        rank > 1
    )
    options = data.draw(st.tuples(st.booleans(), st.booleans(), *divisors))
    check(getattr(F, f"avg_pool{rank}d"), x, *window, *options, sums=True)


@each_rank
@given(st.data(), st.sampled_from(["adaptive_avg_pool{}d", "adaptive_max_pool{}d_with_indices"]))
def test_adaptive_pool(device, rank, data, name):
    sizes = st.just(1) | st.lists(st.integers(1, 9), min_size=rank, max_size=rank)
    size = data.draw(mostly(sizes, st.sampled_from([-1, [2] * 4])))
    check(getattr(F, name.format(rank)), data.draw(images(rank, device)), size, sums="avg" in name)


def random_indices(data, shape, count, device):
    bounds = data.draw(mostly(st.just((0, max(count, 1))), st.just((-1, count + 1))))
    # A bad one would leave a GPU unusable.
    assume(device == "cpu" or bounds == (0, count))
    dtype = data.draw(mostly(st.just(torch.int64), st.sampled_from([torch.int32, torch.int16])))
    generator = torch.Generator().manual_seed(data.draw(st.integers(0, 9)))
    indices = torch.randint(*bounds, shape, generator=generator, dtype=dtype).to(device)
    return data.draw(st.sampled_from(ANY_STRIDES))(indices) if shape else indices


@each_rank
@given(st.data())
def test_max_unpool(device, rank, data):
    x = data.draw(images(rank, device))
    indices = random_indices(data, x.shape, x.shape[-rank:].numel() * 2**rank, device)
    with threads(1):  # or stock's threads race to a repeated index
        check(getattr(F, f"max_unpool{rank}d"), x, indices, 2)


@given(st.data(), st.integers(1, 3), st.booleans())
def test_pixel_shuffles(device, data, block, to_space):
    *leading, channels, height, width = data.draw(
        st.lists(st.integers(1, 3), min_size=3, max_size=5)
    )
    grown = (block**2, 1) if to_space else (1, block)
    x = data.draw(
        tensors([*leading, channels * grown[0], height * grown[1], width * grown[1]], device)
    )
    factor = data.draw(mostly(st.just(block), st.integers(-1, 4)))
    check(F.pixel_shuffle if to_space else F.pixel_unshuffle, x, factor)


@given(st.data(), st.lists(mostly(st.integers(1, 4), st.just(0)), max_size=4), st.booleans())
def test_gathers(device, data, shape, selects):
    x = data.draw(tensors(shape, device))
    dim = data.draw(mostly(st.integers(-len(shape), max(len(shape) - 1, 0)), st.just(4)))
    count = shape[dim] if dim < len(shape) else 1
    sizes = [mostly(st.just(size), st.integers(0, 5)) for size in shape]
    if selects:
        sizes = data.draw(mostly(st.just([st.integers(1, 6)]), st.just(sizes)))
    indices = random_indices(data, [data.draw(size) for size in sizes], count, device)
    check(torch.index_select if selects else torch.gather, x, dim, indices)
