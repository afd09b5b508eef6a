"""The scatters and segment reductions of torch_ops.tf, on worked examples."""

import numpy as np
import pytest
import torch

from tests.support.helpers import assert_same
from torch_ops import tf

LOWEST, HIGHEST = torch.finfo(torch.float32).min, torch.finfo(torch.float32).max


@pytest.mark.parametrize(
    ("how", "values", "gradient"),
    [
        ("sum", [8, 0, 2], [1, 0, 1, 1]),
        ("mean", [4, 0, 2], [0.5, 0, 1, 0.5]),
        ("max", [4, LOWEST, 2], [1, 0, 1, 0]),
        ("min", [4, HIGHEST, 2], [1, 0, 1, 0]),
    ],
)
def test_segments_drop_negative_ids_and_give_a_tie_to_the_first(device, how, values, gradient):
    data = torch.tensor([4.0, 9, 2, 4], device=device, requires_grad=True)
    segments = getattr(tf, f"unsorted_segment_{how}")
    for function in (segments, torch.compile(segments, backend="aot_eager", fullgraph=True)):
        ids = torch.tensor([0, -3, 2, 0], device=device)
        result = function(data, ids, 3)
        assert result.tolist() == values
        assert torch.autograd.grad(result, data, torch.ones_like(result))[0].tolist() == gradient
        with pytest.raises(IndexError, match=rf"segment_{how}: indices\[2\] = 2 is out of range"):
            function(data, ids, 2)


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("update", [5, 1, 5]),
        ("add", [10, 13, 5]),
        ("sub", [0, -3, 5]),
        ("max", [5, 7, 5]),
        ("min", [5, 1, 5]),
    ],
)
def test_scattering_onto_a_tensor(device, how, expected):
    tensor = torch.full((3,), 5, dtype=torch.int16, device=device)
    result = getattr(tf, f"tensor_scatter_nd_{how}")(tensor, [[1], [0], [1]], [7, 5, 1])
    assert (result.tolist(), result.dtype) == (expected, torch.int16)
    assert tensor.tolist() == [5, 5, 5]


def test_the_tensor_wins_a_tie_and_a_nan_wins_from_either_side(device):
    nan = float("nan")
    tensor, updates = (
        torch.tensor(values, device=device, requires_grad=True)
        for values in ([1.0, nan, 1], [1.0, 9, nan])
    )
    result = tf.tensor_scatter_nd_max(tensor, [[0], [1], [2]], updates)
    assert result.isnan().tolist() == [False, True, True]
    gradients = torch.autograd.grad(result.sum(), [tensor, updates])
    assert [gradient.tolist() for gradient in gradients] == [[1, 1, 0], [0, 0, 1]]


def test_adding_onto_a_tensor_rounds_once_and_leaves_the_rest_alone(device):
    tensor = torch.tensor([-60_000, -0.0], dtype=torch.float16, device=device)
    assert_same(tf.tensor_scatter_nd_add(tensor, [[0], [0]], [60_000, 60_000]), [60_000, -0.0])
    unsigned = torch.tensor([5, 6], dtype=torch.uint32, device=device)
    assert tf.tensor_scatter_nd_sub(unsigned, [[1]], [7]).tolist() == [5, 2**32 - 1]


def test_scatter_nd_adds_every_kind_of_number():
    indices = [[1], [1], [5]]
    for updates, total in [
        (np.array([200, 100, 1], np.uint8), 44),
        ([1 + 2j, 3j, 9], 1 + 5j),
        ([True, True, True], True),
    ]:
        assert tf.scatter_nd(indices, updates, torch.tensor([2]), "IGNORE").tolist() == [0, total]


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: tf.scatter_nd([[2]], [1.0], [2]), IndexError, r"indices\[0, 0\] = 2"),
        (lambda: tf.scatter_nd([[0]], [[1.0]], [2, 3]), ValueError, r"must have shape \[1, 3\]"),
        (lambda: tf.scatter_nd([[0, 0]], [1.0], [2]), ValueError, "at most 1 coordinates"),
        (lambda: tf.scatter_nd([[0]], [1.0], [2], "skip"), ValueError, "'IGNORE'"),
        (
            lambda: tf.tensor_scatter_nd_add([1.0], [[0]], torch.ones(1).double()),
            TypeError,
            "torch.float32",
        ),
        (lambda: tf.tensor_scatter_nd_add(np.ones(1, "u1"), [[0]], [300]), TypeError, "overflow"),
        (lambda: tf.scatter_nd([[0]], [[1.0]], [2, -1]), ValueError, "shape must not be negative"),
        (lambda: tf.tensor_scatter_nd_add([1], [[0]], [0.5]), TypeError, "torch.int64"),
        (lambda: tf.unsorted_segment_sum([1, 2], [0], 2), ValueError, "must start with the shape"),
        (lambda: tf.unsorted_segment_sum([1], [0.0], 2), TypeError, "segment_ids must be integers"),
        (lambda: tf.unsorted_segment_sum([1], [0], 2.0), TypeError, "num_segments"),
        (lambda: tf.unsorted_segment_sum([1], [0], -1), ValueError, "num_segments must not be"),
        (lambda: tf.unsorted_segment_sum([1, 2], [-1, 0], 0), IndexError, "no segments.* holds 0"),
        (lambda: tf.unsorted_segment_max([True], [0], 1), TypeError, "must hold numbers"),
    ],
)
def test_refusals(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_no_segments_can_be_exported():
    class Segments(torch.nn.Module):
        def forward(self, x, ids):
            return tf.unsorted_segment_sum(x, ids, 0)

    x, dropped = torch.ones(2, 3), torch.tensor([-1, -2])
    program = torch.export.export(Segments(), (x, dropped)).module()
    assert program(x, dropped).shape == (0, 3)
    with pytest.raises(IndexError, match="unsorted_segment_sum"):
        program(x, torch.tensor([-1, 0]))


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32], ids=str)
def test_extremes_of_unsigned_integers(device, dtype):
    x, top = torch.tensor([1, 60000, 3]).to(device, dtype), torch.iinfo(dtype).max
    for result, expected in [
        (tf.unsorted_segment_max(x, [0, 0, 1], 3), [60000, 3, 0]),
        (tf.unsorted_segment_min(x, [0, 0, 1], 3), [1, 3, top]),
        (tf.tensor_scatter_nd_max(x, [[1], [0], [0]], x), [60000, 60000, 3]),
    ]:
        assert (result.dtype, result.tolist()) == (dtype, expected)
