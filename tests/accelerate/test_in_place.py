"""Stand-ins that write to their argument, and so must never leave stock half a job."""

import math

import pytest
import torch
from torch.autograd import forward_ad

import torch_ops
from tests.accelerate.comparison import Failure, runs_our_kernels
from tests.support.helpers import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    assert_same,
    reversed_axes,
    sliced,
    small_integers,
    threads,
    unaligned,
)
from torch_ops._explain.trial import trial


def arguments(shape=(7, 5, 6), dim=0, count=11, dtype=torch.float32, index_dtype=torch.int64):
    """Some indices repeat, and the last is the greatest that is allowed."""
    index = (torch.arange(count) * 3 % max(shape[dim] - 2, 1)).to(index_dtype)
    index[-1:] = shape[dim] - 1
    source_shape = list(shape)
    source_shape[dim] = count
    source = small_integers(source_shape, dtype, seed=1)
    return small_integers(shape, dtype), dim, index, source


def attempt(destination, *rest, **options):
    try:
        assert destination.index_add_(*rest, **options) is destination
    except (RuntimeError, IndexError) as error:
        return Failure(type(error), str(error))
    return None


def compare(make, routing="forced", **options):
    """Returns why the call stayed with stock, or "" if it did not, and the error of both."""
    stock, ours, failures = make(), make(), []
    expected = attempt(*stock, **options)
    with trial(routing) as calls:
        ran = runs_our_kernels(lambda: failures.append(attempt(*ours, **options)))
    assert failures == [expected]
    for actual, wanted in zip(ours, stock, strict=True):
        if torch.is_tensor(wanted):
            assert_same(actual, wanted)
            assert wanted.is_inference() or actual._version == wanted._version
    if expected:
        return None, expected
    (call,) = calls
    assert ran == (call.reason == "")
    return call.reason, None


TAKEN = ("", None)


@pytest.mark.parametrize("index_dtype", [torch.int64, torch.int32], ids=str)
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS + COMPLEX, ids=str)
def test_dtypes(dtype, index_dtype):
    stays = dtype.itemsize <= 2 or dtype.is_complex
    for dim in (0, 1, 2, -1, -3):
        outcome = compare(lambda dim=dim: arguments((7, 5, 6), dim, 11, dtype, index_dtype))
        assert outcome == (("its dtype", None) if stays else TAKEN)


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize(
    ("shape", "dim", "count"),
    [
        ((9,), 0, 40),
        ((1, 1), 0, 1),
        ((3, 2), 0, 20_000),
        ((5000, 67), 0, 600),
        ((50, 64), 0, 3000),
        ((4, 5000), 0, 30),
        ((6, 300, 17), 1, 400),
        ((300, 70), 1, 200),
    ],
)
def test_shapes(shape, dim, count, thread_count):
    with threads(thread_count):
        assert compare(lambda: arguments(shape, dim, count)) == TAKEN


@pytest.mark.parametrize(("rows", "is_taken"), [(300, True), (301, False), (9000, False)])
def test_accelerate_leaves_scattered_updates_to_stock(rows, is_taken):
    destination, dim, index, source = arguments((rows, 64), count=600)
    with torch_ops.accelerate():
        assert runs_our_kernels(lambda: destination.index_add_(dim, index, source)) == is_taken


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_accelerate_takes_a_large_call(mode):
    with mode():
        destination, dim, index, source = arguments((50, 64), count=600)
        expected = destination.clone().index_add_(dim, index, source)
        with torch_ops.accelerate():
            assert runs_our_kernels(lambda: destination.index_add_(dim, index, source))
    assert_same(destination, expected)


def test_small_calls_and_single_elements_stay_with_stock():
    assert compare(arguments, "usual") == ("too small to gain", None)
    assert compare(lambda: arguments((9,), 0, 1 << 15), "usual") == ("stock is as fast here", None)


def test_special_values_and_rows_that_no_index_names():
    def make():
        destination = torch.tensor([-0.0, -0.0, math.nan, math.inf, -0.0, 1])
        source = torch.tensor([2, -math.inf, 0.0, math.nan])
        index = torch.tensor([1, 3, 4, 5])
        return destination[:, None].repeat(1, 19), 0, index, source[:, None].repeat(1, 19)

    assert compare(make) == TAKEN


@pytest.mark.parametrize("count", [3, 2000, 200_000])
@pytest.mark.parametrize("width", [2, 19])
def test_rows_that_no_index_names_keep_their_negative_zeros(count, width):
    def make():
        index = torch.arange(count) % 3 * 2
        return torch.full((7, width), -0.0), 0, index, torch.ones(count, width)

    assert compare(make) == TAKEN


@pytest.mark.parametrize("count", [3, 2000, 200_000])
@pytest.mark.parametrize("width", [2, 16, 19, 70])
def test_adding_negative_zeros_keeps_their_sign(count, width):
    destination, source = torch.full((3, width), -0.0), torch.full((count, width), -0.0)
    index = torch.arange(count) % 3
    with trial("forced"):
        assert runs_our_kernels(lambda: destination.index_add_(0, index, source))
    assert destination.signbit().all()


def test_a_destination_within_a_larger_tensor():
    _, dim, index, source = arguments()
    stock, ours = torch.ones(2, 9, 5, 6)
    stock[1:8].index_add_(dim, index, source)
    with trial("forced"):
        assert runs_our_kernels(lambda: ours[1:8].index_add_(dim, index, source))
    assert_same(ours, stock)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize("alpha", [1, 1.0, 2, -1, 0, 0.5, True, 1j], ids=repr)
def test_alpha(alpha, dtype):
    reason, failure = compare(lambda: arguments(dtype=dtype), alpha=alpha)
    is_usual = type(alpha) in (int, float) and (dtype.is_floating_point or alpha != 0.5)
    assert failure or reason == ("" if is_usual else "its arguments")


def with_changed(position, change, **options):
    def make():
        values = list(arguments(**options))
        values[position] = change(values[position])
        return values

    return make


@pytest.mark.parametrize("position", [0, 2, 3], ids=["destination", "index", "source"])
def test_strides(position):
    assert compare(with_changed(position, unaligned)) == TAKEN
    for layout in (sliced, reversed_axes):
        assert compare(with_changed(position, layout)) == (
            TAKEN if position else ("its strides", None)
        )


@pytest.mark.parametrize("position", [0, 3], ids=["destination", "source"])
def test_a_lazy_negation(position):
    make, results = with_changed(position, torch._neg_view), []
    with trial("forced"):
        assert runs_our_kernels(lambda: results.append(torch.Tensor.index_add_(*make())))
    assert_same(results[0].resolve_neg(), torch.Tensor.index_add_(*make()).resolve_neg())


@pytest.mark.parametrize(
    "make",
    [
        lambda: arguments(count=0),
        lambda: arguments((7, 0)),
        lambda: arguments((0, 3), count=0),
        lambda: (torch.tensor(1.0), 0, torch.tensor([0]), torch.tensor(2.0)),
        lambda: (torch.ones(3), 0, torch.tensor(1), torch.ones(1)),
    ],
)
def test_empty_tensors_and_scalars(make):
    assert compare(make) == ("its arguments", None)


@pytest.mark.parametrize("index_dtype", [torch.int64, torch.int32], ids=str)
@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("place", [0, 6, 10])
@pytest.mark.parametrize("bad", [7, -1, -8, 2**31 - 1])
def test_a_bad_index_leaves_what_stock_leaves(bad, place, dim, index_dtype):
    def spoil(index):
        return index.index_fill(0, torch.tensor(place), bad)

    make = with_changed(2, spoil, shape=(7, 7, 7), dim=dim, index_dtype=index_dtype)
    assert "index" in compare(make)[1].text


@pytest.mark.parametrize(
    ("position", "change"),
    [
        (0, lambda destination: destination.requires_grad_()),
        (0, lambda destination: destination[:1].expand(7, 5, 6)),
        (1, lambda dim: 3),
        (1, lambda dim: -4),
        (2, lambda index: index[:-1]),
        (2, lambda index: index[None]),
        (2, lambda index: index.short()),
        (2, lambda index: index.float()),
        (3, lambda source: source.double()),
        (3, lambda source: source[:, :1].clone()),
        (3, lambda source: source.view(11, 6, 5)),
        (3, lambda source: source.view(11, 30)),
    ],
)
def test_invalid_arguments(position, change):
    assert compare(with_changed(position, change))[1]


def test_an_inference_tensor_outside_inference_mode():
    assert "inference tensor" in compare(torch.inference_mode()(arguments))[1].text


@pytest.mark.parametrize(
    "split",
    [
        lambda x: (x, 0, torch.arange(8).flip(0), x),
        lambda x: (x[:5], 0, torch.arange(4), x[4:]),
        lambda x: (x, 0, x[0], torch.ones(4, 4, dtype=x.dtype)),
    ],
    ids=["the same", "one row in common", "the index"],
)
def test_overlapping_arguments_are_refused_as_by_stock(split):
    _, failure = compare(lambda: split(torch.arange(32).view(8, 4) % 5))
    assert "single memory location" in failure.text


def test_an_overlap_that_stock_cannot_see_stays_with_stock():
    def make():
        x = torch.arange(32.0).view(8, 4)
        return x[1:], 0, torch.arange(4), x[::2]

    assert compare(make) == ("its arguments", None)


def test_separate_parts_of_one_tensor():
    def make():
        x = torch.arange(32.0).view(8, 4)
        return x[:4], 0, torch.tensor([3, 0, 3, 1]), x[4:]

    assert compare(make) == TAKEN


def test_derivatives():
    def derivatives():
        start, dim, index, source = arguments()
        leaves = start.requires_grad_(), source.requires_grad_()
        result = start.clone().index_add_(dim, index, source)
        first = torch.autograd.grad(result.square().sum(), leaves, create_graph=True)
        return result, *first, *torch.autograd.grad(first[1].square().sum(), leaves)

    def tangent():
        start, dim, index, source = arguments()
        with forward_ad.dual_level():
            start.index_add_(dim, index, forward_ad.make_dual(source, source + 1))
            return forward_ad.unpack_dual(start)

    for function in (derivatives, tangent):
        actual = []
        with trial("forced"):
            assert runs_our_kernels(lambda f=function, seen=actual: seen.extend(f()))
        for value, expected in zip(actual, function(), strict=True):
            assert_same(value, expected)


def test_autograd_notices_that_a_saved_tensor_has_changed():
    destination, dim, index, source = arguments()
    loss = (torch.ones((), requires_grad=True) * destination).sum()
    with trial("forced"):
        assert runs_our_kernels(lambda: destination.index_add_(dim, index, source))
    with pytest.raises(RuntimeError, match="is at version 1; expected version 0"):
        loss.backward()
