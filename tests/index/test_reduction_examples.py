"""Worked examples of the element gather, the scatters and the bags, and what they refuse."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import torch_ops
from tests.support.helpers import assert_same, ops


@pytest.fixture
def tensor(device):
    return lambda values, **options: torch.tensor(values, device=device, **options)


def gradient_of_sum(result, x):
    return torch.autograd.grad(result.sum(), x)[0].tolist()


@pytest.mark.parametrize(
    ("reduce", "values", "gradient"),
    [
        ("sum", [3, 3, 0], [1, 1, 1]),
        ("mean", [3, 1.5, 0], [0.5, 0.5, 1]),
        ("max", [3, 2, 0], [0, 1, 1]),
        ("min", [3, 1, 0], [1, 0, 1]),
        ("last", [3, 2, 0], [0, 1, 1]),
        ("MAX", [3, 2, 0], [0, 1, 1]),
    ],
)
def test_each_way_to_scatter(tensor, reduce, values, gradient):
    updates, indices = tensor([1.0, 2, 3], requires_grad=True), tensor([1, 1, 0])
    for result in [
        torch_ops.scatter(updates, indices, np.int32(3), reduce=reduce),
        torch_ops.scatter_nd(updates, indices[:, None], (3,), reduce=reduce),
        torch_ops.scatter_elements(updates, indices, 3, reduce=reduce),
    ]:
        assert result.tolist() == values
        assert gradient_of_sum(result, updates) == gradient


def test_an_empty_bin_does_not_tie_with_a_maximum_of_zero(tensor):
    updates = tensor([-1.0, 0], requires_grad=True)
    result = torch_ops.scatter(updates, tensor([0, 0]), 1, reduce="max")
    assert gradient_of_sum(result, updates) == [0, 1]


def test_an_element_index_does_not_wrap_around(tensor):
    message = r"gather_elements: indices\[0\] = 9 is out of range \[0, 3\)"
    with pytest.raises(IndexError, match=message):
        torch_ops.gather_elements(tensor([10, 20, 30]), tensor([9]))


def test_a_skipped_index_cannot_win_and_is_not_counted(tensor):
    params, padded = tensor([-5.0, -2, -7]), tensor([[0, 2, -1], [-1, -1, -1]])
    for reduce, expected in [("max", [-5, 0]), ("mean", [-6, 0]), ("sum", [-12, 0])]:
        result = torch_ops.gather_reduce(params, padded, reduce=reduce, out_of_range="zero")
        assert result.tolist() == expected


def test_a_bag_has_second_and_forward_derivatives(tensor):
    def bags(x):
        return torch_ops.gather_reduce(x, tensor([0, 1, 1]), offsets=tensor([0, 2, 3]))

    x = tensor([3.0, 5])
    # The loss is (x0 + x1)^2 + x1^2.
    hessian = torch.autograd.functional.hessian(lambda x: bags(x).square().sum(), x)
    assert hessian.tolist() == [[2, 2], [2, 4]]
    assert torch.func.jvp(bags, (x,), (tensor([1.0, 10]),))[1].tolist() == [11, 10]


def test_the_first_tie_in_a_bag_wins_whatever_its_index(tensor):
    params = tensor([4.0, 4, float("nan"), float("nan")], requires_grad=True)
    result = torch_ops.gather_reduce(params, tensor([[1, 0, 0], [0, 3, 2]]), reduce="min")
    assert_same(result, [4, np.nan])
    assert gradient_of_sum(result, params) == [0, 1, 0, 1]


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_are_those_of_embedding_bag(tensor, device, mode):
    table, indices = torch.randn(9, 5, device=device), torch.randint(9, (12,), device=device)
    offsets = tensor([0, 3, 3, 4, 12])
    torch.testing.assert_close(
        torch_ops.gather_reduce(table, indices, reduce=mode, offsets=offsets),
        F.embedding_bag(indices, table, offsets, mode=mode, include_last_offset=True),
    )


def test_offsets_that_a_saved_graph_leaves_unchecked_are_clamped(tensor):
    powers, indices = tensor([1, 10, 100, 1000]), tensor([0, 1, 2, 3])
    for offsets, expected in [([-5, 2, 1, 99], [11, 0, 1100]), ([1, 3], [110])]:
        result = ops._gather_sum(powers, indices, tensor(offsets), 0, 0, True, False, "sum")
        assert result.tolist() == expected


def test_expanded_indices_are_read_in_place(device):
    """Dense, these indices would have eight times the bytes of the data."""
    data = torch.arange(2 * 3 * 4096, device=device).view(2, 3, 4096).to(torch.uint8)
    rows = torch.tensor([[2, 0, 1], [1, 2, 0]], device=device)[..., None].expand(data.shape)
    checked = ops._checked_indices(rows, [3], False, "caller", keeps_repeats=True)
    assert checked.untyped_storage().nbytes() == 6 * 8
    with torch.profiler.profile(record_shapes=True) as profile:
        picked = ops.gather_elements(data, rows, 1)
        restored = ops.scatter_elements(picked, rows, 3, 1, reduce="last")
    copied = [event.input_shapes[0] for event in profile.events() if event.name == "aten::copy_"]
    assert list(data.shape) not in copied
    assert_same(picked, data.gather(1, rows))
    assert_same(restored, data)


def test_a_bad_expanded_index_is_named_by_its_first_place(tensor):
    rows = tensor([[0], [7]]).expand(3, 2, 4)
    with pytest.raises(IndexError, match=r"indices\[0, 1, 0\] = 7"):
        ops.gather_elements(torch.zeros(3, 2, 4, device=rows.device), rows, 1)


def test_scalars_count_as_vectors_of_one(tensor):
    assert ops.gather_elements(tensor(5), tensor([0, 0])).tolist() == [5, 5]
    assert ops.gather_elements(tensor([5, 6]), tensor(1)).tolist() == 6
    assert ops.scatter_elements(tensor(5), tensor(1), 2, reduce="max").tolist() == [0, 5]


X, ROWS = torch.zeros(3, 2), torch.tensor([2, 0, 1])


def bags(offsets, indices=ROWS, **options):
    return ("gather_reduce", X, indices), {"offsets": torch.as_tensor(offsets), **options}


REFUSALS = [
    (IndexError, r"indices\[0\] = 2 is out of range \[0, 2\)", ("scatter", X, ROWS, 2), {}),
    (IndexError, r"\[1\] = -1 .* pass wrap_negative", ("scatter", X, ROWS - 1, 3), {}),
    (
        IndexError,
        r"indices\[1, 0\] = 4",
        ("scatter", X, torch.tensor([[0, 0], [4, 9], [0, 0]]), 2),
        {"reduce": "max"},
    ),
    (IndexError, r"\[0, 0\] = 2", ("scatter_nd", X, ROWS[:, None], [2]), {"reduce": "last"}),
    (IndexError, r"indices\[0\] = 3", ("gather_reduce", X, ROWS + 1), {"reduce": "min"}),
    (IndexError, "needs a valid index", ("scatter", X, ROWS, 0), {"out_of_range": "clamp"}),
    (IndexError, r"must start at 0, but offsets\[0\] = 1", *bags([1, 3])),
    (IndexError, r"must not decrease from 2, but offsets\[2\] = 1", *bags([0, 2, 1, 3])),
    (IndexError, r"number of indices, which is 3, but offsets\[1\] = 2", *bags([0, 2])),
    (TypeError, "dtype of offsets must be an integer", *bags([0.0, 3.0])),
    (ValueError, "must both have rank 1", *bags([[0, 3]])),
    (ValueError, "must both have rank 1", *bags([0, 3], ROWS[None])),
    (ValueError, "one element more than there are bags", *bags(ROWS[:0])),
    (ValueError, "with offsets, batch_dims must be 0", *bags([0, 3], batch_dims=1)),
    (ValueError, "what is reduced on the last axis", ("gather_reduce", X, ROWS[0]), {}),
    (ValueError, "batch_dims must be from 0 to 0", ("gather_reduce", X, ROWS, 1, 1), {}),
    (
        ValueError,
        '"min", "logsumexp", but got "last"',
        ("gather_reduce", X, ROWS),
        {"reduce": "last"},
    ),
    (
        ValueError,
        '"last", "logsumexp", but got "amax"',
        ("scatter", X, ROWS, 3),
        {"reduce": "amax"},
    ),
    (
        TypeError,
        'with reduce="mean" the dtype must be .*, but is torch.int64',
        ("scatter", ROWS, ROWS, 3),
        {"reduce": "mean"},
    ),
    (TypeError, "dtype of indices must be", ("scatter_elements", X, X, 3), {}),
    (ValueError, "size must not be negative, but got -1", ("scatter", X, ROWS, -1), {}),
    (ValueError, r"updates must have shape \[2, 2\]", ("scatter", X, ROWS[:2], 3), {}),
    (ValueError, "must have every axis of indices", ("scatter", X[0], ROWS[None], 3), {}),
    (ValueError, "axis 2 is out of range", ("scatter", X, ROWS, 3, 2), {}),
    (ValueError, "each of the 1 coordinates", ("scatter_nd", X, ROWS[:, None], [3, 2]), {}),
    (ValueError, r"indices must have shape \[3, 2\]", ("scatter_elements", X, ROWS, 3), {}),
    (ValueError, "must have the rank of params", ("gather_elements", X, ROWS), {}),
    (ValueError, "no larger than params .* on axis 1", ("gather_elements", X, ROWS[None]), {}),
    (ValueError, "axis -3 is out of range", ("gather_elements", X, X.long(), -3), {}),
]


@pytest.mark.parametrize(("error", "cause", "call", "options"), REFUSALS)
@pytest.mark.may_launch_nothing
def test_refusals(device, error, cause, call, options):
    def moved(value):
        return value.to(device) if torch.is_tensor(value) else value

    name, *arguments = map(moved, call)
    with pytest.raises(error, match=f"^{name}: .*{cause}"):
        getattr(torch_ops, name)(*arguments, **{key: moved(v) for key, v in options.items()})


def test_the_argument_orders_of_stock_get_advice():
    with pytest.raises(TypeError, match=r"unlike torch\.gather's"):
        torch_ops.gather_elements(X, 0, X.long())
    with pytest.raises(TypeError, match=r"unlike torch\.scatter's"):
        torch_ops.scatter(X, 0, X.long(), X)
    with pytest.raises(TypeError, match="size must consist of integers"):
        torch_ops.scatter(X, ROWS, 3.0)


@pytest.mark.parametrize("differentiates", [False, True])
def test_on_the_cpu_an_assertion_is_an_error(differentiates):
    x, indices = torch.ones(2, requires_grad=differentiates), torch.tensor([0, 2])
    for call in [
        lambda **rule: ops.gather(x, indices, **rule),
        lambda **rule: ops.scatter(x, indices, 2, **rule),
        lambda **rule: ops.gather_reduce(x, indices, **rule),
    ]:
        with pytest.raises(IndexError, match=r"indices\[1\] = 2 is out of range \[0, 2\)"):
            call(out_of_range="assert")
    with pytest.raises(IndexError, match=r"end at the number of indices.*offsets\[1\] = 2"):
        ops.gather_reduce(x, indices[:1], offsets=indices, out_of_range="ASSERT")


@pytest.mark.parametrize("rule", ["zero", "clamp"])
def test_bad_offsets_are_refused_under_every_rule(rule):
    """These are EmbeddingBag's, which lack the last."""
    with pytest.raises(IndexError, match="offsets must end at the number of indices, which is 4"):
        torch_ops.gather_reduce(
            torch.ones(5, 2), torch.arange(4), offsets=torch.tensor([0, 2]), out_of_range=rule
        )
